//! Messages whose bytes move after their envelope.
//!
//! The sender *offers* a message in an RTS (request to send), with a key to its memory where the transport
//! has keys. The receiver either reads the bytes and sends a finish, or sends a CTS (clear to send) and gets
//! them as fragments, striped over all links. A read that fails falls back to fragments.

use rankwire_ptl::{Access, Error, PeerId, Region, RemoteKey, Token, Transfer};

use crate::failure::Failure;
use crate::frame::{self, Breach, Heading, Kind, Rts};
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::ledger::{Errand, Ledger};
use crate::message::{Body, Message, Offer};
use crate::request::{Pages, Request, Role, State};

impl Ledger {
    pub fn on_rts(&mut self, peer: PeerId, heading: Heading, rts: &Rts, offer: Offer) {
        self.count_offer(peer, rts);
        self.arrivals += 1;
        let Heading { envelope, code, .. } = heading;
        let id = self.admit(Message::new(peer, envelope, code, rts.len, self.arrivals, Body::Offered(offer)));
        if rts.starved && self.messages.get(id).is_some() {
            if self.starved.len() > 2 * self.messages.by_sender.len() {
                self.starved.retain(|&id| self.messages.get(id).is_some());
            }
            self.starved.push_back(id);
            self.fetch_starved();
        }
    }

    /// Counts an offer, and raises the share of a sender that made it for want of credit.
    pub fn count_offer(&mut self, peer: PeerId, rts: &Rts) {
        let Some(remote) = self.remotes.get_mut(peer) else { return };
        remote.offers += 1;
        if rts.starved {
            self.budget.raise(&mut remote.account, rts.len);
            remote.credit_due = true;
            self.attend(peer);
        }
    }

    /// Fetches starved senders' messages unmatched, which completes their sends, while the reserve lasts.
    pub fn fetch_starved(&mut self) {
        while let Some(&id) = self.starved.front() {
            if let Some(message) = self.messages.get(id)
                && matches!(message.body, Body::Offered(_))
                && self.remotes.get(message.peer).is_some_and(|remote| !remote.parting.closing)
            {
                let Message { peer, envelope, len, .. } = *message;
                let Some(charge) = self.budget.reserve(len) else { return };
                let slot = self.open_holder(peer, envelope, len);
                self.messages[id.slot()].charge = charge;
                if let Body::Offered(offer) = self.messages.replace_body(id.slot(), Body::Held(slot)) {
                    self.take_offer(slot, offer);
                }
            }
            self.starved.pop_front();
        }
    }

    /// Starts to move the bytes of an offer that a receive has accepted.
    pub fn take_offer(&mut self, slot: u32, offer: Offer) {
        let id = self.requests.id(slot);
        let remote = self.remote(self.requests[slot].peer);
        remote.offers -= 1;
        remote.receiving += 1;
        let receive = &mut self.requests[slot];
        receive.partner = offer.send;
        if receive.len == 0 {
            self.finish(slot);
        } else if offer.key.is_empty() || receive.buffer.layout.is_some() {
            self.spares.give(offer.key);
            self.send_cts(slot);
        } else {
            receive.state = State::Reading;
            self.errands.push_back(Errand::Read(id, offer));
        }
    }

    fn send_cts(&mut self, slot: u32) {
        self.release_registration(slot);
        let id = self.requests.id(slot);
        let receive = &mut self.requests[slot];
        receive.state = State::Streaming;
        let (peer, header) = (receive.peer, frame::about(Kind::Cts, receive.partner, receive.len));
        self.reply(peer, header, Some(id));
    }

    fn finish(&mut self, slot: u32) {
        self.acknowledge(self.requests[slot].peer, Some(self.requests[slot].partner));
        self.complete_transfer(slot);
    }

    pub fn release_registration(&mut self, slot: u32) {
        let request = &mut self.requests[slot];
        match request.registration.take() {
            Some((module, region)) if request.is_send() => {
                self.errands.push_back(Errand::Deregister(module, Region(region)));
            }
            Some((module, key)) => self.errands.push_back(Errand::Release(module, RemoteKey(key))),
            None => {}
        }
    }

    /// The slot of a send whose envelope went to `peer`.
    fn announced(&self, peer: PeerId, send: RequestId) -> Result<u32, Breach> {
        let request =
            self.requests.get(send).filter(|send| send.peer == peer && send.state == State::Announced);
        request.map(|_| send.slot()).ok_or("it answered a send that is not waiting")
    }

    pub fn on_cts(
        &mut self,
        peer: PeerId,
        send: RequestId,
        receive: RequestId,
        len: usize,
    ) -> Result<(), Breach> {
        let slot = self.announced(peer, send)?;
        let send = &mut self.requests[slot];
        if len == 0 || len > send.len {
            return Err("it asked for bytes that a message does not have");
        }
        send.state = State::Streaming;
        send.cancelled = false;
        send.partner = receive;
        send.len = len;
        send.pages = Pages::Private;
        self.release_registration(slot);
        self.remote(peer).streams.push_back(slot);
        self.attend(peer);
        Ok(())
    }

    pub fn on_finish(&mut self, peer: PeerId, send: RequestId, cancelled: bool) -> Result<(), Breach> {
        let slot = self.announced(peer, send)?;
        self.requests[slot].cancelled &= cancelled;
        self.complete_transfer(slot);
        Ok(())
    }

    /// The slot of the receive that a fragment is for, if the fragment fits it.
    pub fn check_fragment(
        &self,
        peer: PeerId,
        id: RequestId,
        offset: usize,
        len: usize,
    ) -> Result<u32, Breach> {
        let expects = |receive: &&Request| {
            receive.peer == peer && receive.state == State::Streaming && !receive.is_send()
        };
        let receive = self.requests.get(id).filter(expects).ok_or("it sent data that was not asked for")?;
        if offset > receive.len || len > receive.len - offset {
            return Err("it sent data past the end of a message");
        }
        (!receive.moved.overlaps(offset, len)).then_some(id.slot()).ok_or("it sent a part of a message twice")
    }

    pub fn on_data(
        &mut self,
        peer: PeerId,
        id: RequestId,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Breach> {
        let slot = self.check_fragment(peer, id, offset, bytes.len())?;
        let receive = &mut self.requests[slot];
        // SAFETY: the receive is not done, so its buffer is writable, and the range was checked.
        unsafe { receive.buffer.write(offset, bytes) };
        receive.moved.add(offset, bytes.len());
        self.settle(slot);
        Ok(())
    }

    pub fn on_landed(&mut self, slot: u32, whole: bool) {
        let receive = &mut self.requests[slot];
        receive.loans -= 1;
        if !whole {
            // It stays short of its length until the link's failure is reported, with the cause.
            receive.moved = Default::default();
        }
        self.settle(slot);
    }

    pub fn on_returned(&mut self, slot: u32, result: Result<(), Error>) {
        let request = &self.requests[slot];
        match (request.state, result) {
            (State::Reading, result) if request.role == Role::Active => {
                let (peer, request) = (request.peer, &mut self.requests[slot]);
                request.loans -= 1;
                request.failure = result.err().map(|cause| Box::new(Failure::Lost { peer, cause }));
                self.complete_transfer(slot);
            }
            (State::Reading, result) => {
                self.requests[slot].loans -= 1;
                if result.is_ok() { self.finish(slot) } else { self.send_cts(slot) }
            }
            (_, result) => {
                if let Err(cause) = result {
                    self.lose(request.peer, cause);
                }
                self.requests[slot].loans -= 1;
                self.settle(slot);
            }
        }
    }

    /// Ends a transfer that has no bytes to come and no memory on loan.
    pub fn settle(&mut self, slot: u32) {
        let request = &self.requests[slot];
        if request.loans == 0 && (request.state == State::Failing || request.moved.prefix == request.len) {
            self.complete_transfer(slot);
        }
    }
}

impl Pml {
    /// Appends a key to the send's buffer, if the module's domain would serve it.
    pub(crate) fn append_key(&mut self, slot: u32, module: usize, out: &mut Vec<u8>) {
        let Some(domain) = self.modules[module].domain() else { return };
        let send = &mut self.ledger.requests[slot];
        if send.registration.is_none() && send.buffer.layout.is_none() && domain.serves(send.peer, send.len) {
            // SAFETY: the buffer is readable until the send is done, and the call that ends the send
            // deregisters it before it returns.
            let region = unsafe { domain.register(send.buffer.ptr, send.len, Access::Read) };
            send.registration = region.ok().map(|region| (module, region.0));
        }
        if let Some((_, region)) = send.registration.filter(|&(owner, _)| owner == module) {
            domain.pack_key(Region(region), send.peer, out);
        }
    }

    pub(crate) fn run_errand(&mut self, errand: Errand) {
        match errand {
            Errand::Read(id, offer) => self.read(id, offer),
            Errand::Deregister(module, region) => {
                _ = self.modules[module].domain().map(|it| it.deregister(region))
            }
            Errand::Release(module, key) => _ = self.modules[module].domain().map(|it| it.release_key(key)),
            Errand::ActiveToSelf(slot) => self.send_active_to_self(slot),
            Errand::Ended(handler, token, failure) => self.tell_ended(handler, token, failure),
            Errand::Gone(peer, failure) => self.tell_gone(peer, &failure),
        }
    }

    /// Starts to read an offer from its sender's memory, unless the receive has failed meanwhile.
    fn read(&mut self, id: RequestId, offer: Offer) {
        let (ledger, slot) = (&mut self.ledger, id.slot());
        if ledger.requests.get(id).is_none_or(|receive| receive.state != State::Reading) {
            return;
        }
        let receive = &mut ledger.requests[slot];
        let transfer = self.modules[offer.module].domain().and_then(|domain| {
            let key = domain.unpack_key(receive.peer, &offer.key).ok()?;
            receive.registration = Some((offer.module, key.0));
            // SAFETY: the buffer is contiguous and holds `len` bytes. The receive is not done while it counts the loan.
            unsafe { domain.read(key, 0, receive.buffer.ptr, receive.len, Token(slot.into())) }.ok()
        });
        match transfer {
            Some(Transfer::Done) => ledger.finish(slot),
            Some(Transfer::Started) => {
                receive.loans += 1;
                self.pending = true;
            }
            None => ledger.send_cts(slot),
        }
        ledger.spares.give(offer.key);
    }
}
