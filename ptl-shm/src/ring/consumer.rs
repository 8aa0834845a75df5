//! The reading end of a ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::{Header, Stamp};

use super::{DATA, HEAD, Shuttles, UNFINISHED, WAITING};
use crate::area::{Area, View};
use crate::barrier::fence;
use crate::record::{self, LINE, MAX_PAYLOAD};

/// The most short frames that are shown at once.
const RUN: usize = 16;
/// How much of a long frame is asked for before the sink sees it.
const AHEAD: usize = 7 * LINE;

/// The length in a record's flag, with its mark, if it has this stamp. Otherwise it is more than those can be.
#[inline(always)]
fn flagged(record: View, stamp: Stamp) -> usize {
    usize::try_from((record.word(0).load(Acquire) ^ stamp.0).wrapping_sub(1)).unwrap_or(usize::MAX)
}

/// The next frame, whole or unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// The shuttle that it lies in, or 0 for the ring.
    shuttle: u64,
    flagged: usize,
}

impl Arrival {
    /// The length of its payload.
    #[inline(always)]
    pub fn len(self) -> usize {
        (self.flagged % UNFINISHED).min(MAX_PAYLOAD)
    }

    #[inline(always)]
    pub fn is_whole(self) -> bool {
        self.flagged <= MAX_PAYLOAD
    }

    #[inline(always)]
    pub fn is_shuttled(self) -> bool {
        self.shuttle != 0
    }

    /// Where its payload starts, if it is not short. In a shuttle that does not hang on the flag, so the
    /// processor can fetch both at once.
    #[inline(always)]
    fn payload_at(self) -> usize {
        if self.is_shuttled() { record::APART } else { record::payload_at(self.len()) }
    }

    /// Whether it is whole, and takes one line.
    #[inline(always)]
    pub fn is_short(self) -> bool {
        self.flagged <= record::ONE_LINE
    }
}

pub struct Consumer {
    area: Area,
    size: usize,
    head: u64,
    released: u64,
    /// The next frame's.
    stamp: Stamp,
    pub shuttles: Option<Shuttles>,
}

impl Consumer {
    pub fn new(area: Area, size: usize) -> Self {
        Self { area, size, head: 0, released: 0, stamp: Stamp::default(), shuttles: None }
    }

    #[inline(always)]
    fn record(&self, shuttle: u64, len: usize) -> View<'_> {
        match &self.shuttles {
            Some(shuttles) if shuttle != 0 => shuttles.record(shuttle, len),
            _ => self.area.view(DATA + record::offset(self.head, self.size), len),
        }
    }

    /// The next frame, once it has begun to arrive.
    #[inline(always)]
    pub fn peek(&self) -> Option<Arrival> {
        let look = |shuttle: u64, record: View, stamp: Stamp| {
            let flagged = flagged(record, stamp);
            (flagged <= UNFINISHED + MAX_PAYLOAD).then_some(Arrival { shuttle, flagged })
        };
        if let Some(shuttles) = &self.shuttles {
            // The sender numbers the shuttles the other way round.
            let look = |shuttle: u64| {
                let stamp = self.stamp.in_shuttle(3 - shuttle);
                shuttles.is_away(shuttle).then(|| look(shuttle, shuttles.record(shuttle, LINE), stamp))?
            };
            if let Some(arrival) = look(1).or_else(|| look(2)) {
                return Some(arrival);
            }
        }
        look(0, self.record(0, LINE), self.stamp)
    }

    /// As `peek`, for about a microsecond. A payload of up to `longest` bytes is expected.
    #[inline(always)]
    pub fn await_frame(&self, longest: usize) -> Option<Arrival> {
        // A pause delays the sight of a frame, but lets the writer of several lines keep them.
        let pauses = longest > record::ONE_LINE;
        (0..if pauses { 64 } else { 256 }).find_map(|look| {
            if pauses && look != 0 {
                std::hint::spin_loop();
            }
            self.peek()
        })
    }

    /// The header of the frame that `peek` found.
    #[inline]
    pub fn header(&self, arrival: Arrival) -> Header {
        record::header(self.record(arrival.shuttle, LINE))
    }

    /// What is there so far of an unfinished frame's payload, past the first `skip` bytes.
    pub fn written(&self, arrival: Arrival, skip: usize) -> &[u8] {
        let (at, len) = (arrival.payload_at(), arrival.len());
        let record = self.record(arrival.shuttle, at + len);
        let end = record.word(record::WRITTEN_AT).load(Acquire).clamp(skip as u64, len as u64);
        record.bytes(at + skip, end as usize - skip)
    }

    /// Consumes a whole frame that `peek` found.
    #[inline(always)]
    pub fn pop<T>(&mut self, arrival: Arrival, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        let result = self.show(arrival, take);
        self.move_past(arrival);
        result
    }

    /// Shows a whole frame that `peek` found, and leaves it.
    #[inline(always)]
    pub fn show<T>(&self, arrival: Arrival, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        if arrival.is_short() {
            return record::read(self.record(arrival.shuttle, LINE), arrival.flagged, take);
        }
        let (at, len) = (arrival.payload_at(), arrival.len());
        let record = self.record(arrival.shuttle, at + len);
        // These lines travel while the sink looks for the receive.
        let first = at.max(LINE);
        (first..(at + len).min(first + AHEAD)).step_by(LINE).for_each(|at| record.prefetch(at));
        take(&record::header(record), record.bytes(at, len))
    }

    /// Consumes a frame that has been shown.
    #[inline(always)]
    pub fn move_past(&mut self, arrival: Arrival) {
        match &self.shuttles {
            Some(shuttles) if arrival.is_shuttled() => {
                shuttles.keep(arrival.shuttle, arrival.len());
                self.stamp = self.stamp.after_trip();
            }
            _ if arrival.is_short() => self.advance(LINE as u64),
            _ => self.advance(record::next(self.head, arrival.len(), self.size).wrapping_sub(self.head)),
        }
    }

    #[inline(always)]
    fn advance(&mut self, bytes: u64) {
        (self.head, self.stamp) = (self.head.wrapping_add(bytes), self.stamp.after(bytes));
    }

    /// Consumes the ring's next frames that take one line each, if there are any, and shows them all at
    /// once, with the sum of their lengths.
    #[inline(always)]
    pub fn pop_run<T>(&mut self, take: impl FnOnce(&[(Header, &[u8])], usize) -> T) -> Option<T> {
        let stamp = |line: usize| self.stamp.after((line * LINE) as u64);
        let run = self.record(0, RUN * LINE);
        if flagged(run, stamp(0)) > record::ONE_LINE {
            return None;
        }
        let lines = RUN.min((self.size - record::offset(self.head, self.size)) / LINE);
        let (mut frames, mut count, mut bytes) = ([(Header::default(), &[][..]); RUN], 0, 0);
        while count < lines {
            let record = run.view(count * LINE, LINE);
            let len = flagged(record, stamp(count));
            if len > record::ONE_LINE {
                break;
            }
            frames[count] = record::read(record, len, |header, payload| (*header, payload));
            (count, bytes) = (count + 1, bytes + len);
        }
        let result = take(&frames[..count], bytes);
        self.advance((count * LINE) as u64);
        Some(result)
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

    /// The most frames that can be waiting.
    pub fn capacity(&self) -> usize {
        self.size / LINE + 2
    }
}
