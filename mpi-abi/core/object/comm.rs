//! Communicators.

use std::ops::Deref;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_runtime::Comm;

use super::attribute::Attributes;
use super::handler::{Handled, Handler};
use super::pool::Pool;
use crate::abi::*;
use crate::library;

pub static COMMS: Table<Communicator, MPI_Comm> = Table::new();

/// The communicator for a call that communicates, which a forked child may not make.
#[inline(always)]
pub unsafe fn communicating(handle: MPI_Comm) -> Result<&'static Communicator> {
    COMMS.get_unsealed(handle)
}

/// A communicator of the runtime, with what only C programs attach to it.
pub struct Communicator {
    comm: AtomicPtr<Comm>,
    made: OnceLock<Comm>,
    pub handle: MPI_Comm,
    pub handled: Handled,
    pub attributes: Attributes,
    pub buffer: Pool,
    pub name: Mutex<Vec<u8>>,
}

impl Deref for Communicator {
    type Target = Comm;

    #[inline(always)]
    fn deref(&self) -> &Comm {
        // SAFETY: it points to a static communicator, or to `made`, which is set once and lives as long.
        unsafe { &*self.comm.load(Acquire) }
    }
}

impl Communicator {
    pub fn predefined(handle: MPI_Comm, name: &str, comm: &'static Comm) -> Self {
        Self::new(handle, name, comm, None, None)
    }

    fn new(
        handle: MPI_Comm,
        name: &str,
        comm: &'static Comm,
        session_buffer: Option<Arc<Pool>>,
        handler: Option<Handler>,
    ) -> Self {
        Self {
            comm: AtomicPtr::new(std::ptr::from_ref(comm).cast_mut()),
            made: OnceLock::new(),
            handle,
            handled: Handled::new(handle, handler),
            attributes: Attributes::default(),
            buffer: Pool::within(session_buffer),
            name: Mutex::new(name.into()),
        }
    }

    /// A handle for a communicator that is being made from this one, whose session and error handler it inherits.
    pub fn offspring(&self) -> Result<Arc<Self>> {
        Self::pending(self.buffer.session.clone(), self.handled.handler())
    }

    /// A handle for a communicator that is being made. It stands for this rank alone until [`Self::complete`].
    pub fn pending(session_buffer: Option<Arc<Pool>>, handler: Option<Handler>) -> Result<Arc<Self>> {
        let alone = library::world()?.comm_self();
        let handle = COMMS.insert_with(|handle| Ok(Self::new(handle, "", alone, session_buffer, handler)))?;
        // SAFETY: the program does not know the handle yet, so nothing can be freeing it.
        unsafe { COMMS.share(handle) }
    }

    pub fn complete(self: Arc<Self>, made: Comm) {
        self.comm.store(std::ptr::from_ref(self.made.get_or_init(|| made)).cast_mut(), Release);
    }

    /// Gives the program a communicator made from this one.
    pub fn adopt(&self, made: Option<Comm>, new: Pointer<MPI_Comm>) -> Result {
        let (new, Some(made)) = (new.check()?, made) else { return new.set(MPI_COMM_NULL) };
        let offspring = self.offspring()?;
        new.set(offspring.handle).map(|()| offspring.complete(made))
    }

    pub fn intra(&self) -> Result<&Self> {
        if self.is_inter() {
            bail!(
                MPI_ERR_COMM,
                "the communicator is an intercommunicator; MPI_Intercomm_merge joins its groups"
            );
        }
        Ok(self)
    }

    pub fn inter(&self) -> Result<&Self> {
        if !self.is_inter() {
            bail!(MPI_ERR_COMM, "the communicator is not an intercommunicator");
        }
        Ok(self)
    }

    /// Checks the rank and the tag of a send.
    #[inline(always)]
    pub fn check_dest(&self, dest: c_int, tag: c_int, tag_name: &'static str) -> Result {
        if (dest as usize) < self.partners().size() as usize && tag >= 0 {
            return Ok(());
        }
        self.check_unusual("dest", dest, tag_name, tag)
    }

    /// Checks the rank and the tag of a receive or a probe.
    #[inline(always)]
    pub fn check_source(&self, source: c_int, tag: c_int, tag_name: &'static str) -> Result {
        let known = (source as usize) < self.partners().size() as usize || source == MPI_ANY_SOURCE;
        if known && (tag >= 0 || tag == MPI_ANY_TAG) {
            return Ok(());
        }
        let source = if known { MPI_PROC_NULL } else { source };
        self.check_unusual("source", source, tag_name, if tag == MPI_ANY_TAG { 0 } else { tag })
    }

    #[cold]
    #[inline(never)]
    fn check_unusual(&self, rank_name: &str, rank: c_int, tag_name: &str, tag: c_int) -> Result {
        if tag < 0 {
            bail!(MPI_ERR_TAG, "{tag_name} is {}, but tags are 0 to {}", tag_out(tag), c_int::MAX);
        }
        if rank == MPI_PROC_NULL { Ok(()) } else { self.check_rank(MPI_ERR_RANK, rank_name, rank) }
    }

    /// Checks a rank that messages can be addressed to.
    pub fn check_rank(&self, class: c_int, name: &str, rank: c_int) -> Result {
        let size = self.partners().size() as usize;
        if rank as usize >= size {
            bail!(class, "{name} is {}, but the communicator's ranks are 0 to {}", rank_out(rank), size - 1);
        }
        Ok(())
    }
}
