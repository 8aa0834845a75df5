//! Blocking receives of short messages, with no request.
//!
//! Nothing else moves meanwhile, so these decline unless the layer is idle. Like the express functions, they make
//! no news and leave nothing on the agenda.

use rankwire_ptl::{Header, PeerId, rarely};

use crate::credit::{self, Charge};
use crate::ledger::Ledger;
use crate::message::{Body, Message};
use crate::remote::Remote;
use crate::{Envelope, Found, Pml, Rank, Tag, buffer, frame};

/// How many messages for other receives one call sets aside.
const MOST_PASSED: usize = 4;

/// A receive's pattern, and its contiguous buffer.
struct Wish<'a> {
    pattern: &'a Envelope,
    into: *mut u8,
    len: usize,
}

impl Wish<'_> {
    /// # Safety
    /// The buffer is writable, and the bytes fit.
    #[inline(always)]
    unsafe fn grant(&self, envelope: Envelope, bytes: &[u8]) -> Found {
        // SAFETY: the caller's promise.
        unsafe { buffer::copy(bytes, self.into) };
        Found { source: envelope.source, tag: envelope.tag, len: bytes.len() }
    }
}

/// What a look at a link found, in two words. A [`Found`] would be copied by one load that spans three stores,
/// and that stalls the processor.
struct Sight {
    /// One of the constants, or the length of the message that was caught.
    len: usize,
    source_and_tag: u64,
}

impl Sight {
    const NOTHING: usize = usize::MAX;
    /// A frame that is not the wanted message.
    const OTHER: usize = usize::MAX - 1;

    #[inline(always)]
    fn note(&mut self, found: Option<Found>) -> bool {
        self.len = found.map_or(Self::OTHER, |found| found.len);
        if let Some(Found { source, tag, .. }) = found {
            self.source_and_tag = u64::from(source.0 as u32) << 32 | u64::from(tag.0 as u32);
        }
        found.is_some()
    }

    #[inline(always)]
    fn found(&self) -> Option<Found> {
        let (source, tag) = (Rank((self.source_and_tag >> 32) as i32), Tag(self.source_and_tag as i32));
        (self.len < Self::OTHER).then_some(Found { source, tag, len: self.len })
    }
}

impl Pml {
    /// Receives a message of `peer`'s that fits, if it waits already or comes at once on shared memory.
    ///
    /// # Safety
    /// `into` is valid for writes of `len` bytes.
    #[inline(always)]
    pub unsafe fn catch(
        &mut self,
        peer: PeerId,
        pattern: Envelope,
        into: *mut u8,
        len: usize,
    ) -> Option<Found> {
        if !self.may_catch() {
            return None;
        }
        if self.ledger.unexpected.len == 0 {
            let remote = self.ledger.remotes.get_mut(peer).filter(|remote| remote.outlet.is_some())?;
            let module = self.modules.get_mut(remote.primary?)?;
            if !remote.has_leeway(len) {
                return None;
            }
            let mut sight = Sight { len: Sight::NOTHING, source_and_tag: 0 };
            let seen = &mut sight;
            // The closure owns its values: each load through a reference would come after the frame's arrival.
            module.catch(peer, len, &mut move |header, bytes| {
                // SAFETY: the caller's promise.
                seen.note(unsafe {
                    remote.take_caught(header, bytes, &Wish { pattern: &pattern, into, len })
                })
            });
            if sight.len != Sight::OTHER {
                return sight.found();
            }
            rarely();
        }
        // SAFETY: the caller's promise.
        unsafe { self.catch_out_of_order(peer, &Wish { pattern: &{ pattern }, into, len }) }
    }

    /// As [`Pml::catch`], for a message from any peer that is there already.
    ///
    /// # Safety
    /// The same.
    #[inline(never)]
    pub unsafe fn catch_any(&mut self, pattern: Envelope, into: *mut u8, len: usize) -> Option<Found> {
        if !self.may_catch() {
            return None;
        }
        let wish = Wish { pattern: &pattern, into, len };
        if let Some(message) = self.ledger.unexpected.find(&pattern) {
            // SAFETY: the caller's promise.
            return unsafe { self.ledger.take_waiting(message, &wish) };
        }
        let (index, mut found) = (self.ledger.only_module()?, None);
        self.modules.get_mut(index)?.catch_any(&mut |peer, header, bytes| {
            let remote = self.ledger.remotes.get_mut(peer);
            let remote = remote.filter(|it| it.primary == Some(index) && it.has_leeway(bytes.len()));
            // SAFETY: the caller's promise.
            found = remote.and_then(|remote| unsafe { remote.take_caught(header, bytes, &wish) });
            found.is_some()
        });
        found
    }

    /// [`Pml::catch`], where messages are not received in the order in which they come.
    #[inline(never)]
    unsafe fn catch_out_of_order(&mut self, peer: PeerId, wish: &Wish) -> Option<Found> {
        let ledger = &mut self.ledger;
        if let Some(message) = ledger.unexpected.find(wish.pattern) {
            // SAFETY: the caller vouches for the buffer.
            return unsafe { ledger.take_waiting(message, wish) };
        }
        let remote = ledger.remotes.get(peer).filter(|remote| remote.outlet.is_some())?;
        let module = self.modules.get_mut(remote.primary?)?;
        for _ in 0..=MOST_PASSED {
            let (mut found, mut passed) = (None, false);
            module.catch(peer, wish.len, &mut |header, bytes| {
                let remote = ledger.remote(peer);
                if remote.has_leeway(bytes.len()) {
                    // SAFETY: as above.
                    found = unsafe { remote.take_caught(header, bytes, wish) };
                    passed = found.is_none() && ledger.set_aside(peer, header, bytes, wish.pattern);
                }
                found.is_some() || passed
            });
            if !passed {
                return found;
            }
        }
        None
    }

    /// Whether the layer is idle. If so, this begins a wait.
    #[inline(always)]
    fn may_catch(&mut self) -> bool {
        let is_idle = !self.has_work() && !self.ledger.troubled;
        if is_idle {
            self.flush();
        }
        is_idle
    }
}

impl Ledger {
    /// Lets a frame wait if it is a message that `pattern` does not match. No request is posted.
    #[inline(always)]
    fn set_aside(&mut self, peer: PeerId, header: &Header, bytes: &[u8], pattern: &Envelope) -> bool {
        let eager = frame::eager(header).filter(|(envelope, _)| !pattern.matches(envelope));
        let Some((envelope, credit)) = eager else { return false };
        let (remote, cost) = (self.remote(peer), credit::cost(bytes.len()));
        remote.account.received(cost, credit).expect("the frame is within the leeway");
        remote.frames_handled += 1;
        self.arrivals += 1;
        let arrival = self.arrivals;
        let message = self
            .messages
            .insert_with(|| Message::eager(peer, envelope, arrival, self.spares.copy_of(bytes), None));
        self.unexpected.insert(message, envelope, arrival);
        true
    }

    /// Receives a waiting message, if it fits and its sender need not hear of that.
    ///
    /// # Safety
    /// The wish's buffer is writable.
    #[inline(always)]
    unsafe fn take_waiting(&mut self, slot: u32, wish: &Wish) -> Option<Found> {
        let Message {
            peer,
            envelope,
            body: Body::Bytes { bytes, ack: None },
            charge: Charge::Share(cost),
            ..
        } = &mut self.messages[slot]
        else {
            return None;
        };
        let remote = self.remotes.get_mut(*peer).filter(|_| bytes.len() <= wish.len)?;
        if *cost > remote.account.quiet_refund(remote.credit_due) {
            return None;
        }
        remote.account.release(*cost);
        // SAFETY: the caller's promise, and the bytes fit.
        let found = unsafe { wish.grant(*envelope, bytes) };
        self.spares.give(std::mem::take(bytes));
        self.unexpected.remove(slot);
        self.messages.remove(slot);
        Some(found)
    }
}

impl Remote {
    /// Whether a message of `len` bytes can come and be received with no word on credit.
    #[inline(always)]
    fn has_leeway(&self, len: usize) -> bool {
        credit::wide_cost(len) <= self.account.leeway(self.credit_due)
    }

    /// Receives a frame of this peer's if it is a message that matches and fits. Its credit has leeway.
    ///
    /// # Safety
    /// The wish's buffer is writable.
    #[inline(always)]
    unsafe fn take_caught(&mut self, header: &Header, bytes: &[u8], wish: &Wish) -> Option<Found> {
        let fits =
            |(envelope, _): &(Envelope, u32)| wish.pattern.matches(envelope) && bytes.len() <= wish.len;
        let (envelope, credit) = frame::eager(header).filter(fits)?;
        self.account.pass_through(credit::wide_cost(bytes.len()) as u32, credit);
        self.frames_handled += 1;
        // SAFETY: the caller's promise, and the bytes fit.
        Some(unsafe { wish.grant(envelope, bytes) })
    }
}
