//! Whether a long message goes through the ring, or is copied once by the kernel.
//!
//! A ring is the quicker way only between cores that share a cache. Only a ring that is in use finds their
//! distance, which can change, so a verdict against it lapses.

use std::time::{Duration, Instant};

/// The bytes that one verdict rests on. Within them a ring notices a new distance.
const SAMPLE: usize = 2 << 20;
/// How long a verdict against the ring stands, before it is tried again.
const RESPITE: Duration = Duration::from_millis(50);

pub struct Crossover {
    /// The length from which the kernel copies in any case.
    pub length: usize,
    bytes: usize,
    far_until: Option<Instant>,
}

impl Crossover {
    pub fn new(length: usize) -> Self {
        Self { length, bytes: 0, far_until: None }
    }

    pub fn prefers_single_copy(&self, len: usize, now: impl FnOnce() -> Instant) -> bool {
        len >= self.length || self.far_until.is_some_and(|until| now() < until)
    }

    /// Notes that a fragment of `len` bytes went through a ring to another cache.
    pub fn note_far(&mut self, len: usize, now: impl FnOnce() -> Instant) {
        self.bytes += len;
        if self.bytes >= SAMPLE {
            (self.bytes, self.far_until) = (0, Some(now() + RESPITE));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_between_caches_give_way_for_a_while() {
        let (mut crossover, start) = (Crossover::new(4 << 20), Instant::now());
        crossover.note_far(SAMPLE / 2, || start);
        assert!(!crossover.prefers_single_copy(1 << 20, || start));
        assert!(crossover.prefers_single_copy(4 << 20, || start));
        crossover.note_far(SAMPLE / 2, || start);
        assert!(crossover.prefers_single_copy(1 << 20, || start));
        assert!(!crossover.prefers_single_copy(1 << 20, || start + RESPITE));
    }
}
