//! The writing end of a ring.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use rankwire_ptl::Header;

use super::layout::{FREED_DATA, FREED_SLOTS, Layout, WAITING, WRITTEN_AT};
use crate::area::{Area, View, fence};
use crate::record::{self, INLINE, INLINE_AT, LINE, Label};

/// A line has to come back from the consumer's cache before it is written. So the producer asks for the slot
/// this many frames ahead, and after a payload for up to this many bytes of the next.
const SLOTS_AHEAD: u32 = 8;
const DATA_AHEAD: usize = 1 << 10;
/// A long payload is shown to the consumer in this many pieces, unless they would be shorter than the next.
/// Each showing moves the slot's line to and fro. Short pieces keep the loom model small.
const PIECES: usize = 8;
pub const SHORTEST_PIECE: usize = if cfg!(test) { 5 * LINE } else { 4 << 10 };

pub struct Producer {
    area: Area,
    layout: Layout,
    /// The number of the next frame, and the first number that had no free slot at the last look.
    number: u32,
    last_number: u32,
    /// The same for positions in the data.
    position: u64,
    last_position: u64,
}

impl Producer {
    pub fn new(area: Area, size: usize) -> Self {
        let layout = Layout::new(size);
        Self { area, layout, number: 0, last_number: layout.slots, position: 0, last_position: size as u64 }
    }

    /// Publishes a frame that fits its slot, if one is known to be free.
    #[inline(always)]
    pub fn push_inline(&mut self, label: Label, header: &Header, payload: &[u8]) -> bool {
        let fits = payload.len() <= INLINE && self.number != self.last_number;
        if fits {
            self.area.prefetch_to_write(self.layout.slot(self.number.wrapping_add(SLOTS_AHEAD)));
            let number = self.number;
            self.number = number.wrapping_add(1);
            let slot = self.slot(number);
            record::write_header(slot, header);
            slot.write(INLINE_AT, payload);
            publish(slot, number, label);
        }
        fits
    }

    /// Publishes a frame, unless the ring is full.
    pub fn push(&mut self, label: Label, header: &Header, payload: &[u8]) -> bool {
        let len = payload.len();
        if !self.has_room(len) {
            return false;
        } else if len <= INLINE {
            return self.push_inline(label, header, payload);
        }
        let (slot, data) = (self.slot(self.number), self.area.view(self.layout.data(self.position), len));
        let step = (len / PIECES).next_multiple_of(LINE).max(SHORTEST_PIECE);
        for (index, piece) in payload.chunks(step).enumerate() {
            if index != 0 {
                slot.word(WRITTEN_AT).store((index * step) as u64, Release);
            }
            if index == 1 {
                publish(slot, self.number, label.unfinished());
            }
            data.write(index * step, piece);
            // The consumer is polling the slot, so that is written late.
            if index == 0 {
                record::write_header(slot, header);
            }
        }
        self.finish(len)
    }

    /// As `push`, for `len` bytes that `fill` makes.
    pub fn push_filled(&mut self, header: &Header, len: usize, fill: &dyn Fn(&mut [u8])) -> bool {
        if len <= INLINE {
            let payload = &mut [0; INLINE][..len];
            fill(payload);
            return self.push(Label::of(len), header, payload);
        } else if !self.has_room(len) {
            return false;
        }
        self.area.view(self.layout.data(self.position), len).fill(0, len, fill);
        record::write_header(self.slot(self.number), header);
        self.finish(len)
    }

    /// Asks to be woken by the next release, and says whether there is room for `len` already.
    pub fn await_room(&mut self, len: usize) -> bool {
        self.area.word(WAITING).swap(1, Release);
        fence(SeqCst);
        self.has_room(len)
    }

    #[inline(always)]
    fn slot(&self, number: u32) -> View<'_> {
        self.area.view(self.layout.slot(number), LINE)
    }

    #[inline(always)]
    fn has_room(&mut self, len: usize) -> bool {
        let end = record::next(self.position, if len <= INLINE { 0 } else { len }, self.layout.size);
        if self.number == self.last_number || end > self.last_position {
            let freed = |at| self.area.word(at).load(Acquire);
            self.last_number = (freed(FREED_SLOTS) as u32).wrapping_add(self.layout.slots);
            self.last_position = freed(FREED_DATA).wrapping_add(self.layout.size as u64);
        }
        self.number != self.last_number && end <= self.last_position
    }

    /// Publishes the frame whose `len` bytes are in the data.
    #[inline(always)]
    fn finish(&mut self, len: usize) -> bool {
        publish(self.slot(self.number), self.number, Label::of(len));
        self.number = self.number.wrapping_add(1);
        self.position = record::next(self.position, len, self.layout.size);
        self.area.prefetch_to_write(self.layout.slot(self.number.wrapping_add(SLOTS_AHEAD)));
        let next = self.layout.data(self.position);
        (next..next + len.min(DATA_AHEAD)).step_by(LINE).for_each(|line| self.area.prefetch_to_write(line));
        true
    }
}

/// The word counts from 1, so that a slot that was never written holds no frame.
#[inline(always)]
fn publish(slot: View, number: u32, label: Label) {
    slot.word(0).store(u64::from(number.wrapping_add(1)) << 32 | u64::from(label.0), Release);
}
