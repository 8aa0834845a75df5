//! Cancelling requests, and letting go of them.

use rankwire_ptl::PeerId;

use crate::failure::Failure;
use crate::frame::{self, Kind};
use crate::handle::{MessageId, RequestId};
use crate::layer::Pml;
use crate::ledger::Ledger;
use crate::message::{Body, Message};
use crate::remote::Outgoing;
use crate::request::{Fate, Keep, Request, Role, State};

impl Pml {
    /// Asks that a request end without a match. It still has to be waited for, and its outcome
    /// says which came first. A send whose envelope has left waits for its peer's answer.
    pub fn cancel(&mut self, id: RequestId) {
        let ledger = &mut self.ledger;
        let Some(request) = ledger.requests.wanted(id) else { return };
        let (slot, peer, state) = (id.slot(), request.peer, request.state);
        match state {
            State::Posted => {
                ledger.unpost(slot);
                ledger.requests[slot].cancelled = true;
                ledger.complete(slot);
            }
            State::Queued => {
                let backlog = &mut ledger.remote(peer).backlog;
                // Sends are mostly cancelled in the order they were started, or in its reverse.
                let mut places = backlog.len().checked_sub(1).into_iter().chain(0..backlog.len());
                if let Some(at) = places.find(|&at| backlog[at] == Outgoing::Send(id)) {
                    backlog.remove(at);
                }
                ledger.requests[slot].cancelled = true;
                ledger.complete_transfer(slot);
            }
            State::Announced if !request.cancelled => {
                ledger.requests[slot].cancelled = true;
                ledger.reply(peer, frame::about(Kind::Cancel, id, 0), None);
            }
            State::Local => {
                let is_it = |&message: &u32| matches!(ledger.messages[message].body, Body::Local(send) if send == slot);
                let message = ledger.unexpected.iter().find(is_it);
                if let Some(message) = message {
                    ledger.requests[slot].cancelled = true;
                    ledger.withdraw(message);
                }
            }
            _ => {}
        }
        self.serve_if_needed();
    }

    /// Lets a request run on with nobody waiting for it. `keep` is dropped when it is done, inside
    /// the engine. A claim or a probe is cancelled instead.
    pub fn detach(&mut self, id: RequestId, keep: Option<Box<dyn Send>>) {
        match self.ledger.requests.wanted(id).map(|request| request.role) {
            None => {}
            Some(Role::Claim | Role::Probe) => self.forsake(id, keep),
            Some(_) => self.ledger.detach(id.slot(), keep),
        }
    }

    /// Undoes a receive, claim or probe: a message that it has matched waits again, in its old place.
    ///
    /// `keep` owns the buffer, which may hold that message's bytes until it is received.
    pub fn forsake(&mut self, id: RequestId, keep: Option<Box<dyn Send>>) {
        self.cancel(id);
        let ledger = &mut self.ledger;
        let Some(request) = ledger.requests.wanted(id) else { return };
        let len = match request.failure.as_deref() {
            None if !request.cancelled => Some(request.len),
            Some(&(Failure::Truncated { len, .. } | Failure::Mistyped { len, .. })) => Some(len),
            _ => None,
        };
        match len.filter(|_| request.role == Role::Receive) {
            Some(len) => {
                let Request { peer, envelope, code, arrival, len: capacity, .. } = *request;
                // The next receive has its own type, but cannot get more than this one took.
                ledger.requests[id.slot()].failure =
                    (capacity < len).then(|| Box::new(Failure::Truncated { len, capacity }));
                ledger.let_go(id.slot(), Fate::Holds, keep);
                ledger.admit(Message::new(peer, envelope, code, len, arrival, Body::Held(id.slot())));
            }
            None if request.state != State::Done => ledger.let_go(id.slot(), Fate::Detached, keep),
            None => {
                if let Some(message) = ledger.requests.discard(id.slot()).message {
                    self.unclaim(message);
                }
            }
        }
        self.serve_if_needed();
    }

    /// Lets a claimed message wait again, in its old place.
    pub fn unclaim(&mut self, id: MessageId) {
        if self.ledger.messages.get(id).is_some_and(|message| message.claimed) {
            self.ledger.messages[id.slot()].claimed = false;
            self.ledger.place_message(id.slot());
            self.serve_if_needed();
        }
    }
}

impl Ledger {
    pub fn on_cancel(&mut self, peer: PeerId, send: RequestId) {
        if let Some(&message) = self.messages.by_sender.get(&(peer, send))
            && !self.messages[message].claimed
        {
            self.reply(peer, frame::about(Kind::Cancelled, send, 0), None);
            self.withdraw(message);
        }
    }

    /// Drops a message that waits unclaimed.
    pub fn withdraw(&mut self, message: u32) {
        self.unexpected.remove(message);
        let message = self.messages.remove(message);
        self.drop_message(message);
    }

    /// Frees a request now, or when it is done.
    pub fn detach(&mut self, slot: u32, keep: Option<Box<dyn Send>>) {
        if self.requests[slot].state == State::Done {
            self.requests.discard(slot);
        } else {
            self.let_go(slot, Fate::Detached, keep);
        }
    }

    fn let_go(&mut self, slot: u32, fate: Fate, keep: Option<Box<dyn Send>>) {
        // A waker is user code, which is dropped outside the engine, as the woken ones are.
        self.wake(slot);
        self.requests[slot].fate = fate;
        self.requests[slot].keep = keep.map(|_owner| Keep::Given { _owner });
    }
}
