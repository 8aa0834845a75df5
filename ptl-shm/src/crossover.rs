//! Whether a long message goes through the ring, or is copied once by the kernel.
//!
//! Where rings are the quicker way, there are two exceptions:
//!
//! - A sender that goes off to compute. A ring would wait for its return, while a single copy does without it.
//!   It is expected to do what it did after its last long message. In an exchange the peer needs it back anyway,
//!   so there a freshly written buffer keeps to the ring, which is far quicker for that between caches.
//!   So does one that is too long to have stayed in a cache.
//! - Between caches, a buffer that is sent again unchanged. A single copy then finds it in the receiver's cache, while
//!   a ring would carry every line across again. Only a ring that is in use finds the distance, which can change,
//!   so that finding lapses.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rankwire_ptl::PeerId;

/// The bytes that one finding rests on. Within them a ring notices a new distance.
const SAMPLE: usize = 2 << 20;
/// How long the finding stands that a ring leads to another cache. For a message of several samples it stands longer.
const RESPITE: Duration = Duration::from_millis(50);
/// A sender has left if its next turn comes later than a ring would have carried the message, within these bounds.
const RING_BYTES_PER_NANOSECOND: usize = 16;
const ABSENCE: (Duration, Duration) = (Duration::from_micros(20), Duration::from_micros(500));
/// From this length on, an unchanged buffer is no quicker to copy than a fresh one.
const UNCACHED: usize = 16 << 20;
/// How many buffers are remembered.
const RECENT: usize = 64;

/// A message's peer, address and length.
type Place = (PeerId, usize, usize);
/// Three samples of its body. A change that they miss costs only time.
type Print = [[u8; 8]; 3];

pub struct Crossover {
    /// The length from which the kernel copies in any case.
    pub length: usize,
    bytes: usize,
    found_far: Option<Instant>,
    recent: VecDeque<(Place, Print)>,
    /// By when a turn should follow the last message, if none has yet.
    turn_due: Option<Instant>,
    /// Whether the last such turn came later.
    leaves: bool,
}

impl Crossover {
    pub fn new(length: usize) -> Self {
        Self { length, bytes: 0, found_far: None, recent: VecDeque::new(), turn_due: None, leaves: false }
    }

    /// Notes a message for `peer`, and says whether it is an exception.
    pub fn is_exception(&mut self, peer: PeerId, bytes: &[u8], is_exchange: bool, now: Instant) -> bool {
        let carried = Duration::from_nanos((bytes.len() / RING_BYTES_PER_NANOSECOND) as u64);
        self.turn_due = Some(now + carried.clamp(ABSENCE.0, ABSENCE.1));
        let respite = RESPITE * (bytes.len() / SAMPLE).clamp(1, 32) as u32;
        let is_unchanged = self.is_unchanged(peer, bytes);
        (self.leaves && (!is_exchange || (is_unchanged && bytes.len() < UNCACHED)))
            || (is_unchanged && self.found_far.is_some_and(|found| now - found < respite))
    }

    #[inline]
    pub fn note_turn(&mut self, now: impl FnOnce() -> Instant) {
        if let Some(due) = self.turn_due.take() {
            self.leaves = now() > due;
        }
    }

    /// Notes a message, and says whether the peer had the same one lately.
    fn is_unchanged(&mut self, peer: PeerId, bytes: &[u8]) -> bool {
        let place = (peer, bytes.as_ptr().addr(), bytes.len());
        let sample = |quarter| bytes[bytes.len() / 4 * quarter..].first_chunk().copied().unwrap_or_default();
        let print = [1, 2, 3].map(sample);
        if let Some((_, last)) = self.recent.iter_mut().find(|(known, _)| *known == place) {
            return std::mem::replace(last, print) == print;
        }
        self.recent.truncate(RECENT - 1);
        self.recent.push_front((place, print));
        false
    }

    /// Notes that a fragment of `len` bytes went through a ring to another cache.
    pub fn note_far(&mut self, len: usize, now: impl FnOnce() -> Instant) {
        self.bytes += len;
        if self.bytes >= SAMPLE {
            (self.bytes, self.found_far) = (0, Some(now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_between_caches_give_way_for_a_while() {
        let (mut crossover, start, bytes) = (Crossover::new(4 << 20), Instant::now(), [0; 100]);
        let twice = |crossover: &mut Crossover, now| {
            [(); 2].map(|()| crossover.is_exception(PeerId(1), &bytes, false, now))
        };
        crossover.note_far(SAMPLE / 2, || start);
        assert_eq!(twice(&mut crossover, start), [false, false]);
        crossover.note_far(SAMPLE / 2, || start);
        assert_eq!(twice(&mut crossover, start), [true, true]);
        assert_eq!(twice(&mut crossover, start + RESPITE), [false, false]);
    }

    #[test]
    fn a_sender_is_expected_to_leave_if_it_did_the_last_time() {
        let (mut crossover, start, bytes) = (Crossover::new(4 << 20), Instant::now(), vec![0; 1 << 20]);
        let mut send_and_stay_away = |micros| {
            let is_exception = crossover.is_exception(PeerId(1), &bytes, false, start);
            crossover.note_turn(|| start + Duration::from_micros(micros));
            crossover.note_turn(|| start + Duration::from_secs(1));
            is_exception
        };
        assert_eq!([1, 100, 100, 40, 1].map(&mut send_and_stay_away), [false, false, true, true, false]);
    }

    #[test]
    fn a_fresh_buffer_in_an_exchange_takes_the_ring_although_its_sender_leaves() {
        let (mut crossover, start) = (Crossover::new(4 << 20), Instant::now());
        let mut bytes = [0; 100];
        let mut send_and_leave = |(value, is_exchange)| {
            bytes.fill(value);
            let is_exception = crossover.is_exception(PeerId(1), &bytes, is_exchange, start);
            crossover.note_turn(|| start + Duration::from_secs(1));
            is_exception
        };
        let sends = [(0, true), (1, true), (1, true), (2, false)];
        assert_eq!(sends.map(&mut send_and_leave), [false, false, true, true]);
    }

    #[test]
    fn so_does_one_that_no_cache_holds() {
        let (mut crossover, start, bytes) = (Crossover::new(usize::MAX), Instant::now(), vec![0; UNCACHED]);
        let mut send_and_leave = |is_exchange| {
            let is_exception = crossover.is_exception(PeerId(1), &bytes, is_exchange, start);
            crossover.note_turn(|| start + Duration::from_secs(1));
            is_exception
        };
        assert_eq!([true, true, false].map(&mut send_and_leave), [false, false, true]);
    }

    #[test]
    fn only_what_a_peer_had_lately_counts_as_cached() {
        let (mut crossover, start, mut bytes) = (Crossover::new(4 << 20), Instant::now(), [0; 100]);
        crossover.note_far(SAMPLE, || start);
        let mut is_cached = |peer, bytes: &[u8]| crossover.is_exception(PeerId(peer), bytes, false, start);
        assert!(!is_cached(1, &bytes) && !is_cached(2, &bytes) && is_cached(1, &bytes));
        bytes.fill(1);
        assert!(!is_cached(1, &bytes) && is_cached(1, &bytes));
        assert!((0..RECENT).all(|len| !is_cached(1, &bytes[..len])));
        assert!(!is_cached(1, &bytes));
    }
}
