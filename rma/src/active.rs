//! Active synchronisation: fences, and post, start, complete and wait.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::sync::{MutexGuard, PoisonError};

use rankwire_pml::RequestId;
use rankwire_runtime::{Call, Error, ErrorKind, Group, Request};

use crate::window::Window;
use crate::wire::{Body, Header, Signal};

impl Window {
    /// Returns when all members' accesses since the last fence have taken effect. If it `opens` an epoch, more may
    /// follow. A rank whose own accesses failed still takes part.
    pub fn fence(&self, opens: bool, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.common.epoch.fence(opens).map_err(|breach| self.misuse(breach))?;
        let flushed = self.complete_accesses(None, true, call);
        flushed.and(self.comm.collectives().barrier(call))
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<i32>, Error> {
        let stranger =
            || Error::new(ErrorKind::InvalidArgument, "the group has a process that is not in the window");
        group.peers().map(|peer| self.group().rank_of(peer).ok_or_else(stranger)).collect()
    }

    fn exposure(&self) -> MutexGuard<'_, Option<RequestId>> {
        self.exposure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens our part to `origins`. They are told if it `is_checked`, which their starts then are too.
    pub fn post(&self, origins: &Group, is_checked: bool, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.require_unexposed().map_err(|breach| self.misuse(breach))?;
        self.ranks_of(origins)?;
        fence(SeqCst);
        let promise = self.with(|state, port| {
            let header = Header { window: self.common.id, ticket: None, body: Body::Signal(Signal::Post) };
            for peer in origins.peers().filter(|_| is_checked) {
                header.address(peer, false, |message| port.send(message, &[]));
            }
            state.signals.expect(Signal::Complete, origins.peers(), port)
        })?;
        *self.exposure() = Some(promise);
        Ok(())
    }

    /// Opens an epoch on `targets`. If it `is_checked`, that waits until they have posted.
    pub fn start(&self, targets: &Group, is_checked: bool, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.common.epoch.start(self.ranks_of(targets)?).map_err(|breach| self.misuse(breach))?;
        if !is_checked {
            return Ok(());
        }
        let promise = self.with(|state, port| state.signals.expect(Signal::Post, targets.peers(), port))?;
        self.wait(Some(promise), call).inspect_err(|_| _ = self.complete(call))
    }

    /// Closes the epoch of [`Window::start`]. The signal follows the accesses, and its answer confirms them.
    pub fn complete(&self, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        let landed = self.complete_accesses(None, false, call);
        let targets = self.common.epoch.complete().map_err(|breach| self.misuse(breach))?;
        targets.iter().try_for_each(|&(rank, _)| self.conclude(rank, Body::Signal(Signal::Complete)))?;
        landed.and(self.complete_accesses(None, true, call))
    }

    fn posted(&self) -> Result<RequestId, Error> {
        self.exposure().ok_or_else(|| self.misuse("no epoch from MPI_Win_post is open"))
    }

    /// Waits until the origins of [`Window::post`] have completed.
    pub fn await_origins(&self, call: &Call) -> Result<(), Error> {
        let outcome = self.wait(Some(self.posted()?), call);
        *self.exposure() = None;
        outcome
    }

    /// As [`Window::await_origins`], if that would return at once. Says whether it would.
    pub fn test_origins(&self, call: &Call) -> Result<bool, Error> {
        let _span = self.comm.worker().span(call);
        let Some(outcome) = self.comm.worker().test(Request::from_id(self.posted()?)).transpose() else {
            return Ok(false);
        };
        *self.exposure() = None;
        outcome.map(|_| true)
    }
}
