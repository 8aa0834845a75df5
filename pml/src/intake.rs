//! The sink: what modules report comes in here. Nothing is sent from here; replies are queued.

use rankwire_ptl::{Error, Header, PeerId, Placement, Sink, Token};

use crate::credit::{self, Charge};
use crate::frame::{self, Breach, Frame, Kind};
use crate::ledger::Ledger;
use crate::message::{Body, Message, Offer};
use crate::request::State;
use crate::{Envelope, RequestId, Role};

pub(crate) struct Intake<'a> {
    pub ledger: &'a mut Ledger,
    pub module: usize,
    /// The module's component and resource, for causes.
    pub label: &'a str,
}

impl Intake<'_> {
    /// Counts a frame, and settles its credit. Returns whether the frame is to be believed.
    #[inline]
    fn book(&mut self, peer: PeerId, cost: u32, credit: u32) -> bool {
        let Some(remote) = self.ledger.remotes.get_mut(peer).filter(|remote| remote.ended.is_none()) else {
            return false;
        };
        remote.frames_handled += 1;
        remote.used |= 1 << self.module;
        remote.account.received(cost, credit).map_err(|breach| self.breach(peer, breach)).is_ok()
    }

    #[cold]
    fn breach(&mut self, peer: PeerId, breach: Breach) {
        self.ledger.lose(peer, Error::during("it broke the protocol", breach));
    }

    /// Takes in a whole message. Returns whether the turn's caller still waits.
    #[inline]
    fn whole(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        credit: u32,
        ack: Option<RequestId>,
        bytes: &[u8],
    ) -> bool {
        let cost = credit::cost(bytes.len());
        if !self.book(peer, cost, credit) {
            return true;
        }
        let ledger = &mut *self.ledger;
        ledger.arrivals += 1;
        match ledger.posted.take(&envelope) {
            Some(slot) if ledger.requests[slot].role == Role::Receive => {
                let len = ledger.accept(slot, peer, envelope, bytes.len(), ledger.arrivals);
                // SAFETY: the receive is not done, so its buffer is writable; `accept` bounded `len`.
                unsafe { ledger.requests[slot].buffer.write(0, &bytes[..len]) };
                ledger.acknowledge(peer, ack);
                ledger.complete(slot);
                ledger.refund(peer, Charge::Share(cost));
                slot != ledger.awaited
            }
            claim => {
                self.keep(peer, envelope, ack, bytes, claim);
                true
            }
        }
    }

    /// Copies a message that matched no receive, or only a claim.
    #[inline(never)]
    fn keep(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        ack: Option<RequestId>,
        bytes: &[u8],
        claim: Option<u32>,
    ) {
        let ledger = &mut *self.ledger;
        let message = Message::eager(peer, envelope, ledger.arrivals, ledger.spares.copy_of(bytes), ack);
        let message = ledger.messages.insert(message);
        ledger.place_with(message, claim);
    }

    /// Takes in any frame. Returns whether the turn's caller still waits.
    #[inline(never)]
    fn take_in(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        if let Some((envelope, credit)) = frame::eager(header) {
            return self.whole(peer, envelope, credit, None, payload);
        }
        if let Err(breach) = self.other(peer, header, payload) {
            self.breach(peer, breach);
        }
        !self.ledger.requests.is_done(self.ledger.awaited)
    }

    fn other(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Result<(), Breach> {
        let frame = Frame::parse(header, payload)?;
        let credit = match frame {
            Frame::Whole { envelope, credit, ack, bytes } => {
                self.whole(peer, envelope, credit, ack, bytes);
                return Ok(());
            }
            Frame::Ready { credit, .. } | Frame::Credit(credit) => credit,
            _ => 0,
        };
        if !self.book(peer, 0, credit) {
            return Ok(());
        }
        let ledger = &mut *self.ledger;
        match frame {
            Frame::Whole { .. } | Frame::Credit(_) => {}
            Frame::Ready { envelope, send, len, starved, key, .. } => {
                let offer = Offer { send, module: self.module, key: ledger.spares.copy_of(key) };
                ledger.on_ready(peer, envelope, len, offer, starved);
            }
            Frame::Clear { send, receive, len } => ledger.on_clear(peer, send, receive, len)?,
            Frame::Data { receive, offset, bytes } => ledger.on_data(peer, receive, offset, bytes)?,
            Frame::Finish(send) => ledger.on_finish(peer, send, false)?,
            Frame::Cancelled(send) => ledger.on_finish(peer, send, true)?,
            Frame::Cancel(send) => ledger.on_cancel(peer, send),
            Frame::Goodbye => ledger.on_goodbye(peer),
            Frame::Farewell => ledger.on_farewell(peer)?,
            Frame::Fence(send) => ledger.reply(peer, frame::about(Kind::Passed, send, 0), None),
            Frame::Passed(send) => ledger.on_passed(peer, send)?,
        }
        Ok(())
    }

    /// Matches an eager message ahead of its payload, if a receive can take all of it in place.
    fn place_whole(&mut self, peer: PeerId, envelope: Envelope, credit: u32, len: usize) -> Option<u32> {
        let slot = self.ledger.posted.find(&envelope)?;
        let receive = &self.ledger.requests[slot];
        let fits =
            receive.role == Role::Receive && receive.buffer.layout.is_none() && len <= receive.buffer.len;
        if !fits || !self.book(peer, credit::cost(len), credit) {
            return None;
        }
        let ledger = &mut *self.ledger;
        ledger.posted.remove(slot);
        ledger.arrivals += 1;
        ledger.accept(slot, peer, envelope, len, ledger.arrivals);
        ledger.requests[slot].state = State::Streaming;
        ledger.remote(peer).receiving += 1;
        ledger.refund(peer, Charge::Share(credit::cost(len)));
        Some(slot)
    }

    /// Lets an eager message that nothing waits for wait itself, while its payload comes into a holder.
    fn hold_whole(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<u32> {
        let ((envelope, credit), cost) = (frame::eager(header)?, credit::cost(len));
        if len == 0 || self.ledger.posted.find(&envelope).is_some() || !self.book(peer, cost, credit) {
            return None;
        }
        let ledger = &mut *self.ledger;
        ledger.arrivals += 1;
        let (arrival, charge) = (ledger.arrivals, Charge::Share(cost));
        let slot = ledger.open_holder(peer, envelope, len, arrival);
        ledger.requests[slot].state = State::Streaming;
        ledger.remote(peer).receiving += 1;
        ledger.admit(Message {
            peer,
            envelope,
            len,
            arrival,
            body: Body::Held(slot),
            charge,
            claimed: false,
        });
        Some(slot)
    }

    /// Lends the module `len` bytes of a receive's contiguous buffer.
    fn lend(&mut self, slot: u32, offset: usize, len: usize) -> Placement {
        let receive = &mut self.ledger.requests[slot];
        receive.moved += len;
        receive.loans += 1;
        Placement { destination: receive.buffer.ptr.wrapping_add(offset), token: Token(slot.into()) }
    }
}

// SAFETY: a placement lies within the contiguous buffer of a receive, which is not done, and so not
// given back, while it counts a loan.
unsafe impl Sink for Intake<'_> {
    fn frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        match self.ledger.deliver_express(peer, self.module, header, payload) {
            Some(slot) => slot != self.ledger.awaited,
            None => self.take_in(peer, header, payload),
        }
    }

    fn frames(&mut self, peer: PeerId, frames: &[(Header, &[u8])]) -> bool {
        let taken = self.ledger.deliver_run(peer, self.module, frames);
        frames[taken..].iter().for_each(|(header, payload)| _ = self.frame(peer, header, payload));
        !self.ledger.requests.is_done(self.ledger.awaited)
    }

    fn place(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        if len == 0 {
            return None;
        }
        let (slot, offset) = match Frame::parse(header, &[]).ok()? {
            Frame::Whole { envelope, credit, .. } => (self.place_whole(peer, envelope, credit, len)?, 0),
            Frame::Data { receive, offset, .. } => {
                let slot = self.ledger.check_fragment(peer, receive, offset, len).ok()?;
                let contiguous = self.ledger.requests[slot].buffer.layout.is_none();
                (contiguous && self.book(peer, 0, 0)).then_some((slot, offset))?
            }
            _ => return None,
        };
        Some(self.lend(slot, offset, len))
    }

    fn shelter(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        match self.hold_whole(peer, header, len) {
            Some(holder) => Some(self.lend(holder, 0, len)),
            None => self.place(peer, header, len),
        }
    }

    fn overflows_caches(&self, token: Token) -> bool {
        self.ledger.requests[token.0 as u32].overflows_caches()
    }

    fn landed(&mut self, token: Token, whole: bool) {
        self.ledger.on_landed(token.0 as u32, whole);
    }

    fn returned(&mut self, token: Token, result: Result<(), Error>) {
        self.ledger.on_returned(token.0 as u32, result.map_err(|cause| Error::during(self.label, cause)));
    }

    fn up(&mut self, peer: PeerId) {
        self.ledger.used_modules |= 1 << self.module;
        self.ledger.on_up(peer, self.module);
    }

    fn failed(&mut self, peer: PeerId, cause: Error) {
        self.ledger.on_failed(peer, self.module, Error::during(self.label, cause));
    }
}
