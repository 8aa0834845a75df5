//! A queue from one sender to one receiver, with no fence or locked instruction for a frame.
//!
//! A record's first word is its flag: the record's position and its length. The consumer polls that
//! word, so a short frame moves one cache line. A flag from the lap before has another position.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::Header;

use crate::area::Area;
use crate::barrier::fence;
use crate::record::{self, LINE, MAX_PAYLOAD, SLACK};

/// The position up to which the consumer has released records.
const HEAD: usize = 0;
/// Nonzero while the producer wants to be woken by a release.
const WAITING: usize = 8;
const DATA: usize = 2 * LINE;

/// The bytes that a ring of `size` takes.
pub const fn footprint(size: usize) -> usize {
    DATA + size + SLACK
}

/// The size of a ring of about `wanted` bytes for payloads of up to `max_payload`. The consumer
/// holds back less than a quarter, so a drained ring always has room.
pub fn size_for(wanted: usize, max_payload: usize) -> usize {
    wanted.max(2 * record::span(max_payload)).next_power_of_two()
}

/// Positions are multiples of a line, so this leaves 20 bits for the length.
#[inline]
fn stamp(position: u64) -> u64 {
    position << 14
}

pub struct Producer {
    area: Area,
    size: usize,
    tail: u64,
    /// `HEAD`, as last seen.
    head: u64,
    /// For each line, whether it starts with old payload, which could pass for a flag.
    stale: Box<[bool]>,
}

impl Producer {
    pub fn new(area: Area, size: usize) -> Self {
        Self { area, size, tail: 0, head: 0, stale: vec![false; size / LINE].into() }
    }

    #[inline]
    pub fn has_room(&mut self, len: usize) -> bool {
        let next = record::next(self.tail, len, self.size);
        next.wrapping_sub(self.head) <= self.size as u64 || {
            self.head = self.area.word(HEAD).load(Acquire);
            next.wrapping_sub(self.head) <= self.size as u64
        }
    }

    /// Publishes a frame, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, header: &Header, payload: &[u8]) -> bool {
        let next = self.tail.wrapping_add(LINE as u64);
        if payload.len() > record::ONE_LINE
            || next.wrapping_sub(self.head) > self.size as u64
            || self.stale[record::offset(next, self.size) / LINE]
        {
            return self.push_with_care(header, payload);
        }
        self.publish(header, payload, next);
        true
    }

    #[inline(always)]
    fn publish(&mut self, header: &Header, payload: &[u8], next: u64) {
        let (at, flag) =
            (DATA + record::offset(self.tail, self.size), stamp(self.tail) | (payload.len() as u64 + 1));
        self.tail = next;
        record::write(&self.area, at, header, payload);
        self.area.word(at).store(flag, Release);
    }

    /// For a frame that takes several lines, may find no room, or is followed by old payload.
    #[inline(never)]
    fn push_with_care(&mut self, header: &Header, payload: &[u8]) -> bool {
        if !self.has_room(payload.len()) {
            return false;
        }
        let next = record::next(self.tail, payload.len(), self.size);
        let (at, next_at) = (record::offset(self.tail, self.size), record::offset(next, self.size));
        if std::mem::take(&mut self.stale[next_at / LINE]) {
            self.area.word(DATA + next_at).store(0, Relaxed);
        }
        let lines = next.wrapping_sub(self.tail) as usize / LINE;
        self.publish(header, payload, next);
        if lines > 1 {
            self.stale[at / LINE + 1..at / LINE + lines].fill(true);
        }
        true
    }

    /// Where in its area the next frame will go.
    #[inline(always)]
    pub fn next_place(&self) -> (&Area, usize) {
        (&self.area, DATA + record::offset(self.tail, self.size))
    }

    /// Asks to be woken by the next release, and says whether there is room for `len` already.
    pub fn await_room(&mut self, len: usize) -> bool {
        self.area.word(WAITING).swap(1, Release);
        fence(SeqCst);
        self.has_room(len)
    }
}

pub struct Consumer {
    area: Area,
    size: usize,
    head: u64,
    released: u64,
}

impl Consumer {
    pub fn new(area: Area, size: usize) -> Self {
        Self { area, size, head: 0, released: 0 }
    }

    /// The length of the next frame's payload, once it has arrived.
    #[inline]
    pub fn peek(&self) -> Option<usize> {
        let flag = self.area.word(DATA + record::offset(self.head, self.size)).load(Acquire);
        let len = (flag ^ stamp(self.head)).wrapping_sub(1);
        (len <= MAX_PAYLOAD as u64).then_some(len as usize)
    }

    /// Consumes the frame that `peek` found.
    #[inline]
    pub fn pop<T>(&mut self, len: usize, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        let result = record::read(&self.area, DATA + record::offset(self.head, self.size), len, take);
        self.head = record::next(self.head, len, self.size);
        result
    }

    /// Consumes up to `limit` frames, until `take` returns `false` or after a long one. Returns their
    /// number, their payloads' bytes, and whether `take` wants more.
    #[inline(always)]
    pub fn drain(
        &mut self,
        limit: usize,
        mut take: impl FnMut(&Header, &[u8]) -> bool,
    ) -> (usize, usize, bool) {
        let (mut frames, mut bytes, mut wants_more) = (0, 0, true);
        while let Some(len) = self.peek() {
            // For a frame of one line, all that depends on the length falls away.
            if len > record::ONE_LINE {
                return (frames + 1, bytes + len, self.pop(len, take));
            }
            wants_more =
                record::read(&self.area, DATA + record::offset(self.head, self.size), len, &mut take);
            self.head = self.head.wrapping_add(LINE as u64);
            (frames, bytes) = (frames + 1, bytes + len);
            if !wants_more || frames == limit {
                break;
            }
        }
        (frames, bytes, wants_more)
    }

    /// Gives room back, a quarter of the ring at a time. Returns whether to wake the producer.
    #[inline]
    pub fn release(&mut self) -> bool {
        if self.head.wrapping_sub(self.released) < self.size as u64 / 4 {
            return false;
        }
        self.released = self.head;
        self.area.word(HEAD).store(self.head, Release);
        fence(SeqCst);
        let waiting = self.area.word(WAITING);
        waiting.load(Relaxed) != 0 && waiting.swap(0, Acquire) != 0
    }

    /// The most frames that the ring holds.
    pub fn capacity(&self) -> usize {
        self.size / LINE
    }
}
