//! Frames that wait for a link or for room on it, and leave in order.

use rankwire_ptl::{Header, PeerId, Sent};

use crate::credit;
use crate::envelope::Envelope;
use crate::frame::{self, Kind, WORD};
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::remote::Outgoing;
use crate::request::{Role, State};
use crate::stream::PACKED;

impl Pml {
    /// Sends what it can of the peer's backlog. Returns whether anything left.
    pub(crate) fn drain(&mut self, peer: PeerId, module: usize) -> bool {
        let mut moved = false;
        loop {
            let remote = self.ledger.remote(peer);
            let hold = remote.backlog.len() > 1;
            let left = match remote.backlog.front().copied() {
                None => break,
                Some(Outgoing::Send(id)) => remote.heard_grant && self.depart(peer, module, id, hold),
                Some(Outgoing::Grant) => {
                    let header = frame::addressed(
                        Kind::Grant,
                        0,
                        remote.account.first.unwrap_or(0),
                        &Envelope::default(),
                    );
                    let sent = self.modules[module].send(peer, &header, &[], false);
                    self.pending |= sent != Sent::Gone;
                    sent != Sent::Busy
                }
                Some(Outgoing::Control(header, handle)) => {
                    let handle = handle.map(|handle| handle.to_bits().to_le_bytes());
                    self.emit(peer, module, &header, handle.as_ref().map_or(&[], |bytes| bytes), hold)
                }
            };
            if !left {
                break;
            }
            self.ledger.remote(peer).backlog.pop_front();
            moved = true;
        }
        let remote = self.ledger.remote(peer);
        remote.credit_due &= remote.account.owed != 0 && !remote.parting.begun();
        if remote.credit_due && remote.backlog.is_empty() {
            let header = frame::addressed(Kind::Credit, 0, remote.account.owed, &Envelope::default());
            if self.emit(peer, module, &header, &[], false) {
                let remote = self.ledger.remote(peer);
                remote.account.sent(0);
                remote.credit_due = false;
                moved = true;
            }
        }
        if moved && self.held {
            self.flush_modules();
        }
        moved
    }

    /// Hands a frame to a module. Returns whether it was taken.
    pub(crate) fn emit(
        &mut self,
        peer: PeerId,
        module: usize,
        header: &Header,
        payload: &[u8],
        hold: bool,
    ) -> bool {
        let sent = self.modules[module].send(peer, header, payload, hold);
        self.held |= hold && sent == Sent::Queued;
        self.count_frame(peer, module, sent)
    }

    pub(crate) fn count_frame(&mut self, peer: PeerId, module: usize, sent: Sent) -> bool {
        self.pending |= sent != Sent::Gone;
        if sent != Sent::Busy {
            let remote = self.ledger.remote(peer);
            remote.frames_sent += 1;
            remote.used |= 1 << module;
        }
        sent != Sent::Busy
    }

    /// Sends a queued message, whole if its length and our credit allow, or else its RTS.
    fn depart(&mut self, peer: PeerId, module: usize, id: RequestId, hold: bool) -> bool {
        let send = &self.ledger.requests[id.slot()];
        let (slot, envelope, buffer) = (id.slot(), send.envelope, send.buffer.clone());
        let role = send.role;
        if role == Role::Active {
            return self.depart_active(peer, module, id, hold);
        }
        let prefix = if role == Role::SynchronousSend { WORD } else { 0 };
        let short = buffer.len + prefix <= self.modules[module].profile().eager_limit;
        let account = &self.ledger.remote(peer).account;
        let (owed, cost) = (account.owed, credit::cost(buffer.len));
        // As a starved one, a long message with a layout goes in fragments, and still needs no match.
        let whole = short && cost <= account.available && (buffer.layout.is_none() || buffer.len <= PACKED);
        let kind = match (role, whole, short) {
            (Role::SynchronousSend, true, _) => Kind::Sync,
            (Role::Send, true, _) => Kind::Eager,
            (Role::Send, false, true) => Kind::Starved,
            _ => Kind::Rts,
        };
        let header = frame::addressed(kind, buffer.code.0, owed, &envelope);
        let needs_answer = kind != Kind::Eager;

        let left = if kind == Kind::Eager && buffer.layout.is_none() {
            // SAFETY: the send is not done, so its buffer is readable.
            self.emit(peer, module, &header, unsafe { buffer.slice(0, buffer.len) }, hold)
        } else {
            let mut payload = self.ledger.spares.take(if whole { prefix + buffer.len } else { 256 });
            if needs_answer {
                payload.extend(id.to_bits().to_le_bytes());
            }
            if whole {
                // SAFETY: the send is not done, so its buffer is readable.
                unsafe { buffer.append_to(0, buffer.len, &mut payload) };
            } else {
                payload.extend((buffer.len as u64).to_le_bytes());
            }
            if !short {
                self.append_key(slot, module, &mut payload);
            }
            let left = self.emit(peer, module, &header, &payload, hold);
            self.ledger.spares.give(payload);
            left
        };
        if left {
            self.ledger.remote(peer).account.sent(if whole { cost } else { 0 });
            self.ledger.requests[slot].state = State::Announced;
            if !needs_answer {
                self.ledger.complete_transfer(slot);
            }
        }
        left
    }

    /// Sends a queued active message, whole if its length allows, or else its RTS.
    fn depart_active(&mut self, peer: PeerId, module: usize, id: RequestId, hold: bool) -> bool {
        let (slot, send) = (id.slot(), &mut self.ledger.requests[id.slot()]);
        let (handler, buffer) = (send.envelope.context.0 as u8, send.buffer.clone());
        let header = std::mem::take(&mut send.header);
        let is_whole = self.is_whole(module, &header, &buffer);
        let left = if is_whole {
            // SAFETY: the send is not done, so its buffer is readable.
            unsafe { self.emit_active((peer, module, hold), handler, &header, &buffer) }
        } else {
            let (frame, prefix) = frame::active(Kind::ActiveRts, handler, &header);
            let mut payload =
                [prefix, &id.to_bits().to_le_bytes(), &(buffer.len as u64).to_le_bytes()].concat();
            self.append_key(slot, module, &mut payload);
            self.emit(peer, module, &frame, &payload, hold)
        };
        if !left {
            self.ledger.requests[slot].header = header;
            return false;
        }
        self.ledger.spares.give(header);
        self.ledger.requests[slot].state = State::Announced;
        if is_whole {
            self.ledger.complete_transfer(slot);
        }
        true
    }
}
