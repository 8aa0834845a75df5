//! The window, what can be asked of it, and its end.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, PoisonError};

use rankwire_pml::{Port, RequestId};
use rankwire_runtime::{Call, Comm, Error, ErrorKind, Group, Request};

use crate::common::{Common, Flavor, Part};
use crate::epoch::Breach;
use crate::service::{NUMBER, Service, State};

/// Memory that the members of a communicator have opened to each other.
///
/// Dropping it closes our part at once. [`Window::free`] first waits for the other members.
pub struct Window {
    pub(crate) common: Arc<Common>,
    /// The ranks below this may take the quick paths. There are none while calls are traced.
    pub(crate) quick: u32,
    /// Whether every member's part is mapped here.
    pub(crate) is_all_mapped: bool,
    /// Counts the flushes that took no turn of the engine.
    pub(crate) flushes: AtomicU32,
    /// A duplicate, for the window's own collectives.
    pub(crate) comm: Comm,
    /// From a post to its wait, the promise of the origins' completes.
    pub(crate) exposure: Mutex<Option<RequestId>>,
}

impl Window {
    /// Our rank.
    pub fn rank(&self) -> i32 {
        self.common.rank
    }

    /// The number by which messages name it, and reports if it has no name.
    pub fn id(&self) -> u32 {
        self.common.id
    }

    /// The members.
    pub fn group(&self) -> &Group {
        &self.common.group
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.common.flavor
    }

    /// Our own part.
    pub fn own(&self) -> Part {
        self.common.own
    }

    /// Gives it a name for reports and errors.
    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut self.common.name.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// A member's part, if this process can load from it and store to it.
    pub fn part(&self, rank: i32) -> Result<Option<Part>, Error> {
        self.check_rank(rank)?;
        let is_own = rank == self.rank() && self.flavor() != Flavor::Dynamic;
        let mapped = || self.common.table.part(rank).map(|(base, len, unit)| Part { base, len, unit });
        Ok(is_own.then(|| self.own()).or_else(mapped))
    }

    /// The first part that has any bytes, if all parts are mapped here.
    pub fn first_part(&self) -> Option<Part> {
        let ranks = 0..if self.is_all_mapped { self.group().size() } else { 0 };
        ranks.filter_map(|rank| self.part(rank).ok()?).find(|part| part.len != 0)
    }

    /// Opens more memory of a dynamic window.
    ///
    /// # Safety
    /// It stays valid until it is detached, or the window is freed or dropped.
    pub unsafe fn attach(&self, base: *mut u8, len: usize) -> Result<(), Error> {
        let attached = self.with(|state, _| state.target.exposure.attach(base.expose_provenance(), len))?;
        attached.map_err(|why| Error::new(ErrorKind::InvalidArgument, why))
    }

    /// Closes memory that was attached, and returns when no peer touches it any more.
    pub fn detach(&self, base: *mut u8, call: &Call) -> Result<(), Error> {
        let drain = self.with(|state, port| {
            state.target.exposure.detach(base.addr()).map(|()| state.target.drain(port))
        })?;
        self.wait(drain.map_err(|why| Error::new(ErrorKind::InvalidArgument, why))?, call)
    }

    /// Fails if an epoch is open, but for one that a fence has opened.
    pub fn require_closed(&self) -> Result<(), Error> {
        self.common
            .epoch
            .require_closed()
            .and_then(|()| self.require_unexposed())
            .map_err(|it| self.misuse(it))
    }

    /// Waits until all members are done with it, and closes our part, also if that wait fails. Then a second call does
    /// nothing.
    pub fn free(&self, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        if self.with(|_, _| ()).is_err() {
            return Ok(());
        }
        let flushed = self.settle(None, true, call);
        let agreed = self.comm.collectives().barrier(call);
        self.close(call);
        flushed.and(agreed)
    }

    /// Returns when neither our accesses nor those of peers use memory of ours. Their failures no longer matter.
    fn close(&self, call: &Call) {
        let _ = self.settle(None, false, call);
        let drain = self.with(|state, port| {
            state.origin.release_keys(port);
            state.target.withdraw(port);
            state.target.drain(port)
        });
        let _ = drain.map(|drain| self.wait(drain, call));
        let exposure = self.exposure.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.comm.worker().with(|pml| {
            if let Some(promise) = exposure {
                pml.fulfil(promise, None);
                pml.take(promise);
            }
            pml.with_handler(NUMBER, |service: &mut Service, _| service.windows.remove(&self.common.id));
        });
    }

    /// Runs `work` on the window's state, inside the engine.
    #[inline]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut State, &mut Port<'_>) -> R) -> Result<R, Error> {
        let result = self.comm.worker().with(|pml| {
            pml.with_handler(NUMBER, |service: &mut Service, port| {
                Some(work(service.windows.get_mut(&self.common.id)?, port))
            })
        });
        result.ok_or_else(|| {
            Error::new(ErrorKind::Closed, "the window was freed, or belongs to the parent process")
        })
    }

    /// Waits for a promise, if there is one. Memory may be on loan until then, so no deadline holds.
    #[inline]
    pub(crate) fn wait(&self, promise: Option<RequestId>, call: &Call) -> Result<(), Error> {
        promise
            .map_or(Ok(()), |id| self.comm.worker().wait(Request::from_id(id), &call.until(None)).map(drop))
    }

    /// Waits for the accesses so far to one rank or to all: until their buffers are free, or if it `confirms` until
    /// they have taken effect.
    #[inline]
    pub(crate) fn settle(&self, rank: Option<i32>, confirms: bool, call: &Call) -> Result<(), Error> {
        let peer = rank.map(|rank| self.common.peer(rank));
        self.wait(self.with(|state, port| state.origin.flush(peer, confirms, port))?, call)
    }

    pub(crate) fn require_unexposed(&self) -> Result<(), Breach> {
        let exposure = self.exposure.lock().unwrap_or_else(PoisonError::into_inner);
        exposure.map_or(Ok(()), |_| Err("an epoch from MPI_Win_post is still open"))
    }

    #[inline]
    pub(crate) fn check_rank(&self, rank: i32) -> Result<(), Error> {
        let size = self.group().size();
        if (0..size).contains(&rank) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::InvalidRank, format!("rank {rank} is not in a window of size {size}")))
    }

    #[cold]
    pub(crate) fn misuse(&self, breach: &str) -> Error {
        Error::new(ErrorKind::OutsideEpoch, format!("on {}, {breach}", self.common.title()))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.close(&Call::named("drop"));
    }
}
