//! Two records that go back and forth between two ranks, beside their two rings.
//!
//! To write to a ring, a core first takes each line back from the core that read it. An answer that is
//! written over the question finds the lines in its own cache. So a shuttle that brings a frame stays with
//! the receiver, for one of that rank's own. There are two, so that both ranks can send at once.
//!
//! A frame in a shuttle takes no room in the ring, and its stamp gives its place among the ring's frames.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankwire_ptl::{Outlet, Stamp};

use super::way::Way;
use crate::area::{Area, View};
use crate::record::{ONE_LINE, SLACK};

/// A shuttle whose lines are at the peer is slower than the ring. Yet some frame has to be the first of an
/// exchange, so one in this many takes it.
const COLD_TRIAL: u8 = 64;

/// One rank's side of them. Its producer and its consumer each have a clone.
#[derive(Clone)]
pub struct Shuttles {
    areas: [Area; 2],
    /// It knows which are here.
    outlet: Arc<Outlet>,
    /// For each, how much of a payload this core has read in it since it last wrote one.
    warm: Arc<[AtomicUsize; 2]>,
    until_trial: u8,
}

impl Shuttles {
    /// The bytes that one takes.
    pub const FOOTPRINT: usize = SLACK;

    /// `own` starts here, and `other` at the peer.
    ///
    /// # Safety
    /// The outlet is the caller's. It is closed before the last clone is dropped, and none is used after that.
    pub unsafe fn new(own: Area, other: Area, outlet: Arc<Outlet>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { outlet.open_shuttles([own.first_line(), other.first_line()]) };
        Self { areas: [own, other], outlet, warm: Arc::default(), until_trial: 0 }
    }

    /// The first `len` bytes of shuttle 1 or 2.
    #[inline(always)]
    pub(super) fn record(&self, shuttle: u64, len: usize) -> View<'_> {
        self.areas[index(shuttle)].view(0, len)
    }

    /// Whether a frame can come in this one. One that is here still has the flag of the last.
    #[inline(always)]
    pub(super) fn is_away(&self, shuttle: u64) -> bool {
        !self.outlet.holds(shuttle)
    }

    /// Takes one whose payload of `len` bytes has been read. After a long one, short frames prefer the other.
    #[inline(always)]
    pub(super) fn keep(&self, shuttle: u64, len: usize) {
        if len > ONE_LINE {
            self.warm[index(shuttle)].store(len, Relaxed);
        }
        let is_next = len <= ONE_LINE || self.outlet.next_shuttle() == 0;
        // SAFETY: the outlet is ours, and its shuttles are open.
        unsafe { self.outlet.keep(index(shuttle) as u64 + 1, is_next) }
    }

    /// Has a payload of `len` bytes published, if a shuttle is here that suits it.
    #[inline(always)]
    pub(super) fn push(&mut self, len: usize, publish: impl FnOnce(Way, View, Stamp)) -> bool {
        let mut shuttle = self.outlet.next_shuttle();
        if shuttle == 0 {
            return false;
        }
        if len > ONE_LINE {
            let (warm, other) = (|shuttle| self.warm[index(shuttle)].load(Relaxed), 3 - shuttle);
            if self.outlet.holds(other) && warm(other) > warm(shuttle) {
                shuttle = other;
            }
            if len > 2 * warm(shuttle) {
                if self.until_trial != 0 {
                    self.until_trial -= 1;
                    self.outlet.decline();
                    return false;
                }
                self.until_trial = COLD_TRIAL - 1;
            }
            self.warm[index(shuttle)].store(0, Relaxed);
        }
        let record = self.record(shuttle, Way::Shuttle.payload_at(len) + len);
        publish(Way::Shuttle, record, self.outlet.stamp().in_shuttle(shuttle));
        // SAFETY: the outlet is ours, and names a shuttle only while they are open.
        unsafe { self.outlet.pass(shuttle) };
        true
    }
}

#[inline(always)]
fn index(shuttle: u64) -> usize {
    shuttle as usize / 2 % 2
}
