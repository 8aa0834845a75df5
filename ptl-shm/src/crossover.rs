//! Whether a long message goes through the ring, or is copied once by the kernel.
//!
//! A ring is the quicker way only between cores that share a cache, and a virtual machine's cores move
//! without its knowing. So copies into rings are timed, and while they are slow the kernel takes over.

use std::time::{Duration, Instant};

/// Between caches a ring manages about 4, and within one 12 to 20.
const SLOW_BYTES_PER_NANO: u128 = 6;
/// The bytes that one verdict rests on.
const SAMPLE: usize = 1 << 20;
/// How long a verdict against the ring stands, before it is tried again.
const RESPITE: Duration = Duration::from_millis(50);

pub struct Crossover {
    /// The length from which the kernel copies in any case.
    pub length: usize,
    bytes: usize,
    spent: Duration,
    slow_until: Option<Instant>,
}

impl Crossover {
    pub fn new(length: usize) -> Self {
        Self { length, bytes: 0, spent: Duration::ZERO, slow_until: None }
    }

    pub fn prefers_single_copy(&self, len: usize, now: impl FnOnce() -> Instant) -> bool {
        len >= self.length || self.slow_until.is_some_and(|until| now() < until)
    }

    /// Notes that a fragment of `len` bytes was copied into a ring between two times.
    pub fn note(&mut self, len: usize, began: Instant, ended: Instant) {
        self.bytes += len;
        self.spent += ended - began;
        if self.bytes >= SAMPLE {
            let is_slow = (self.bytes as u128) < SLOW_BYTES_PER_NANO * self.spent.as_nanos();
            *self = Self { slow_until: is_slow.then(|| ended + RESPITE), ..Self::new(self.length) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_rings_give_way_for_a_while() {
        let (mut crossover, start) = (Crossover::new(2 << 20), Instant::now());
        let after = |micros| start + Duration::from_micros(micros);
        crossover.note(1 << 20, start, after(60));
        assert!(!crossover.prefers_single_copy(1 << 20, || after(61)));
        assert!(crossover.prefers_single_copy(2 << 20, || after(61)));
        crossover.note(1 << 20, after(100), after(350));
        assert!(crossover.prefers_single_copy(1 << 20, || after(351)));
        assert!(!crossover.prefers_single_copy(1 << 20, || after(350) + RESPITE));
    }
}
