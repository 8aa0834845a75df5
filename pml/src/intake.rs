//! The sink: what modules report comes in here. Nothing is sent from here; replies are queued.

use rankwire_ptl::{Error, Header, PeerId, Placement, Sink, Token};

use crate::credit::{self, Charge};
use crate::frame::{self, Breach, Frame, Heading, Kind, Rts};
use crate::handle::RequestId;
use crate::ledger::Ledger;
use crate::message::{Body, Message, Offer};
use crate::request::{Role, State};

pub(crate) struct Intake<'a> {
    pub ledger: &'a mut Ledger,
    pub module: usize,
}

impl Intake<'_> {
    /// Counts a frame, and settles its credit. Returns whether the frame is to be believed.
    #[inline(always)]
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

    /// Delivers a whole message, whatever its transport. Returns whether the turn's caller still waits.
    #[inline(always)]
    fn deliver(&mut self, peer: PeerId, heading: Heading, ack: Option<RequestId>, bytes: &[u8]) -> bool {
        let (Heading { envelope, code, credit }, cost) = (heading, credit::eager_cost(bytes.len()));
        if !self.book(peer, cost, credit) {
            return true;
        }
        let ledger = &mut *self.ledger;
        ledger.arrivals += 1;
        let slot = match ledger.posted.take(&envelope) {
            Some(slot) if ledger.requests[slot].role == Role::Receive => slot,
            claim => {
                ledger.keep(peer, Heading { envelope, code, credit: 0 }, ack, bytes, claim);
                return true;
            }
        };
        let receive = &mut ledger.requests[slot];
        let len = receive.accept(peer, envelope, code, bytes.len(), ledger.arrivals);
        // SAFETY: the receive is not done, so its buffer is writable; `accept` bounded `len`.
        unsafe { receive.buffer.write(0, &bytes[..len]) };
        let is_followed = receive.end();
        ledger.note_end(slot, is_followed);
        ledger.acknowledge(peer, ack);
        ledger.refund(peer, Charge::Share(cost));
        slot != ledger.awaited
    }

    /// Takes in a frame that is not eager. Returns whether the turn's caller still waits.
    #[inline(never)]
    fn take_in(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        if let Err(breach) = Frame::parse(header, payload).and_then(|frame| self.handle(peer, frame)) {
            self.breach(peer, breach);
        }
        !self.ledger.requests.is_done(self.ledger.awaited)
    }

    fn handle(&mut self, peer: PeerId, frame: Frame) -> Result<(), Breach> {
        let credit = match frame {
            Frame::Whole { heading, ack, bytes } => {
                self.deliver(peer, heading, ack, bytes);
                return Ok(());
            }
            Frame::Grant(credit) => {
                self.ledger.on_grant(peer, credit);
                return Ok(());
            }
            Frame::Rts(Heading { credit, .. }, _) | Frame::Credit(credit) => credit,
            _ => 0,
        };
        if !self.book(peer, 0, credit) {
            return Ok(());
        }
        let (ledger, module) = (&mut *self.ledger, self.module);
        let mut offer = |rts: &Rts| Offer { send: rts.send, module, key: ledger.spares.copy_of(rts.key) };
        match frame {
            Frame::Whole { .. } | Frame::Grant(_) | Frame::Credit(_) => {}
            Frame::Rts(heading, rts) => {
                let offer = offer(&rts);
                ledger.on_rts(peer, heading, &rts, offer);
            }
            Frame::ActiveWhole { handler, header, bytes } => {
                ledger.on_active((peer, module), handler, header, bytes)?
            }
            Frame::ActiveRts { handler, header, rts } => {
                let offer = offer(&rts);
                // Our goodbye fails the send, so the sender's memory may be gone.
                if !ledger.remote(peer).parting.closing {
                    let slot = ledger.open_active(peer, handler, header, rts.len, false)?;
                    ledger.count_offer(peer, &rts);
                    ledger.take_offer(slot, offer);
                }
            }
            Frame::Cts { send, receive, len } => ledger.on_cts(peer, send, receive, len)?,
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

    /// Finds memory for the payload of a frame that is still coming. With `shelters`, a message that nothing
    /// waits for gets memory of our own.
    fn find_place(&mut self, peer: PeerId, header: &Header, len: usize, shelters: bool) -> Option<Placement> {
        let (slot, offset) = match Frame::parse(header, &[]).ok().filter(|_| len != 0)? {
            Frame::Whole { heading, .. } => (self.match_early(peer, heading, len, shelters)?, 0),
            Frame::Data { receive, offset, .. } => {
                let slot = self.ledger.check_fragment(peer, receive, offset, len).ok()?;
                let contiguous = self.ledger.requests[slot].buffer.layout.is_none();
                (contiguous && self.book(peer, 0, 0)).then_some((slot, offset))?
            }
            Frame::ActiveWhole { handler, header, .. } => {
                self.ledger.remotes.get(peer).filter(|remote| remote.ended.is_none())?;
                let slot = self.ledger.open_active(peer, handler, header, len, true).ok()?;
                self.book(peer, 0, 0);
                self.ledger.remote(peer).receiving += 1;
                self.ledger.requests[slot].state = State::Streaming;
                (slot, 0)
            }
            _ => return None,
        };
        let receive = &mut self.ledger.requests[slot];
        receive.moved.add(offset, len);
        receive.loans += 1;
        Some(Placement { destination: receive.buffer.ptr.wrapping_add(offset), token: Token(slot.into()) })
    }

    /// Matches an eager message ahead of its payload, if all of that can be written in place.
    fn match_early(&mut self, peer: PeerId, heading: Heading, len: usize, shelters: bool) -> Option<u32> {
        let (Heading { envelope, code, credit }, cost) = (heading, credit::cost(len));
        let posted = self.ledger.posted.find(&envelope);
        let fits = posted.map_or(shelters, |slot| {
            let receive = &self.ledger.requests[slot];
            receive.role == Role::Receive && receive.buffer.layout.is_none() && len <= receive.buffer.len
        });
        if !fits || !self.book(peer, cost, credit) {
            return None;
        }
        let ledger = &mut *self.ledger;
        ledger.arrivals += 1;
        ledger.remote(peer).receiving += 1;
        let slot = posted.unwrap_or_else(|| ledger.open_holder(peer, envelope, len));
        ledger.requests[slot].state = State::Streaming;
        if posted.is_some() {
            ledger.posted.remove(slot);
            ledger.requests[slot].accept(peer, envelope, code, len, ledger.arrivals);
            ledger.refund(peer, Charge::Share(cost));
        } else {
            let message = Message::new(peer, envelope, code, len, ledger.arrivals, Body::Held(slot));
            ledger.admit(Message { charge: Charge::Share(cost), ..message });
        }
        Some(slot)
    }
}

// SAFETY: a placement lies within the contiguous buffer of a receive, which is not done, and so not
// given back, while it counts a loan.
unsafe impl Sink for Intake<'_> {
    fn frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        if frame::is_eager(header) {
            self.deliver(peer, frame::heading_of(header), None, payload)
        } else {
            self.take_in(peer, header, payload)
        }
    }

    fn place(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        self.find_place(peer, header, len, false)
    }

    fn shelter(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        self.find_place(peer, header, len, true)
    }

    fn landed(&mut self, token: Token, whole: bool) {
        self.ledger.on_landed(token.0 as u32, whole);
    }

    fn returned(&mut self, token: Token, result: Result<(), Error>) {
        let result = result.map_err(|cause| Error::during(&self.ledger.labels[self.module], cause));
        self.ledger.on_returned(token.0 as u32, result);
    }

    fn up(&mut self, peer: PeerId) {
        self.ledger.on_up(peer, self.module);
    }

    fn healed(&mut self, peer: PeerId) {
        self.ledger.on_healed(peer);
    }

    fn failed(&mut self, peer: PeerId, cause: Error) {
        let cause = Error::during(&self.ledger.labels[self.module], cause);
        self.ledger.on_failed(peer, self.module, cause);
    }
}
