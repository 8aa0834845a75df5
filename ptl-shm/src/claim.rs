//! How a reader and the owner of a region share one copy.
//!
//! The reader posts a request and takes chunks from the front; the owner, if it is polling, takes
//! them from the back. A claim is a loan: the request and the destination stay in place until the
//! owner has finished every chunk that it claimed. So the owner claims first, and reads the request after.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::area::Area;
use crate::record::LINE;

/// The owner holds one claim at a time, so with two slots the reader never waits for one.
pub const SLOTS: usize = 2;
pub const FOOTPRINT: usize = SLOTS * SLOT_LEN;
/// Where in a slot the request goes.
pub const REQUEST: usize = 16;

const SLOT_LEN: usize = 2 * LINE;
/// The unclaimed chunks: the first in the high half, one past the last in the low half.
const RANGE: usize = 0;
/// The chunks that the owner has finished in the low half, and those of them that it refused above.
const FINISHED: usize = 8;
const HIGH: u64 = 1 << 32;

fn halves(word: u64) -> (u32, u32) {
    ((word >> 32) as u32, word as u32)
}

#[derive(Clone)]
pub struct Slot(pub Area);

impl Slot {
    pub fn all(claims: &Area) -> [Self; SLOTS] {
        std::array::from_fn(|index| Self(claims.part(index * SLOT_LEN, SLOT_LEN)))
    }

    /// Reader: opens the request that it wrote, keeping the first of its chunks.
    pub fn post(&self, chunks: u32) {
        self.0.word(FINISHED).store(0, Relaxed);
        self.0.word(RANGE).store(HIGH | u64::from(chunks), Release);
    }

    /// Reader: claims the next chunk, or returns the first of those that the owner claimed.
    pub fn claim_front(&self) -> Result<(), u32> {
        let take = |word| (halves(word).0 < halves(word).1).then(|| word + HIGH);
        self.0.word(RANGE).fetch_update(Relaxed, Relaxed, take).map(drop).map_err(|word| halves(word).1)
    }

    /// Reader: withdraws the unclaimed chunks, and returns the first of those that the owner claimed.
    pub fn withdraw(&self) -> u32 {
        halves(self.0.word(RANGE).swap(0, Relaxed)).1
    }

    /// Reader: once the owner is through with its `claimed` chunks, whether it copied them all.
    pub fn outcome(&self, claimed: u32) -> Option<bool> {
        let (refused, finished) = halves(self.0.word(FINISHED).load(Acquire));
        (finished >= claimed).then_some(refused == 0)
    }

    /// Owner: whether there is a chunk to claim.
    #[inline]
    pub fn is_open(&self) -> bool {
        let (front, back) = halves(self.0.word(RANGE).load(Relaxed));
        front < back
    }

    /// Owner: claims the last chunk.
    #[inline]
    pub fn claim_back(&self) -> Option<u32> {
        let take = |word| (halves(word).0 < halves(word).1).then(|| word - 1);
        self.0.word(RANGE).fetch_update(Acquire, Relaxed, take).ok().map(|word| halves(word).1 - 1)
    }

    /// Owner: ends its claim.
    pub fn finish(&self, copied: bool) {
        self.0.word(FINISHED).fetch_add(if copied { 1 } else { HIGH + 1 }, Release);
    }
}
