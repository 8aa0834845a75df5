//! A queue from one sender to one receiver, with no fence or locked instruction for a frame.
//!
//! A record's first word is its flag: the record's position and its length. The consumer polls that
//! word, so a short frame moves one cache line. A flag from the lap before has another position.
//!
//! A long frame is flagged as *unfinished* after its first piece, and its first line then says how much
//! of it is there. So the consumer can copy it out while the producer still copies it in.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::{Header, Outlet, string_copies_are_fast};

use crate::area::{Area, View};
use crate::barrier::fence;
use crate::record::{self, LINE, MAX_PAYLOAD, SLACK};
use crate::stores::Stores;

/// The position up to which the consumer has released records.
const HEAD: usize = 0;
/// Nonzero while the producer wants to be woken by a release.
const WAITING: usize = 8;
const DATA: usize = 2 * LINE;
/// In a flag: the payload is still being written.
const UNFINISHED: u64 = 1 << 19;
/// A long payload is written in this many pieces, unless they would be shorter than the next. Short
/// pieces keep the loom model small.
const PIECES: usize = 8;
const SHORTEST_PIECE: usize = if cfg!(test) { 5 * LINE } else { 2 << 10 };
/// How many lines the producer looks ahead at a time, and how many of them it wipes.
const LOOK_AHEAD: usize = 64;
const MOST_WIPED: usize = 8;
/// The most short frames that are shown at once.
const RUN: usize = 16;
/// How far ahead of a short frame the producer asks for a line.
const AHEAD: usize = 8 * LINE;
/// The most that it asks for after a long frame.
const MOST_AHEAD: usize = 64 * LINE;

/// The bytes that a ring of `size` takes.
pub const fn footprint(size: usize) -> usize {
    DATA + size + SLACK
}

/// The size of a ring of about `wanted` bytes for payloads of up to `max_payload`. The consumer
/// holds back less than a quarter, so a drained ring always has room.
pub fn size_for(wanted: usize, max_payload: usize) -> usize {
    wanted.max(2 * record::span(max_payload)).next_power_of_two()
}

const _: () = assert!(Outlet::LONGEST == record::ONE_LINE);

#[inline(always)]
fn flag(position: u64, len: usize) -> u64 {
    Outlet::stamp(position) | (len as u64 + 1)
}

/// The length in a record's flag, if it is one for `position` with these `marks`.
#[inline(always)]
fn flagged(record: View, position: u64, marks: u64) -> usize {
    let len = (record.word(0).load(Acquire) ^ Outlet::stamp(position) ^ marks).wrapping_sub(1);
    usize::try_from(len).unwrap_or(usize::MAX)
}

/// Writes all of a record but its final flag.
fn write_in_pieces(record: View, flag: u64, header: &Header, payload: &[u8], bypass: bool) {
    // A string copy is slow to start, and one past the caches is slow to end.
    let pieces = if string_copies_are_fast() || bypass { PIECES / 2 } else { PIECES };
    let shortest = if bypass { 4 * SHORTEST_PIECE } else { SHORTEST_PIECE };
    let (step, mut written) = ((payload.len() / pieces).next_multiple_of(LINE).max(shortest), 0);
    for piece in payload.chunks(step) {
        if written != 0 {
            record.word(record::WRITTEN_AT).store(written as u64, Release);
        }
        if written == step {
            record::write(record, header, &[]);
            record.word(0).store(flag | UNFINISHED, Release);
        }
        let at = record::payload_at(payload.len()) + written;
        if bypass {
            record.write_to_memory(at, piece)
        } else {
            record.write(at, piece)
        }
        written += piece.len();
    }
    if written <= step {
        record::write(record, header, &[]);
    }
}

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
        }
    }

    #[inline(always)]
    fn tail(&self) -> u64 {
        self.outlet.tail()
    }

    #[inline(always)]
    fn advance(&self, position: u64) {
        // SAFETY: the outlet is ours.
        unsafe { self.outlet.advance(position) }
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

    /// Publishes a frame, if it takes one line and nothing is in its way. It calls no function.
    #[inline(always)]
    pub fn push_short(&mut self, header: &Header, payload: &[u8]) -> bool {
        let (tail, next) = (self.tail(), self.tail().wrapping_add(LINE as u64));
        if payload.len() > record::ONE_LINE || !self.outlet.has_room() {
            return false;
        }
        let at = DATA + record::offset(tail, self.size);
        let record = self.area.view(at, LINE);
        self.area.prefetch_to_write(at + AHEAD);
        self.advance(next);
        record::write(record, header, payload);
        record.word(0).store(flag(tail, payload.len()), Release);
        true
    }

    /// Publishes a frame, unless the ring is full.
    pub fn push(&mut self, header: &Header, payload: &[u8]) -> bool {
        if !self.has_room(payload.len()) {
            return false;
        }
        let (tail, next) = (self.tail(), record::next(self.tail(), payload.len(), self.size));
        let (at, next_at) = (record::offset(tail, self.size), record::offset(next, self.size));
        if std::mem::take(&mut self.stale[next_at / LINE]) {
            self.area.word(DATA + next_at).store(0, Relaxed);
        }
        let (record, flag) =
            (self.area.view(DATA + at, record::span(payload.len())), flag(tail, payload.len()));
        if payload.len() > SHORTEST_PIECE {
            write_in_pieces(record, flag, header, payload, self.stores.bypass_caches(payload.len()));
        } else {
            record::write(record, header, payload);
        }
        record.word(0).store(flag, Release);
        self.advance(next);
        let lines = next.wrapping_sub(tail) as usize / LINE;
        self.stale[at / LINE + 1..at / LINE + lines].fill(true);
        self.clear_until(0);
        if lines == 1 {
            self.clear_ahead();
        } else {
            self.stale_until = next.wrapping_add(self.size as u64);
            self.prepare_for(payload.len());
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

    /// Where in its area the next frame will go.
    #[inline(always)]
    pub fn next_place(&self) -> (&Area, usize) {
        (&self.area, DATA + record::offset(self.tail(), self.size))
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

    #[inline(always)]
    fn record(&self, len: usize) -> View<'_> {
        self.area.view(DATA + record::offset(self.head, self.size), len)
    }

    /// Whether no frame has come, whole or unfinished.
    #[inline(always)]
    pub fn is_silent(&self) -> bool {
        flagged(self.record(LINE), self.head, 0) >= 2 * UNFINISHED as usize
    }

    /// The length of the next frame's payload, once it has arrived.
    #[inline]
    pub fn peek(&self) -> Option<usize> {
        Some(flagged(self.record(LINE), self.head, 0)).filter(|&len| len <= MAX_PAYLOAD)
    }

    /// The header and the length of the next frame, while it is being written.
    #[inline]
    pub fn peek_unfinished(&self) -> Option<(Header, usize)> {
        let len = flagged(self.record(LINE), self.head, UNFINISHED);
        (len <= MAX_PAYLOAD).then(|| record::read(self.record(LINE), 0, |header, _| (*header, len)))
    }

    /// What is there so far of the payload that `peek_unfinished` found, past the first `skip` bytes.
    pub fn written(&self, len: usize, skip: usize) -> &[u8] {
        let record = self.record(record::span(len));
        let end = record.word(record::WRITTEN_AT).load(Acquire).clamp(skip as u64, len as u64);
        record.bytes(record::payload_at(len) + skip, end as usize - skip)
    }

    /// Consumes the frame that `peek` found.
    #[inline]
    pub fn pop<T>(&mut self, len: usize, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        let record = self.record(record::span(len));
        // These lines travel while the sink looks for the receive.
        let first = record::payload_at(len).max(LINE);
        (first..record::span(len).min(first + AHEAD - LINE)).step_by(LINE).for_each(|at| record.prefetch(at));
        let result = record::read(record, len, take);
        self.head = record::next(self.head, len, self.size);
        result
    }

    /// Consumes the next frame, if it takes one line.
    #[inline(always)]
    pub fn pop_short<T>(&mut self, take: impl FnOnce(&Header, &[u8]) -> T) -> Option<T> {
        let record = self.record(LINE);
        let len = flagged(record, self.head, 0);
        let result = (len <= record::ONE_LINE).then(
            #[inline(always)]
            || record::read(record, len, take),
        )?;
        self.head = self.head.wrapping_add(LINE as u64);
        Some(result)
    }

    /// Consumes the next frames that take one line each, if there are any, and shows them all at once,
    /// with the sum of their lengths.
    #[inline(always)]
    pub fn pop_run<T>(&mut self, take: impl FnOnce(&[(Header, &[u8])], usize) -> T) -> Option<T> {
        let lines = RUN.min((self.size - record::offset(self.head, self.size)) / LINE);
        let (run, mut frames, mut count) = (self.record(RUN * LINE), [(Header::default(), &[][..]); RUN], 0);
        let mut bytes = 0;
        while count < lines {
            let record = run.view(count * LINE, LINE);
            let len = flagged(record, self.head.wrapping_add((count * LINE) as u64), 0);
            if len > record::ONE_LINE {
                break;
            }
            frames[count] = record::read(record, len, |header, payload| (*header, payload));
            (count, bytes) = (count + 1, bytes + len);
        }
        let result = (count != 0).then(|| take(&frames[..count], bytes));
        self.head = self.head.wrapping_add((count * LINE) as u64);
        result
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
