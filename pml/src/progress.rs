//! Turns of the layer, and the requests that they complete.

use std::task::Waker;

use rankwire_ptl::{Arm, PeerId};

use crate::envelope::Found;
use crate::failure::Failure;
use crate::handle::RequestId;
use crate::intake::Intake;
use crate::layer::Pml;
use crate::ledger::News;
use crate::request::{Outcome, State};

impl Pml {
    /// Takes one turn: polls each module, and sends what has become possible. Returns whether
    /// anything moved.
    ///
    /// `ready` has a bit for each module whose descriptor was readable or whose deadline passed.
    /// Modules may end their turn early once `awaited` is done.
    #[inline(always)]
    pub fn progress(&mut self, ready: u64, awaited: Option<RequestId>) -> bool {
        self.ledger.awaited = awaited.map_or(u32::MAX, RequestId::slot);
        let (mut moved, mut pending) = (false, false);
        for (index, module) in self.modules.iter_mut().enumerate() {
            let mut intake = Intake { ledger: &mut self.ledger, module: index };
            let turn = module.poll(&mut intake, ready >> index & 1 != 0);
            moved |= turn.moved;
            pending |= turn.pending;
        }
        self.pending = pending;
        self.held = false;
        moved | self.serve_if_needed()
    }

    /// Sends what was held back, and ends the current burst. Every wait, test and probe begins so.
    #[inline]
    pub fn flush(&mut self) {
        self.epoch += 1;
        if self.held {
            self.flush_modules();
        }
    }

    #[inline(never)]
    pub(crate) fn flush_modules(&mut self) {
        self.held = false;
        self.modules.iter_mut().for_each(|module| module.flush());
    }

    /// Whether something is under way that further turns would advance, or an active message may come.
    pub fn has_work(&self) -> bool {
        let mut handlers = self.ledger.handlers.iter().flatten();
        self.pending || self.ledger.requests.incomplete != 0 || handlers.any(|handler| handler.is_listening())
    }

    /// Whether a module has more to do, as between the pieces of a long copy.
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.pending
    }

    /// Prepares the modules for a sleep on their descriptors, right after a turn that moved nothing.
    /// Whatever the outcome, [`Pml::disarm`] comes before anything else that uses them.
    pub fn arm(&mut self) -> Arm {
        self.modules.iter_mut().fold(Arm::Sleep(None), |all, module| match (all, module.arm()) {
            (Arm::Sleep(first), Arm::Sleep(second)) => Arm::Sleep(first.into_iter().chain(second).min()),
            _ => Arm::Busy,
        })
    }

    /// Ends what [`Pml::arm`] began.
    pub fn disarm(&mut self) {
        self.modules.iter_mut().for_each(|module| module.disarm());
    }

    /// Whether a request is done. `None` says that `id` names none.
    #[inline]
    pub fn is_done(&self, id: RequestId) -> Option<bool> {
        self.ledger.requests.wanted(id).map(|request| request.state == State::Done)
    }

    /// A quicker [`Pml::is_done`], which may say anything of an id that names no request.
    #[inline(always)]
    pub fn seems_done(&self, id: RequestId) -> bool {
        self.ledger.requests.is_done(id.slot())
    }

    /// Frees a request that is done, and says how it ended.
    #[inline]
    pub fn take(&mut self, id: RequestId) -> Option<Outcome> {
        self.is_done(id)?.then(|| self.ledger.requests.take(id.slot()))
    }

    /// [`Pml::take`], unless the request is still under way. The inner `None` says that `id` names none.
    #[inline]
    pub fn try_take(&mut self, id: RequestId) -> Option<Option<Outcome>> {
        (self.is_done(id) != Some(false)).then(|| self.take(id))
    }

    /// [`Pml::take`], for a request that has ended well and has nothing to report but its message.
    #[inline(always)]
    pub fn take_found(&mut self, id: RequestId) -> Option<Found> {
        self.ledger.requests.take_found(id)
    }

    /// How a request that is done ended, leaving it to be taken.
    pub fn outcome(&self, id: RequestId) -> Option<Outcome> {
        let request = self.ledger.requests.wanted(id).filter(|request| request.state == State::Done)?;
        Some(Outcome {
            source: request.envelope.source,
            tag: request.envelope.tag,
            len: request.len,
            cancelled: request.cancelled,
            message: request.message,
            failure: request.failure.clone(),
        })
    }

    /// Sets or clears the waker that joins the [`News`] when a request is done. Returns the one that
    /// is not kept, to be dropped outside the engine.
    #[must_use]
    pub fn watch(&mut self, id: RequestId, waker: Option<Waker>) -> Option<Waker> {
        if self.is_done(id) != Some(false) {
            return waker;
        }
        self.ledger.watched += usize::from(waker.is_some());
        let old = std::mem::replace(&mut self.ledger.requests[id.slot()].waker, waker);
        self.ledger.watched -= usize::from(old.is_some());
        old
    }

    /// Whether any request has a waker.
    pub fn is_watched(&self) -> bool {
        self.ledger.watched != 0
    }

    /// Sees that another request can be started. If it cannot, gives how many are open.
    #[inline]
    pub fn make_room(&mut self) -> Result<(), usize> {
        self.ledger.requests.make_room()?;
        if self.ledger.messages.make_room() { Ok(()) } else { Err(self.ledger.unexpected.len) }
    }

    /// A request that is done when [`Pml::fulfil`] says so.
    pub fn promise(&mut self) -> RequestId {
        self.ledger.promise()
    }

    /// Ends a promise.
    pub fn fulfil(&mut self, id: RequestId, failure: Option<Failure>) {
        self.ledger.fulfil(id, failure);
    }

    /// Whether [`Pml::take_news`] has any.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.ledger.has_news
    }

    /// What has happened since the last call.
    pub fn take_news(&mut self) -> News {
        self.ledger.has_news = false;
        std::mem::take(&mut self.ledger.news)
    }

    #[inline]
    pub(crate) fn serve_if_needed(&mut self) -> bool {
        !(self.ledger.agenda.is_empty() && self.ledger.errands.is_empty()) && self.serve()
    }

    /// Runs the errands, and does what can be done for each peer on the agenda.
    #[inline(never)]
    pub(crate) fn serve(&mut self) -> bool {
        let mut moved = false;
        // Those before `stuck` wait for a link or for room, and were tried in this call.
        let mut stuck = 0;
        loop {
            while let Some(errand) = self.ledger.errands.pop_front() {
                self.run_errand(errand);
                moved = true;
            }
            let Some(&peer) = self.ledger.agenda.get(stuck) else { break };
            moved |= self.serve_peer(peer);
            let remote = self.ledger.remote(peer);
            let waits = !remote.backlog.is_empty() || !remote.streams.is_empty() || remote.credit_due;
            if waits && remote.primary.is_some() {
                stuck += 1;
            } else {
                remote.on_agenda = false;
                self.ledger.agenda.swap_remove(stuck);
            }
        }
        self.pending |= stuck != 0;
        moved
    }

    fn serve_peer(&mut self, peer: PeerId) -> bool {
        let mut moved = false;
        if self.ledger.remote(peer).ended.is_none() {
            self.part(peer);
        }
        if self.ledger.remote(peer).ended.is_none()
            && let Some(module) = self.route(peer)
        {
            moved = self.drain(peer, module);
            if !self.ledger.remote(peer).streams.is_empty() {
                moved |= self.stream(peer, module);
            }
            self.part(peer);
        }
        let remote = self.ledger.remote(peer);
        if remote.ended.is_some() {
            remote.credit_due = false;
            moved |= !remote.disconnected;
            self.disconnect(peer);
        }
        moved
    }
}
