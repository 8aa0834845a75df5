//! Receives and probes, and how they meet messages.

use rankwire_ptl::PeerId;

use crate::credit::Charge;
use crate::frame::{self, Kind};
use crate::ledger::Ledger;
use crate::message::{Body, Message};
use crate::request::{Fate, Keep, NOBODY, State};
use crate::{Buffer, Envelope, Failure, Found, MessageId, Pml, RequestId, Role};

impl Pml {
    /// Starts a receive. `peer` is the only one that can match `pattern`, if there is such a one.
    ///
    /// # Safety
    /// The buffer stays writable, and nothing else touches it, until the request is done.
    pub unsafe fn receive(&mut self, peer: Option<PeerId>, pattern: Envelope, buffer: Buffer) -> RequestId {
        self.post(Role::Receive, peer, pattern, buffer)
    }

    /// Starts to wait for a message, which is then set aside for [`Pml::receive_claimed`].
    pub fn claim(&mut self, peer: Option<PeerId>, pattern: Envelope) -> RequestId {
        self.post(Role::Claim, peer, pattern, Buffer::EMPTY)
    }

    /// Starts to wait until a message could be received.
    pub fn probe(&mut self, peer: Option<PeerId>, pattern: Envelope) -> RequestId {
        self.post(Role::Probe, peer, pattern, Buffer::EMPTY)
    }

    /// The message that a receive would match now, or why none will come.
    pub fn peek(&mut self, peer: Option<PeerId>, pattern: Envelope) -> Result<Option<Found>, Failure> {
        let ledger = &mut self.ledger;
        match ledger.unexpected.find(&pattern) {
            Some(message) => Ok(Some(ledger.messages[message].found())),
            None => ledger.doom(peer.unwrap_or(NOBODY), &pattern).map_or(Ok(None), Err),
        }
    }

    /// Starts to receive a claimed message. `None` says that `message` names none.
    ///
    /// # Safety
    /// As for [`Pml::receive`].
    pub unsafe fn receive_claimed(&mut self, message: MessageId, buffer: Buffer) -> Option<RequestId> {
        let ledger = &mut self.ledger;
        let envelope = ledger.messages.get(message).filter(|message| message.claimed)?.envelope;
        let slot = ledger.requests.open(Role::Receive, State::Dependent, NOBODY, envelope, buffer);
        let id = ledger.requests.id(slot);
        ledger.meet(slot, message.slot());
        self.serve_if_needed();
        Some(id)
    }

    fn post(&mut self, role: Role, peer: Option<PeerId>, pattern: Envelope, buffer: Buffer) -> RequestId {
        let (ledger, peer) = (&mut self.ledger, peer.unwrap_or(NOBODY));
        let slot = ledger.requests.open(role, State::Posted, peer, pattern, buffer);
        let id = ledger.requests.id(slot);
        if let Some(message) = ledger.unexpected.find(&pattern) {
            if role != Role::Probe {
                ledger.unexpected.remove(message);
            }
            ledger.meet(slot, message);
            self.serve_if_needed();
        } else if let Some(failure) = ledger.doom(peer, &pattern) {
            ledger.fail(slot, failure);
        } else if role == Role::Probe {
            ledger.probes.push(slot);
        } else {
            ledger.posted.push(slot, pattern);
        }
        id
    }
}

impl Ledger {
    /// Gives a message to the oldest receive that matches it, or lets it wait. Returns its id.
    pub fn admit(&mut self, message: Message) -> MessageId {
        let slot = self.messages.insert(message);
        let id = self.messages.id(slot);
        self.place_message(slot);
        id
    }

    pub fn place_message(&mut self, message: u32) {
        let matched = self.posted.take(&self.messages[message].envelope);
        self.place_with(message, matched);
    }

    /// Gives a message to the request that it has taken from the posted queue, or with none lets it wait.
    pub fn place_with(&mut self, message: u32, matched: Option<u32>) {
        let Message { envelope, arrival, .. } = self.messages[message];
        if let Some(slot) = matched {
            return self.meet(slot, message);
        }
        if self.troubled && self.is_broken(envelope.context) {
            return self.discard(message);
        }
        self.unexpected.insert(message, envelope, arrival);
        while let Some(at) =
            self.probes.iter().position(|&slot| self.requests[slot].envelope.matches(&envelope))
        {
            let slot = self.probes.swap_remove(at);
            self.meet(slot, message);
        }
    }

    /// Takes a posted receive, claim or probe out of its queue.
    pub fn unpost(&mut self, slot: u32) {
        if self.requests[slot].role == Role::Probe {
            self.probes.retain(|&probe| probe != slot);
        } else {
            self.posted.remove(slot);
        }
    }

    /// Records the match in a receive, and returns how many of the `len` bytes it takes.
    #[inline]
    pub fn accept(&mut self, slot: u32, peer: PeerId, envelope: Envelope, len: usize, arrival: u64) -> usize {
        #[cold]
        fn truncated(len: usize, capacity: usize) -> Option<Box<Failure>> {
            Some(Box::new(Failure::Truncated { len, capacity }))
        }
        let receive = &mut self.requests[slot];
        receive.peer = peer;
        receive.envelope = envelope;
        receive.arrival = arrival;
        receive.len = len.min(receive.buffer.len);
        if len > receive.buffer.len {
            receive.failure = truncated(len, receive.buffer.len);
        }
        receive.len
    }

    /// Joins a request that is in no queue with a message that it matched.
    fn meet(&mut self, slot: u32, message: u32) {
        let request = &mut self.requests[slot];
        if request.role != Role::Receive {
            let id = self.messages.id(message);
            let message = &mut self.messages[message];
            request.envelope = message.envelope;
            request.len = message.len;
            if request.role == Role::Claim {
                message.claimed = true;
                request.message = Some(id);
            }
            return self.complete(slot);
        }
        let Message { peer, envelope, len, arrival, body, charge, .. } = self.messages.remove(message);
        let len = self.accept(slot, peer, envelope, len, arrival);
        match body {
            Body::Bytes { bytes, ack } => {
                // SAFETY: the receive is not done, so its buffer is writable; `accept` bounded `len`.
                unsafe { self.requests[slot].buffer.write(0, &bytes[..len]) };
                self.spares.give(bytes);
                self.acknowledge(peer, ack);
                self.complete(slot);
            }
            Body::Offered(offer) => self.take_offer(slot, offer),
            Body::Local(send) => {
                // SAFETY: neither request is done, and `len` is within both buffers.
                unsafe { self.requests[send].buffer.copy_to(&self.requests[slot].buffer, len) };
                self.complete(send);
                self.complete(slot);
            }
            Body::Held(holder) if self.requests[holder].state == State::Done => self.hand_over(holder, slot),
            Body::Held(holder) => {
                self.requests[holder].fate = Fate::Feeds(slot);
                self.requests[slot].state = State::Dependent;
            }
            Body::Failed(failure) => self.fail(slot, failure),
        }
        self.refund(peer, charge);
    }

    /// Opens a receive into memory of our own, for a message that is yet to be matched.
    pub fn open_holder(&mut self, peer: PeerId, envelope: Envelope, len: usize, arrival: u64) -> u32 {
        let mut bytes = self.spares.take(len);
        let buffer = Buffer::contiguous(bytes.as_mut_ptr(), len);
        let slot = self.requests.open(Role::Receive, State::Dependent, peer, envelope, buffer);
        self.requests[slot].keep = Some(Keep::Spare(bytes));
        self.requests[slot].fate = Fate::Holds;
        self.accept(slot, peer, envelope, len, arrival);
        slot
    }

    /// Passes the bytes of a holder that is done to the receive that matched its message.
    pub fn hand_over(&mut self, holder: u32, heir: u32) {
        let len = self.requests[heir].len.min(self.requests[holder].len);
        let failure = self.requests[holder].failure.take();
        if matches!(failure.as_deref(), None | Some(Failure::Truncated { .. })) {
            // SAFETY: the holder keeps its buffer, and has filled `len` bytes; the heir is not done.
            unsafe { self.requests[holder].buffer.copy_to(&self.requests[heir].buffer, len) };
        }
        if let Some(Keep::Spare(bytes)) = self.requests[holder].keep.take() {
            self.spares.give(bytes);
        }
        self.requests.discard(holder);
        let receive = &mut self.requests[heir];
        receive.len = len;
        receive.failure = failure.or(receive.failure.take());
        self.complete(heir);
    }

    /// Drops a message that is in no queue, and releases its sender as a receive would.
    pub fn discard(&mut self, message: u32) {
        let message = self.messages.remove(message);
        self.acknowledge(message.peer, message.sender());
        self.drop_message(message);
    }

    /// Frees what a message holds, with no word to its peer.
    pub fn drop_message(&mut self, message: Message) {
        match message.body {
            Body::Bytes { bytes, .. } => self.spares.give(bytes),
            Body::Offered(_) => {
                self.remote(message.peer).offers -= 1;
                self.attend(message.peer);
            }
            Body::Local(send) => self.complete(send),
            Body::Held(holder) if self.requests[holder].state == State::Done => {
                drop(self.requests.discard(holder))
            }
            Body::Held(holder) => self.requests[holder].fate = Fate::Detached,
            Body::Failed(_) => {}
        }
        self.refund(message.peer, message.charge);
    }

    #[inline]
    pub fn acknowledge(&mut self, peer: PeerId, send: Option<RequestId>) {
        if let Some(send) = send {
            self.reply(peer, frame::about(Kind::Finish, send, 0), None);
        }
    }

    /// Gives back what a message took up.
    #[inline]
    pub fn refund(&mut self, peer: PeerId, charge: Charge) {
        match charge {
            Charge::Nothing => {}
            Charge::Share(cost) => {
                if let Some(remote) = self.remotes.get_mut(peer)
                    && remote.account.release(cost)
                {
                    if !std::mem::replace(&mut remote.credit_due, true) {
                        self.budget.widen(&mut remote.account, cost);
                    }
                    self.attend(peer);
                }
            }
            Charge::Reserve(bytes) => {
                self.budget.unreserve(bytes);
                self.fetch_starved();
            }
        }
    }
}
