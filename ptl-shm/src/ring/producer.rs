//! The writing end of a ring.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::{Header, Outlet, Stamp, string_copies_are_fast};

use super::way::Way;
use super::{DATA, HEAD, Shuttles, WAITING};
use crate::area::{Area, View};
use crate::barrier::fence;
use crate::record::{self, LINE};
use crate::stores::Stores;

/// How many lines the producer looks ahead at a time, and how many of them it wipes.
const LOOK_AHEAD: usize = 64;
const MOST_WIPED: usize = 8;
/// The most that it asks for after a long frame.
const MOST_AHEAD: usize = 64 * LINE;

pub struct Producer {
    area: Area,
    size: usize,
    /// It has the tail, and the position up to which there is room and no line is stale.
    outlet: Arc<Outlet>,
    /// `HEAD`, as last seen.
    head: u64,
    /// For each line, whether it starts with old payload, which could pass for a flag.
    stale: Box<[bool]>,
    /// From this position on no line is stale, as a whole lap has passed since the last long frame.
    stale_until: u64,
    pub stores: Stores,
    pub shuttles: Option<Shuttles>,
}

impl Producer {
    /// `outlet` is a new one.
    pub fn new(area: Area, size: usize, outlet: Arc<Outlet>) -> Self {
        // SAFETY: dropping the producer closes the outlet.
        unsafe { area.open(&outlet, DATA, size) };
        Self {
            area,
            size,
            outlet,
            head: 0,
            stale: vec![false; size / LINE].into(),
            stale_until: 0,
            stores: Stores::default(),
            shuttles: None,
        }
    }

    #[inline(always)]
    fn tail(&self) -> u64 {
        self.outlet.tail()
    }

    fn clear_until(&mut self, position: u64) {
        // SAFETY: the outlet is open for as long as we live.
        unsafe { self.outlet.clear_until(position) }
    }

    #[inline]
    pub fn has_room(&mut self, len: usize) -> bool {
        let (next, size) = (record::next(self.tail(), len, self.size), self.size as u64);
        let load = || self.area.word(HEAD).load(Acquire);
        if self.stores.need_distance(len) && next.wrapping_sub(self.head) > size / 2 {
            self.head = self.stores.look(self.head, load);
        } else if next.wrapping_sub(self.head) > size {
            self.head = load();
        }
        next.wrapping_sub(self.head) <= size
    }

    /// Publishes a frame, unless the ring is full.
    #[inline]
    pub fn push(&mut self, header: &Header, payload: &[u8]) -> bool {
        self.push_with(payload.len(), |way, record, stamp| way.publish(record, stamp, header, payload))
    }

    /// As `push`, for `len` bytes that `fill` makes.
    pub fn push_filled(&mut self, header: &Header, len: usize, fill: &dyn Fn(&mut [u8])) -> bool {
        self.push_with(len, |way, record, stamp| way.publish_filled(record, stamp, header, len, fill))
    }

    #[inline(always)]
    fn push_with(&mut self, len: usize, publish: impl FnOnce(Way, View, Stamp) + Copy) -> bool {
        if !self.shuttles.as_mut().is_some_and(|shuttles| shuttles.push(len, publish)) {
            return self.push_to_ring(len, publish);
        }
        // The outlet takes short frames only while the ring would.
        if len <= record::ONE_LINE && !self.outlet.has_room() && self.has_room(len) {
            self.clear_ahead();
        }
        true
    }

    fn push_to_ring(&mut self, len: usize, publish: impl FnOnce(Way, View, Stamp)) -> bool {
        if !self.has_room(len) {
            return false;
        }
        let (tail, next) = (self.tail(), record::next(self.tail(), len, self.size));
        let (at, next_at) = (record::offset(tail, self.size), record::offset(next, self.size));
        if std::mem::take(&mut self.stale[next_at / LINE]) {
            self.area.word(DATA + next_at).store(0, Relaxed);
        }
        let record = self.area.view(DATA + at, record::span(len));
        let way = if self.stores.bypass_caches(len) { Way::Memory } else { Way::Ring };
        publish(way, record, self.outlet.stamp());
        // SAFETY: the outlet is ours.
        unsafe { self.outlet.advance(next.wrapping_sub(tail)) };
        let lines = next.wrapping_sub(tail) as usize / LINE;
        self.stale[at / LINE + 1..at / LINE + lines].fill(true);
        self.clear_until(0);
        if lines == 1 {
            self.clear_ahead();
        } else {
            self.stale_until = next.wrapping_add(self.size as u64);
            self.prepare_for(len);
        }
        true
    }

    /// Asks for the first lines that another payload of `len` bytes would take, while the last one travels.
    fn prepare_for(&self, len: usize) {
        // These copies take whole lines without fetching them.
        if (len > 2 * MOST_AHEAD && string_copies_are_fast()) || self.stores.bypass_caches(len) {
            return;
        }
        let start = DATA + record::offset(self.tail(), self.size) + record::payload_at(len).max(LINE);
        (0..len.min(MOST_AHEAD)).step_by(LINE).for_each(|at| self.area.prefetch_to_write(start + at));
    }

    /// Finds how far short frames can go with no further look, and wipes some stale lines on the way.
    fn clear_ahead(&mut self) {
        let end = self.head.wrapping_add(self.size as u64);
        if self.tail() >= self.stale_until {
            self.clear_until(end);
            return;
        }
        let room = end.wrapping_sub(self.tail()) as usize / LINE;
        let (mut clear, mut wiped) = (0, 0);
        while clear < room.min(LOOK_AHEAD) && wiped < MOST_WIPED {
            clear += 1;
            let at = record::offset(self.tail().wrapping_add((clear * LINE) as u64), self.size);
            if std::mem::take(&mut self.stale[at / LINE]) {
                self.area.word(DATA + at).store(0, Relaxed);
                wiped += 1;
            }
        }
        self.clear_until(self.tail().wrapping_add((clear * LINE) as u64));
    }

    /// Asks to be woken by the next release, and says whether there is room for `len` already.
    pub fn await_room(&mut self, len: usize) -> bool {
        self.area.word(WAITING).swap(1, Release);
        fence(SeqCst);
        self.has_room(len)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.outlet.close();
    }
}
