//! The common case, with nothing else in the way: a short contiguous message, on a link that is up,
//! for the oldest receive.
//!
//! Each function here does what its general counterpart would, or declines and changes nothing. None
//! makes news or leaves anything on the agenda.

use rankwire_ptl::{Header, PeerId, Sent};

use crate::frame::{self, Kind};
use crate::ledger::Ledger;
use crate::request::{Fate, NOBODY, State};
use crate::{Buffer, Envelope, Found, Mode, Pml, RequestId, Role, buffer, credit};

/// A peer's first non-blocking sends since a flush leave at once. Later ones may be batched.
const UNBATCHED: u64 = 2;

impl Pml {
    /// [`Pml::send`], if the send completes at once.
    #[inline(always)]
    pub fn send_express(&mut self, peer: PeerId, envelope: Envelope, bytes: &[u8], mode: Mode) -> bool {
        let Some(remote) = self.ledger.remotes.get_mut(peer) else { return false };
        if bytes.len() >= remote.direct || mode == Mode::Synchronous || !remote.backlog.is_empty() {
            return false;
        }
        let cost = credit::cost(bytes.len());
        let Some(module) = remote.primary.and_then(|module| self.modules.get_mut(module)) else {
            return false;
        };
        if cost > remote.account.available {
            return false;
        }
        let hold = mode == Mode::Batched && {
            let earlier = if remote.burst.0 == self.epoch { remote.burst.1 } else { 0 };
            remote.burst = (self.epoch, earlier + 1);
            earlier >= UNBATCHED
        };
        match module.send(peer, &frame::addressed(Kind::Eager, remote.account.owed, &envelope), bytes, hold) {
            Sent::Gone => {}
            Sent::Queued => (self.held, self.pending) = (self.held | hold, true),
            Sent::Busy => return false,
        }
        remote.account.sent(cost);
        remote.frames_sent += 1;
        true
    }

    /// [`Pml::receive`] into contiguous memory, if no message waits.
    ///
    /// # Safety
    /// As for [`Pml::receive`].
    #[inline(always)]
    pub unsafe fn receive_express(
        &mut self,
        peer: Option<PeerId>,
        pattern: Envelope,
        into: *mut u8,
        len: usize,
    ) -> Option<RequestId> {
        let ledger = &mut self.ledger;
        if ledger.unexpected.len != 0 || ledger.troubled {
            return None;
        }
        let buffer = Buffer::contiguous(into, len);
        let id =
            ledger.requests.reopen(Role::Receive, State::Posted, peer.unwrap_or(NOBODY), pattern, buffer)?;
        ledger.posted.push(id.slot(), pattern);
        Some(id)
    }

    /// [`Pml::take`], for a receive that got its message by this path.
    #[inline(always)]
    pub fn take_express(&mut self, id: RequestId) -> Option<Found> {
        self.ledger.requests.take_express(id)
    }
}

impl Ledger {
    /// Takes in an eager frame from `module`. Returns the slot of the receive that it completed.
    #[inline(always)]
    pub fn deliver_express(
        &mut self,
        peer: PeerId,
        module: usize,
        header: &Header,
        bytes: &[u8],
    ) -> Option<u32> {
        let (envelope, credit) = frame::eager(header)?;
        let slot = self.posted.first(&envelope)?;
        let remote = self.remotes.get_mut(peer)?;
        let receive = &mut self.requests[slot];
        let is_plain =
            receive.role == Role::Receive && receive.buffer.layout.is_none() && receive.waker.is_none();
        if !is_plain
            || receive.fate != Fate::Wanted
            || bytes.len() > receive.buffer.len
            || remote.primary != Some(module)
            || !remote.account.pass_through(credit::cost(bytes.len()), credit, remote.credit_due)
        {
            return None;
        }
        remote.frames_handled += 1;
        self.arrivals += 1;
        (receive.peer, receive.envelope, receive.arrival) = (peer, envelope, self.arrivals);
        (receive.len, receive.state, receive.express) = (bytes.len(), State::Done, true);
        let into = receive.buffer.ptr;
        self.requests.incomplete -= 1;
        self.posted.remove_first();
        // SAFETY: the receive's buffer is contiguous, long enough, and ours until the request is taken.
        unsafe { buffer::copy(bytes, into) };
        Some(slot)
    }
}
