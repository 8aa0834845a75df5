//! Starting a send.

use rankwire_ptl::PeerId;

use crate::credit::Charge;
use crate::ledger::Ledger;
use crate::message::{Body, Message};
use crate::remote::Outgoing;
use crate::request::State;
use crate::{Buffer, Envelope, Failure, Pml, RequestId, Role};

/// The longest message to ourselves that is copied so as to complete its send.
pub const SELF_EAGER_LIMIT: usize = 64 << 10;

/// When a send leaves and ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It leaves at once, and may end before its match.
    Prompt,
    /// As `Prompt`, but in a burst it may be held back until [`Pml::flush`] or [`Pml::progress`].
    Batched,
    /// It ends only after its match.
    Synchronous,
}

impl Pml {
    /// Starts a send. `None` says that it is complete already.
    ///
    /// The envelope's source and tag are not negative.
    ///
    /// # Safety
    /// The buffer stays readable and unchanged until the request is done.
    pub unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
        mode: Mode,
    ) -> Option<RequestId> {
        // SAFETY: the caller vouches for the buffer, and only a contiguous one is sliced.
        let left = unsafe {
            match buffer.layout {
                None => self.send_express(peer, envelope, buffer.slice(0, buffer.len), mode),
                Some(_) => self.send_packed(peer, envelope, &buffer, mode),
            }
        };
        (!left).then(|| self.queue_send(peer, envelope, buffer, mode))
    }

    /// Packs a short message, and sends it by the express path.
    ///
    /// # Safety
    /// The buffer is readable.
    unsafe fn send_packed(&mut self, peer: PeerId, envelope: Envelope, buffer: &Buffer, mode: Mode) -> bool {
        if !self.ledger.remotes.get(peer).is_some_and(|remote| remote.takes_at_once(buffer.len, mode)) {
            return false;
        }
        let mut packed = self.ledger.spares.take(buffer.len);
        // SAFETY: the caller's promise.
        unsafe { buffer.append_to(0, buffer.len, &mut packed) };
        let left = self.send_express(peer, envelope, &packed, mode);
        self.ledger.spares.give(packed);
        left
    }

    fn queue_send(&mut self, peer: PeerId, envelope: Envelope, buffer: Buffer, mode: Mode) -> RequestId {
        let ledger = &mut self.ledger;
        let role = if mode == Mode::Synchronous { Role::SynchronousSend } else { Role::Send };
        let len = buffer.len;
        let slot = ledger.requests.open(role, State::Queued, peer, envelope, buffer);
        let id = ledger.requests.id(slot);
        ledger.requests[slot].len = len;
        if peer == ledger.config.me {
            ledger.send_to_self(slot);
            return id;
        }
        let remote = ledger.remote(peer);
        remote.sending += 1;
        if remote.ended.is_some() || remote.parting.begun() {
            let failure = remote.ended.clone().unwrap_or(Failure::Closed(peer));
            ledger.abort_transfer(slot, &failure);
        } else {
            remote.wanted = true;
            remote.backlog.push_back(Outgoing::Send(id));
            ledger.attend(peer);
        }
        self.serve();
        id
    }
}

impl Ledger {
    fn send_to_self(&mut self, slot: u32) {
        let send = &mut self.requests[slot];
        send.state = State::Local;
        let (peer, envelope, len) = (send.peer, send.envelope, send.len);
        let may_copy =
            send.role == Role::Send && len <= SELF_EAGER_LIMIT && self.posted.find(&envelope).is_none();
        let (body, charge) = match may_copy.then(|| self.budget.reserve(len)).flatten() {
            Some(charge) => {
                let mut bytes = self.spares.take(len);
                // SAFETY: the send is not done, so its buffer is readable.
                unsafe { self.requests[slot].buffer.append_to(0, len, &mut bytes) };
                self.complete(slot);
                (Body::Bytes { bytes, ack: None }, charge)
            }
            None => (Body::Local(slot), Charge::Nothing),
        };
        self.arrivals += 1;
        self.admit(Message { peer, envelope, len, arrival: self.arrivals, body, charge, claimed: false });
    }
}
