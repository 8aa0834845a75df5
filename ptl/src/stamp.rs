//! How the reader of an outlet's ring and shuttles knows the next frame.

use crate::outlet::LINE;

/// The part of a flag that says which frame it is for: the bytes that went through the ring before it, the
/// trips that shuttles made before it, and whether it lies in the sender's shuttle 2.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp(pub u64);

impl Stamp {
    /// The low bits of a flag, which a stamp leaves free.
    pub const FREE_BITS: u32 = 18;
    /// At most two trips are unread, so two bits order them.
    const TRIPS: u64 = 3 << (Self::FREE_BITS + 1);

    /// The stamp after `bytes` more of the ring, which are whole lines.
    #[inline(always)]
    pub fn after(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes << (Self::FREE_BITS + 3 - LINE.ilog2())))
    }

    /// The stamp after one more trip.
    #[inline(always)]
    pub fn after_trip(self) -> Self {
        Self(self.0 & !Self::TRIPS | self.0.wrapping_add(2 << Self::FREE_BITS) & Self::TRIPS)
    }

    /// The same in the sender's shuttle 1 or 2.
    #[inline(always)]
    pub fn in_shuttle(self, shuttle: u64) -> Self {
        Self(self.0 | (shuttle & 2) << (Self::FREE_BITS - 1))
    }
}
