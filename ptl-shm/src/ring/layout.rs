//! Where the parts of a ring lie.

use crate::record::{INLINE_AT, LINE, SLACK};

/// How many slots the consumer has released, and up to which position the data.
pub const FREED_SLOTS: usize = 0;
pub const FREED_DATA: usize = 8;
/// Nonzero while the producer wants to be woken by a release.
pub const WAITING: usize = 16;
const SLOTS: usize = 2 * LINE;
/// In the slot of an unfinished frame: how much of its payload is there.
pub const WRITTEN_AT: usize = INLINE_AT;
/// A ring has a slot for each so many bytes of data.
const BYTES_PER_SLOT: usize = 256;

#[derive(Clone, Copy)]
pub struct Layout {
    /// Both are powers of two.
    pub slots: u32,
    pub size: usize,
}

impl Layout {
    pub const fn new(size: usize) -> Self {
        Self { slots: (size / BYTES_PER_SLOT) as u32, size }
    }

    /// The bytes that the whole ring takes.
    pub const fn footprint(self) -> usize {
        SLOTS + self.slots as usize * LINE + self.size + SLACK
    }

    /// The number and the position that lie a quarter of the ring further on.
    pub fn quarter_after(self, number: u32, position: u64) -> (u32, u64) {
        (number.wrapping_add(self.slots / 4 + 1), position + self.size as u64 / 4)
    }

    /// The slot of the frame with this number.
    #[inline(always)]
    pub fn slot(self, number: u32) -> usize {
        SLOTS + (number & (self.slots - 1)) as usize * LINE
    }

    #[inline(always)]
    pub fn data(self, position: u64) -> usize {
        SLOTS + self.slots as usize * LINE + crate::record::offset(position, self.size)
    }
}

/// The size of a ring of about `wanted` bytes for payloads of up to `max_payload`. The consumer
/// holds back less than a quarter, so a drained ring always has room.
pub fn size_for(wanted: usize, max_payload: usize) -> usize {
    wanted.max(2 * max_payload).next_power_of_two()
}
