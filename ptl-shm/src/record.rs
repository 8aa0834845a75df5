//! How a frame starts in a ring or an inbox: with a cache line that holds one word of the queue's, the
//! header, and a payload that is short enough.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use rankwire_ptl::{HEADER_LEN, Header};

use crate::area::View;

pub const LINE: usize = 64;
pub const MAX_PAYLOAD: usize = 64 << 10;
pub const MAX_QUEUE: usize = 64 << 20;
/// A payload never wraps: the last of a lap runs on into this many bytes behind its queue.
pub const SLACK: usize = MAX_PAYLOAD + LINE;

const HEADER_AT: usize = 8;
pub const INLINE_AT: usize = HEADER_AT + HEADER_LEN;
/// The longest payload that shares the header's line.
pub const INLINE: usize = LINE - INLINE_AT;

/// The low half of a record's first word: the length of its payload, and two marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

impl Label {
    /// The header is a [`Control`], and there is no payload.
    pub const CONTROL: Self = Self(1 << 30);
    /// The payload is still being written.
    const UNFINISHED: u32 = 1 << 31;

    #[inline(always)]
    pub fn of(len: usize) -> Self {
        Self(len as u32)
    }

    pub fn unfinished(self) -> Self {
        Self(self.0 | Self::UNFINISHED)
    }

    pub fn finished(self) -> Self {
        Self(self.0 & !Self::UNFINISHED)
    }

    pub fn is_finished(self) -> bool {
        self == self.finished()
    }

    /// Whether it is a whole frame in one line.
    #[inline(always)]
    pub fn is_inline(self) -> bool {
        self.0 as usize <= INLINE
    }

    /// It is within bounds whatever was written over the label.
    #[inline(always)]
    pub fn len(self) -> usize {
        ((self.0 % Self::CONTROL.0) as usize).min(MAX_PAYLOAD)
    }
}

/// What one module tells another, in order with its frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// The sender's later frames are in its ring.
    EnterRing,
    /// They are in the inbox again, and it has done with its ring.
    LeaveRing,
    /// The sender is reading our memory, and would like help. This names a slot of its claims, and the slot's use.
    Help(u32, u32),
}

impl Control {
    pub fn header(self) -> Header {
        bytemuck::cast(match self {
            Self::EnterRing => [1, 0, 0, 0],
            Self::LeaveRing => [2, 0, 0, 0],
            Self::Help(slot, serial) => [3, slot, serial, 0u32],
        })
    }

    pub fn parse(header: &Header) -> Option<Self> {
        match bytemuck::cast::<Header, [u32; 4]>(*header) {
            [1, ..] => Some(Self::EnterRing),
            [2, ..] => Some(Self::LeaveRing),
            [3, slot, serial, _] => Some(Self::Help(slot, serial)),
            _ => None,
        }
    }
}

/// Where `position` lies in a queue of `size` bytes, a power of two.
#[inline(always)]
pub fn offset(position: u64, size: usize) -> usize {
    position as usize & (size - 1)
}

/// The position of the line that follows `len` bytes at `position`.
#[inline(always)]
pub fn next(position: u64, len: usize, size: usize) -> u64 {
    position.wrapping_add(len.next_multiple_of(LINE).min(size - offset(position, size)) as u64)
}

#[inline(always)]
pub fn write_header(line: View, header: &Header) {
    // The caller has just stored the header as two words. One wide load of both would wait until every
    // earlier store, the previous frame's too, had reached the cache. The fence keeps the loads apart.
    line.write(HEADER_AT, &header[..8]);
    compiler_fence(SeqCst);
    line.write(HEADER_AT + 8, &header[8..]);
}

#[inline(always)]
pub fn header(line: View) -> Header {
    let mut header = [0; HEADER_LEN];
    header.copy_from_slice(line.bytes(HEADER_AT, HEADER_LEN));
    header
}
