//! A rank's start and end.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use rankwire_runtime::{self as runtime, Call, Options};

use crate::{Communicator, Result, ptl};

/// Joins the job that started this process. With no launcher, the process is a world of one.
///
/// Transports and parameters come from the environment. A [`Builder`] sets them in code.
pub fn init() -> Result<World> {
    Builder::new().init()
}

/// Runs `program` on `size` ranks inside this process, and gives their results in rank order.
///
/// Each rank is a thread with a [`World`] of its own, over the same protocols and transports as in a
/// real job, and is finalized when `program` returns. Any number of such jobs can run side by side.
///
/// The first rank to panic or to return an error is named in the error, and from then on every call
/// fails on the other ranks. If the ranks deadlock, the error says what each was waiting for.
///
/// ```
/// let lefts = rankwire::run_local(3, |world| {
///     let mut left = 0_usize;
///     world.send_recv((world.rank() + 1) % 3, 0, &world.rank(), rankwire::Any, 0, &mut left)?;
///     Ok(left)
/// })?;
/// assert_eq!(lefts, [2, 0, 1]);
/// # Ok::<(), rankwire::Error>(())
/// ```
#[track_caller]
pub fn run_local<R: Send>(size: usize, program: impl Fn(&World) -> Result<R> + Sync) -> Result<Vec<R>> {
    Builder::new().run_local(size, program)
}

/// Chooses transports and parameters, over those in the environment.
///
/// A mistake, such as an unknown name, is an error when the world starts.
///
/// ```
/// let world = rankwire::Builder::new().transports("shm,tcp").set("tcp.sndbuf", "4MiB").init()?;
/// world.finalize()?;
/// # Ok::<(), rankwire::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) options: Options,
}

impl Builder {
    /// A builder that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses only the transports in a list such as `"shm,tcp"`, as `rankwire run --ptl` does.
    pub fn transports(mut self, list: impl Into<String>) -> Self {
        self.options.transports = Some(list.into());
        self
    }

    /// Sets one of the parameters that `rankwire info` lists, as `rankwire run --set` does.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.values.push((name.into(), value.to_string()));
        self
    }

    /// Adds a transport of your own beside the built-in ones.
    pub fn component(mut self, component: impl ptl::Component + 'static) -> Self {
        self.options.components.push(Arc::new(component));
        self
    }

    /// As [`init`], with these choices.
    pub fn init(&self) -> Result<World> {
        Ok(World::new(runtime::Instance::start(&self.options)?))
    }

    /// As [`run_local`], with these choices.
    #[track_caller]
    pub fn run_local<R: Send>(
        &self,
        size: usize,
        program: impl Fn(&World) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        Ok(runtime::local::run_wrapped(size, &self.options, World::new, |world| &world.raw, program)?)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Options { transports, values, .. } = &self.options;
        f.debug_struct("Builder")
            .field("transports", transports)
            .field("values", values)
            .finish_non_exhaustive()
    }
}

/// This rank's part in its job. It dereferences to the [`Communicator`] of all ranks.
///
/// Only [`World::finalize`] ends a rank well. Dropping a world, by `?` or a panic, never blocks, and
/// fails the job when the process exits.
///
/// In a child of `fork`, finalizing or dropping the world does nothing, and an abort ends only the child.
#[must_use = "a world that is dropped without `finalize` fails the job"]
pub struct World {
    communicator: Communicator,
    pub(crate) raw: ManuallyDrop<runtime::Instance>,
    /// The id of the rank's process.
    process: u32,
}

impl World {
    fn new(raw: runtime::Instance) -> Self {
        let communicator = Communicator::new(raw.share_comm());
        Self { communicator, raw: ManuallyDrop::new(raw), process: std::process::id() }
    }

    /// A child of `fork` shares the rank's sockets and rings, and must leave them alone.
    fn is_forked(&self) -> bool {
        std::process::id() != self.process
    }

    /// A handle on the communicator of all ranks, for a thread or a task to own.
    pub fn communicator(&self) -> Communicator {
        self.communicator.clone()
    }

    /// The name of this rank's host.
    pub fn host(&self) -> &str {
        &self.raw.facts().host
    }

    /// Ends this rank's part in the job, once its peers have all that it sent. Whatever is tried
    /// afterwards on its communicators fails.
    #[track_caller]
    pub fn finalize(self) -> Result<()> {
        if self.is_forked() {
            return Ok(());
        }
        Ok(self.raw.release(&Call::here("finalize"))?)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if !self.is_forked() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.raw) }
        }
    }
}

impl Deref for World {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
