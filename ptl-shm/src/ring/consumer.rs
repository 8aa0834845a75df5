//! The reading end of a ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::Header;

use super::layout::{FREED_DATA, FREED_SLOTS, Layout, WAITING, WRITTEN_AT};
use crate::area::{Area, View, fence};
use crate::record::{self, INLINE, INLINE_AT, LINE, Label};

pub struct Consumer {
    area: Area,
    layout: Layout,
    /// The number of the next frame, and the position of its data.
    number: u32,
    position: u64,
    /// The same when the next release is due.
    due: (u32, u64),
}

impl Consumer {
    pub fn new(area: Area, size: usize) -> Self {
        let layout = Layout::new(size);
        Self { area, layout, number: 0, position: 0, due: layout.quarter_after(0, 0) }
    }

    #[inline(always)]
    fn slot(&self) -> View<'_> {
        self.area.view(self.layout.slot(self.number), LINE)
    }

    /// How many frames have been consumed. It wraps.
    pub fn count(&self) -> u32 {
        self.number
    }

    /// The most frames that can be waiting.
    pub fn capacity(&self) -> usize {
        self.layout.slots as usize
    }

    /// The next frame's label, once it has begun to arrive.
    #[inline(always)]
    pub fn peek(&self) -> Option<Label> {
        self.label_in(self.slot())
    }

    #[inline(always)]
    fn label_in(&self, slot: View) -> Option<Label> {
        let word = slot.word(0).load(Acquire);
        ((word >> 32) as u32 == self.number.wrapping_add(1)).then_some(Label(word as u32))
    }

    /// Consumes the next frame if it lies in its slot, and otherwise gives its label.
    #[inline(always)]
    pub fn pop_inline<T>(&mut self, take: impl FnOnce(&Header, &[u8]) -> T) -> Option<Result<T, Label>> {
        let slot = self.slot();
        let label = self.label_in(slot)?;
        if !label.is_inline() {
            return Some(Err(label));
        }
        let result = take(&record::header(slot), slot.bytes(INLINE_AT, label.0 as usize));
        self.number = self.number.wrapping_add(1);
        Some(Ok(result))
    }

    /// The header of the frame that `peek` found.
    #[inline(always)]
    pub fn header(&self) -> Header {
        record::header(self.slot())
    }

    /// What is there so far of an unfinished frame's `len` bytes, past the first `skip`.
    pub fn written(&self, len: usize, skip: usize) -> &[u8] {
        let end = self.slot().word(WRITTEN_AT).load(Acquire).clamp(skip as u64, len as u64) as usize;
        self.area.view(self.layout.data(self.position), len).bytes(skip, end - skip)
    }

    /// Consumes the finished frame that `peek` found, which has `len` bytes.
    #[inline(always)]
    pub fn pop<T>(&mut self, len: usize, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        let result = if len <= INLINE {
            take(&self.header(), self.slot().bytes(INLINE_AT, len))
        } else {
            let at = self.layout.data(self.position);
            self.position = record::next(self.position, len, self.layout.size);
            take(&self.header(), self.area.view(at, len).bytes(0, len))
        };
        self.number = self.number.wrapping_add(1);
        result
    }

    /// Whether a quarter of the slots or of the data has been consumed since the last release.
    #[inline(always)]
    pub fn owes_room(&self) -> bool {
        self.number.wrapping_sub(self.due.0) as i32 >= 0 || self.position >= self.due.1
    }

    /// Gives room back. Returns whether to wake the producer.
    pub fn release(&mut self) -> bool {
        self.due = self.layout.quarter_after(self.number, self.position);
        self.area.word(FREED_SLOTS).store(self.number.into(), Release);
        self.area.word(FREED_DATA).store(self.position, Release);
        fence(SeqCst);
        let waiting = self.area.word(WAITING);
        waiting.load(Relaxed) != 0 && waiting.swap(0, Acquire) != 0
    }
}
