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
        // SAFETY: the caller vouches for the buffer.
        let left = unsafe { self.try_send(peer, envelope, &buffer, mode) };
        (!left).then(|| self.queue_send(peer, envelope, buffer, mode))
    }

    /// [`Pml::send_express`] for any buffer. One with a layout is packed, in place if the module allows it.
    ///
    /// # Safety
    /// The buffer is readable.
    pub unsafe fn try_send(&mut self, peer: PeerId, envelope: Envelope, buffer: &Buffer, mode: Mode) -> bool {
        let Some(layout) = &buffer.layout else {
            // SAFETY: the caller's promise, for a contiguous buffer.
            return self.send_express(peer, envelope, unsafe { buffer.slice(0, buffer.len) }, mode);
        };
        // SAFETY: the caller's promise.
        let pack = |out: &mut [u8]| unsafe { layout.pack(buffer.ptr, 0, &mut out[..buffer.len]) };
        let mut packed = std::mem::take(&mut self.packed);
        let left = self.send_at_once((peer, envelope, buffer.len, mode), |module, header, hold| {
            module.send_filled(peer, header, buffer.len, &pack).unwrap_or_else(|| {
                packed.resize(packed.len().max(buffer.len), 0);
                pack(&mut packed);
                module.send(peer, header, &packed[..buffer.len], hold)
            })
        });
        self.packed = packed;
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
