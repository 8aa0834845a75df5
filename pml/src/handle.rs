//! The names of requests and messages: a slot in their table, and the generation of its use.

use std::num::NonZeroU64;

/// The generations of a message run from 1 up to this, and wrap.
const LAST_GENERATION: u64 = (1 << 15) - 1;

fn first(slot: u32) -> u64 {
    1 << 32 | u64::from(slot)
}

fn next(bits: u64) -> u64 {
    if bits >> 32 == LAST_GENERATION { first(bits as u32) } else { bits + (1 << 32) }
}

/// Names a request, here and on the wire. It fits a C `int`: two set bits, a generation of six, and the slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(u64);

impl RequestId {
    /// How many slots can be named.
    pub const SLOTS: usize = 1 << 24;
    /// No id is a lower number.
    pub const LOWEST_BITS: u64 = 0b11 << 30;

    /// The id as a number, which is below 2^32.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// An id from any number. One that names no request is refused where it is used.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub(crate) fn first(slot: u32) -> Self {
        Self(Self::LOWEST_BITS | u64::from(slot))
    }

    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        Self(u64::from((self.0 as u32).wrapping_add(Self::SLOTS as u32) | Self::LOWEST_BITS as u32))
    }

    /// No two requests that are open at once have the same.
    #[inline]
    pub fn slot(self) -> u32 {
        self.0 as u32 % Self::SLOTS as u32
    }
}

/// Names a message that was claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId(NonZeroU64);

impl MessageId {
    /// The id as a number: at least 2^32, and below 2^47.
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// An id from any number. One that names no claimed message is refused where it is used.
    pub fn from_bits(bits: u64) -> Self {
        Self(NonZeroU64::new(bits).unwrap_or(NonZeroU64::MAX))
    }

    pub(crate) fn first(slot: u32) -> Self {
        Self::from_bits(first(slot))
    }

    pub(crate) fn next(self) -> Self {
        Self::from_bits(next(self.to_bits()))
    }

    pub(crate) fn slot(self) -> u32 {
        self.0.get() as u32
    }
}
