//! Starting a send.

use rankwire_ptl::{Header, Module, PeerId, Sent};

use crate::buffer::Buffer;
use crate::credit::{self, Charge};
use crate::envelope::Envelope;
use crate::failure::Failure;
use crate::frame::{self, Kind};
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::ledger::Ledger;
use crate::message::{Body, Message};
use crate::remote::Outgoing;
use crate::request::{Role, State};
use crate::stream::PACKED;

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

#[cold]
fn declined() -> bool {
    false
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
        if unsafe { self.try_send(peer, envelope, &buffer, mode) } {
            return None;
        }
        let role = if mode == Mode::Synchronous { Role::SynchronousSend } else { Role::Send };
        let id = self.ledger.open_send(role, peer, envelope, buffer);
        if peer == self.ledger.config.me {
            self.ledger.send_to_self(id.slot());
        } else {
            self.ledger.queue_send(id);
        }
        self.serve_if_needed();
        Some(id)
    }

    /// The fast send: [`Pml::send`] for an eager message that has credit, and a link with room. Otherwise it
    /// declines.
    ///
    /// # Safety
    /// The buffer is readable.
    #[inline(always)]
    pub unsafe fn try_send(&mut self, peer: PeerId, envelope: Envelope, buffer: &Buffer, mode: Mode) -> bool {
        let Some(remote) = self.ledger.remotes.get_mut(peer) else { return declined() };
        let cost = credit::eager_cost(buffer.len);
        if buffer.len >= remote.direct || mode == Mode::Synchronous || !remote.backlog.is_empty() {
            return declined();
        }
        let Some(module) = remote.primary.and_then(|module| self.modules.get_mut(module)) else {
            return declined();
        };
        if cost > remote.account.available {
            return declined();
        }
        let hold = mode == Mode::Batched && remote.burst.holds(self.epoch);
        let header = frame::addressed(Kind::Eager, buffer.code.0, remote.account.owed, &envelope);
        // SAFETY: the caller's promise.
        let sent = unsafe {
            match buffer.layout {
                None => module.send(peer, &header, buffer.slice(0, buffer.len), hold),
                Some(_) if buffer.len > PACKED => return declined(),
                Some(_) => send_packed((&mut **module, peer, hold), &header, buffer, &mut self.packed),
            }
        };
        match sent {
            Sent::Gone => {}
            Sent::Queued => (self.held, self.pending) = (self.held | (mode == Mode::Batched), true),
            Sent::Busy => return declined(),
        }
        remote.account.sent(cost);
        remote.frames_sent += 1;
        true
    }
}

/// Packs a buffer into the module's own memory if that allows it, or else into `packed`.
///
/// # Safety
/// The buffer is readable.
#[inline(never)]
unsafe fn send_packed(
    (module, peer, hold): (&mut dyn Module, PeerId, bool),
    header: &Header,
    buffer: &Buffer,
    packed: &mut Vec<u8>,
) -> Sent {
    // SAFETY: the caller's promise.
    let pack = |out: &mut [u8]| unsafe { buffer.read(0, &mut out[..buffer.len]) };
    module.send_filled(peer, header, buffer.len, &pack).unwrap_or_else(|| {
        packed.resize(packed.len().max(buffer.len), 0);
        pack(packed);
        module.send(peer, header, &packed[..buffer.len], hold)
    })
}

impl Ledger {
    pub fn open_send(&mut self, role: Role, peer: PeerId, envelope: Envelope, buffer: Buffer) -> RequestId {
        let len = buffer.len;
        let id = self.requests.open(role, State::Queued, peer, envelope, buffer);
        self.requests[id.slot()].len = len;
        id
    }

    /// Puts a send into its peer's backlog, unless that takes no more.
    pub fn queue_send(&mut self, id: RequestId) {
        let peer = self.requests[id.slot()].peer;
        let remote = self.remote(peer);
        remote.sending += 1;
        if remote.ended.is_some() || remote.parting.begun() {
            let failure = remote.ended.clone().unwrap_or(Failure::Closed(peer));
            self.abort_transfer(id.slot(), &failure);
        } else {
            remote.wanted = true;
            remote.backlog.push_back(Outgoing::Send(id));
            self.attend(peer);
        }
    }

    fn send_to_self(&mut self, slot: u32) {
        let send = &mut self.requests[slot];
        send.state = State::Local;
        let (peer, envelope, code, len) = (send.peer, send.envelope, send.buffer.code, send.len);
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
        self.admit(Message { charge, ..Message::new(peer, envelope, code, len, self.arrivals, body) });
    }
}
