//! Receives and probes, and how they meet messages.

use rankwire_datatype::TypeCode;
use rankwire_ptl::PeerId;

use crate::buffer::Buffer;
use crate::credit::{self, Charge};
use crate::envelope::{Envelope, Found};
use crate::failure::Failure;
use crate::frame::{self, Heading, Kind};
use crate::handle::{MessageId, RequestId};
use crate::layer::Pml;
use crate::ledger::Ledger;
use crate::message::{Body, Message};
use crate::remote::Remote;
use crate::request::{Fate, Keep, NOBODY, Role, State};

#[cold]
fn declined() -> Option<RequestId> {
    None
}

impl Pml {
    /// Starts a receive. `peer` is the only one that can match `pattern`, if there is such a one.
    ///
    /// # Safety
    /// The buffer stays writable, and nothing else touches it, until the request is done.
    #[inline(always)]
    pub unsafe fn receive(&mut self, peer: Option<PeerId>, pattern: Envelope, buffer: Buffer) -> RequestId {
        // SAFETY: the caller's promise.
        match unsafe { self.try_receive(peer, pattern, &buffer) } {
            Some(id) => id,
            None => self.post(Role::Receive, peer, pattern, buffer),
        }
    }

    /// [`Pml::receive`], for a contiguous buffer, where that has only to join the queue. Otherwise it declines.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn try_receive(
        &mut self,
        peer: Option<PeerId>,
        pattern: Envelope,
        buffer: &Buffer,
    ) -> Option<RequestId> {
        let (ledger, peer) = (&mut self.ledger, peer.unwrap_or(NOBODY));
        let only_waits = ledger.unexpected.len == 0 && ledger.is_sound(peer);
        if buffer.layout.is_some() || !only_waits || !ledger.posted.has_room() || !ledger.requests.has_room()
        {
            return declined();
        }
        let buffer = Buffer { layout: None, ..*buffer };
        let id = ledger.requests.open(Role::Receive, State::Posted, peer, pattern, buffer);
        ledger.posted.push(id.slot(), pattern);
        Some(id)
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
        let id = ledger.requests.open(Role::Receive, State::Dependent, NOBODY, envelope, buffer);
        ledger.meet(id.slot(), message.slot());
        self.serve_if_needed();
        Some(id)
    }

    #[inline(never)]
    fn post(&mut self, role: Role, peer: Option<PeerId>, pattern: Envelope, buffer: Buffer) -> RequestId {
        let (ledger, peer) = (&mut self.ledger, peer.unwrap_or(NOBODY));
        let id = ledger.requests.open(role, State::Posted, peer, pattern, buffer);
        let slot = id.slot();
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

    /// Copies a whole message that matched no receive, or only a claim.
    #[inline(never)]
    pub fn keep(
        &mut self,
        peer: PeerId,
        heading: Heading,
        ack: Option<RequestId>,
        bytes: &[u8],
        claim: Option<u32>,
    ) {
        let (len, body) = (bytes.len(), Body::Bytes { bytes: self.spares.copy_of(bytes), ack });
        let message = Message::new(peer, heading.envelope, heading.code, len, self.arrivals, body);
        let message = self.messages.insert(Message { charge: Charge::Share(credit::cost(len)), ..message });
        self.place_with(message, claim);
    }

    pub fn place_message(&mut self, message: u32) {
        let matched = self.posted.take(&self.messages[message].envelope);
        self.place_with(message, matched);
    }

    /// Gives a message to the request that it has taken from the posted queue, or with none lets it wait.
    fn place_with(&mut self, message: u32, matched: Option<u32>) {
        let Message { envelope, arrival, .. } = self.messages[message];
        if let Some(slot) = matched {
            return self.meet(slot, message);
        }
        if self.breakage(envelope.context).is_some() {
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

    /// Ends a receive that has accepted a message, with its bytes.
    pub fn fill(&mut self, slot: u32, bytes: &[u8]) {
        let receive = &self.requests[slot];
        // SAFETY: the receive is not done, so its buffer is writable; `accept` bounded its length.
        unsafe { receive.buffer.write(0, &bytes[..receive.len]) };
        self.complete(slot);
    }

    /// Ends a send to ourselves, and the receive that has accepted it.
    pub fn copy_between(&mut self, send: u32, slot: u32) {
        let receive = &self.requests[slot];
        // SAFETY: neither request is done, and `accept` bounded the length by both buffers.
        unsafe { self.requests[send].buffer.copy_to(&receive.buffer, receive.len) };
        self.complete(send);
        self.complete(slot);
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
        let Message { peer, envelope, code, len, arrival, body, charge, .. } = self.messages.remove(message);
        self.requests[slot].accept(peer, envelope, code, len, arrival);
        match body {
            Body::Bytes { bytes, ack } => {
                self.fill(slot, &bytes);
                self.spares.give(bytes);
                self.acknowledge(peer, ack);
            }
            Body::Offered(offer) => self.take_offer(slot, offer),
            Body::Local(send) => self.copy_between(send, slot),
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
    pub fn open_holder(&mut self, peer: PeerId, envelope: Envelope, len: usize) -> u32 {
        let mut bytes = self.spares.take(len);
        let buffer = Buffer::contiguous(bytes.as_mut_ptr(), len);
        let slot = self.requests.open(Role::Receive, State::Dependent, peer, envelope, buffer).slot();
        self.requests[slot].keep = Some(Keep::Spare(bytes));
        self.requests[slot].fate = Fate::Holds;
        self.requests[slot].accept(peer, envelope, TypeCode::ANY, len, 0);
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
        let own = receive.failure.take();
        receive.failure = match failure.as_deref() {
            Some(Failure::Truncated { .. }) => own.or(failure),
            _ => failure.or(own),
        };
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
    #[inline(always)]
    pub fn refund(&mut self, peer: PeerId, charge: Charge) {
        match charge {
            Charge::Nothing => {}
            Charge::Share(cost) => {
                let is_due = |remote: &mut Remote| remote.account.release(cost) && !remote.credit_due;
                if self.remotes.get_mut(peer).is_some_and(is_due) {
                    self.owe_credit(peer, cost);
                }
            }
            Charge::Reserve(bytes) => {
                self.budget.unreserve(bytes);
                self.fetch_starved();
            }
        }
    }

    /// Has what we owe for messages of this cost go back in a frame of its own.
    #[cold]
    fn owe_credit(&mut self, peer: PeerId, cost: u32) {
        if let Some(remote) = self.remotes.get_mut(peer) {
            remote.credit_due = true;
            self.budget.widen(&mut remote.account, cost);
            self.attend(peer);
        }
    }
}
