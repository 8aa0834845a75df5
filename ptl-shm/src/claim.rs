//! How a rank that reads or writes a region shares that copy with the region's owner.
//!
//! This *visitor* posts a request in a slot of its own, and takes chunks from the front. The owner, if it is polling,
//! takes them from the back. A claim is a loan: the request and the visitor's buffer stay in place until the owner
//! has finished every chunk that it claimed. So the owner claims first, and reads the request after.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::area::{Area, View};
use crate::record::LINE;

/// How many copies can be shared at once.
pub const SLOTS: usize = 256;
pub const TABLE_LEN: usize = SLOTS * LINE;

/// From the top: 32 bits that tell this use of the slot from others, the first unclaimed chunk, and one past the last.
const RANGE: usize = 0;
/// The chunks that the owner has finished in the low half, and those of them that it refused above.
const FINISHED: usize = 8;
const REQUEST: usize = 16;

fn unclaimed(word: u64) -> std::ops::Range<u16> {
    (word >> 16) as u16..word as u16
}

/// What a visitor asks of a region's owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub region: u64,
    pub offset: u64,
    pub len: u64,
    pub chunk: u64,
    /// The address of the visitor's end.
    pub buffer: u64,
    pub is_write: bool,
}

pub struct Slot<'a>(View<'a>);

impl<'a> Slot<'a> {
    pub fn new(table: &'a Area, index: usize) -> Self {
        Self(table.view(index % SLOTS * LINE, LINE))
    }

    /// Visitor: opens a request.
    pub fn post(&self, serial: u32, request: Request, chunks: u16) {
        let Request { region, offset, len, chunk, buffer, is_write } = request;
        for (index, value) in [region, offset, len, chunk, buffer, is_write.into()].into_iter().enumerate() {
            self.0.word(REQUEST + 8 * index).store(value, Relaxed);
        }
        self.0.word(FINISHED).store(0, Relaxed);
        self.0.word(RANGE).store(u64::from(serial) << 32 | u64::from(chunks), Release);
    }

    /// Visitor: claims the next chunk, or returns the first of those that the owner claimed.
    pub fn claim_front(&self) -> Result<(), u16> {
        let take = |word| (!unclaimed(word).is_empty()).then(|| word + (1 << 16));
        self.0.word(RANGE).fetch_update(Relaxed, Relaxed, take).map(drop).map_err(|word| unclaimed(word).end)
    }

    /// Visitor: withdraws the unclaimed chunks, and returns the first of those that the owner claimed.
    pub fn withdraw(&self) -> u16 {
        unclaimed(self.0.word(RANGE).swap(0, Relaxed)).end
    }

    /// Visitor: once the owner is through with its `claimed` chunks, whether it copied them all.
    pub fn outcome(&self, claimed: u16) -> Option<bool> {
        let word = self.0.word(FINISHED).load(Acquire);
        (word as u32 >= claimed.into()).then_some(word >> 32 == 0)
    }

    /// Owner: claims the last chunk, if the slot still has the request that it was told of.
    pub fn claim_back(&self, serial: u32) -> Option<(u16, Request)> {
        let take = |word: u64| (word >> 32 == serial.into() && !unclaimed(word).is_empty()).then(|| word - 1);
        let index = unclaimed(self.0.word(RANGE).fetch_update(Acquire, Relaxed, take).ok()?).end - 1;
        let [region, offset, len, chunk, buffer, is_write] =
            std::array::from_fn(|index| self.0.word(REQUEST + 8 * index).load(Relaxed));
        Some((index, Request { region, offset, len, chunk, buffer, is_write: is_write != 0 }))
    }

    /// Owner: ends its claim.
    pub fn finish(&self, copied: bool) {
        self.0.word(FINISHED).fetch_add(if copied { 1 } else { 1 << 32 | 1 }, Release);
    }
}
