//! A queue from one sender to one receiver, with no fence or locked instruction for a frame.
//!
//! A record's first word is its flag: the record's position and its length. The consumer polls that
//! word, so a short frame moves one cache line. A flag from the lap before has another position.
//!
//! A long frame is flagged as *unfinished* after its first piece, and its first line then says how much
//! of it is there. So the consumer can copy it out while the producer still copies it in.

mod consumer;
mod producer;
mod shuttles;
mod way;

pub use consumer::{Arrival, Consumer};
pub use producer::Producer;
use rankwire_ptl::{Outlet, Stamp};
pub use shuttles::Shuttles;

use crate::record::{self, LINE, MAX_PAYLOAD, SLACK};

/// The position up to which the consumer has released records.
const HEAD: usize = 0;
/// Nonzero while the producer wants to be woken by a release.
const WAITING: usize = 8;
const DATA: usize = 2 * LINE;
/// In a flag: the payload is still being written. Below this is its length, plus one.
const UNFINISHED: usize = 1 << (Stamp::FREE_BITS - 1);

const _: () = assert!(Outlet::LONGEST == record::ONE_LINE && MAX_PAYLOAD + 1 < UNFINISHED);

/// The bytes that a ring of `size` takes.
pub const fn footprint(size: usize) -> usize {
    DATA + size + SLACK
}

/// The size of a ring of about `wanted` bytes for payloads of up to `max_payload`. The consumer
/// holds back less than a quarter, so a drained ring always has room.
pub fn size_for(wanted: usize, max_payload: usize) -> usize {
    wanted.max(2 * record::span(max_payload)).next_power_of_two()
}
