//! The common case, with nothing else in the way: a short contiguous message, on a link that is up,
//! for the oldest receive.
//!
//! Each function here does what its general counterpart would, or declines and changes nothing. None
//! makes news or leaves anything on the agenda.

use rankwire_ptl::{Header, Module, Outlet, PeerId, Sent, rarely};

use crate::frame::{self, Kind};
use crate::ledger::Ledger;
use crate::remote::Remote;
use crate::request::{Express, NOBODY, Request, State};
use crate::{Buffer, Envelope, Found, Mode, Pml, RequestId, Role, Taker, buffer, credit};

#[cold]
fn declined() -> bool {
    false
}

impl Pml {
    /// [`Pml::send_express`] through an outlet, in a mode that is not synchronous. It calls no function.
    /// `Some(true)` says that [`Pml::attend`] has to follow.
    #[inline(always)]
    pub fn send_short(&mut self, peer: PeerId, envelope: Envelope, bytes: &[u8]) -> Option<bool> {
        let remote = self.ledger.remotes.get_mut(peer)?;
        let outlet = remote.outlet.as_deref()?;
        // SAFETY: we have the module to ourselves.
        let needs_attention = || unsafe { outlet.needs_attention() };
        if bytes.len() > Outlet::LONGEST
            || !remote.takes_at_once(bytes.len(), Mode::Prompt)
            || !outlet.has_room()
            || needs_attention()
        {
            rarely();
            return None;
        }
        let header = frame::addressed(Kind::Eager, remote.account.owed, &envelope);
        remote.account.sent(credit::wide_cost(bytes.len()) as u32);
        remote.frames_sent += 1;
        // SAFETY: as above, and the rest was just checked.
        unsafe { outlet.push(&header, bytes) };
        Some(needs_attention())
    }

    /// Tells a peer that has just gone to sleep of what [`Pml::send_short`] sent it.
    pub fn attend(&mut self, peer: PeerId) {
        self.modules.iter_mut().for_each(|module| module.attend(peer));
    }

    /// [`Pml::send`], if the send completes at once.
    #[inline(always)]
    pub fn send_express(&mut self, peer: PeerId, envelope: Envelope, bytes: &[u8], mode: Mode) -> bool {
        self.send_at_once(
            (peer, envelope, bytes.len(), mode),
            #[inline(always)]
            |module, header, hold| module.send(peer, header, bytes, hold),
        )
    }

    /// [`Pml::send_express`] for `len` bytes, which `send` gives to the module, to be held or not.
    #[inline(always)]
    pub(crate) fn send_at_once(
        &mut self,
        (peer, envelope, len, mode): (PeerId, Envelope, usize, Mode),
        send: impl FnOnce(&mut dyn Module, &Header, bool) -> Sent,
    ) -> bool {
        let Some(remote) = self.ledger.remotes.get_mut(peer) else { return declined() };
        if !remote.takes_at_once(len, mode) {
            return declined();
        }
        let Some(module) = remote.primary.and_then(|module| self.modules.get_mut(module)) else {
            return declined();
        };
        let hold = mode == Mode::Batched && remote.burst.holds(self.epoch);
        let sent = send(&mut **module, &frame::addressed(Kind::Eager, remote.account.owed, &envelope), hold);
        if sent != Sent::Gone {
            rarely();
            if sent == Sent::Busy {
                return false;
            }
            (self.held, self.pending) = (self.held | (mode == Mode::Batched), true);
        }
        remote.account.sent(credit::wide_cost(len) as u32);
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
        let post = |slot| ledger.posted.try_push(slot, pattern);
        ledger.requests.reopen(Role::Receive, State::Posted, peer.unwrap_or(NOBODY), pattern, buffer, post)
    }

    /// [`Pml::take`], for a contiguous request that has ended well.
    #[inline(always)]
    pub fn take_express(&mut self, id: RequestId) -> Option<Found> {
        self.taking(
            #[inline(always)]
            |taker| taker.take(id),
        )
    }

    /// [`Pml::take_express`], for many requests.
    #[inline(always)]
    pub fn taking<R>(&mut self, work: impl FnOnce(&mut Taker) -> R) -> R {
        self.ledger.requests.taking(work)
    }
}

impl Remote {
    /// Whether a send of `len` bytes may go straight to the primary module.
    #[inline(always)]
    pub fn takes_at_once(&self, len: usize, mode: Mode) -> bool {
        len < self.direct
            && mode != Mode::Synchronous
            && self.backlog.is_empty()
            && credit::wide_cost(len) <= self.account.available as usize
    }
}

impl Request {
    /// Whether this posted receive can take `len` bytes by the express path.
    #[inline(always)]
    fn takes(&self, len: usize) -> bool {
        self.express == Express::Delivery && len <= self.buffer.len
    }

    /// Ends a receive whose bytes are about to be copied.
    #[inline(always)]
    fn delivered(&mut self, peer: PeerId, arrival: u64, len: usize) {
        (self.peer, self.arrival, self.len) = (peer, arrival, len);
        (self.state, self.express) = (State::Done, Express::Taking);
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
        let &(_, slot) = self.posted.oldest().first().filter(|(pattern, _)| pattern.matches(&envelope))?;
        let remote = self.remotes.get_mut(peer).filter(|remote| remote.primary == Some(module))?;
        let (receive, cost) = (&mut self.requests[slot], credit::wide_cost(bytes.len()));
        if !receive.takes(bytes.len()) || cost > remote.account.leeway(remote.credit_due) {
            return None;
        }
        remote.account.pass_through(cost as u32, credit);
        remote.frames_handled += 1;
        self.arrivals += 1;
        receive.envelope = envelope;
        receive.delivered(peer, self.arrivals, bytes.len());
        let into = receive.buffer.ptr;
        self.requests.incomplete -= 1;
        self.posted.remove_oldest(1);
        // SAFETY: the receive's buffer is contiguous, long enough, and ours until the request is taken.
        unsafe { buffer::copy(bytes, into) };
        Some(slot)
    }

    /// [`Ledger::deliver_express`] for the first frames of a stream: those that cost one unit, return
    /// no credit, and are named exactly by their receives. Returns their number.
    #[inline(never)]
    pub fn deliver_run(&mut self, peer: PeerId, module: usize, frames: &[(Header, &[u8])]) -> usize {
        let Some(remote) = self.remotes.get_mut(peer).filter(|remote| remote.primary == Some(module)) else {
            return 0;
        };
        let cost = credit::wide_cost(credit::UNIT);
        let affordable = frames.len().min(remote.account.leeway(remote.credit_due) / cost);
        let (requests, mut arrival) = (self.requests.slots(), self.arrivals);
        for ((header, bytes), (pattern, slot)) in frames[..affordable].iter().zip(self.posted.oldest()) {
            let receive = &mut requests[*slot as usize];
            let len = bytes.len();
            if !frame::is_bare_eager(header, pattern)
                || !(1..=credit::UNIT).contains(&len)
                || !receive.takes(len)
            {
                break;
            }
            arrival += 1;
            receive.delivered(peer, arrival, len);
            // SAFETY: as in `deliver_express`. The bytes are a module's, and so apart from the buffer.
            unsafe { rankwire_ptl::copy_between_cores(bytes, receive.buffer.ptr) };
        }
        let taken = (arrival - self.arrivals) as usize;
        remote.account.pass_through((taken * cost) as u32, 0);
        remote.frames_handled += taken as u64;
        self.arrivals = arrival;
        self.requests.incomplete -= taken;
        self.posted.remove_oldest(taken);
        taken
    }
}
