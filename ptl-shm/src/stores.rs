//! Whether long payloads go into a ring through the caches, or past them.
//!
//! Up to Zen 4, lines move between two L3 caches at 2 to 4 GB/s, and by way of memory at 6 or more.
//! Within one cache, memory is the slower way. A virtual machine's cores move without its knowing, so the
//! producer finds the distance by timing its looks at a word that the consumer writes.

use std::time::{Duration, Instant};

/// A line comes in up to 40 ns from a core of the same cache, and in 100 ns or more from any other.
const FAR: Duration = Duration::from_nanos(75);
/// Shorter payloads are quicker through the caches at any distance.
const SHORTEST: usize = 4 << 10;
/// How many more looks have to speak for one way than for the other, to change to it.
const MAJORITY: u8 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stores {
    /// Whether the choice follows the distance.
    adapts: bool,
    bypass: bool,
    /// The looks that spoke against the choice, less those that spoke for it since.
    doubts: u8,
}

impl Stores {
    pub const ADAPTIVE: Self = Self { adapts: true, bypass: false, doubts: 0 };
    pub const BYPASSING: Self = Self { adapts: false, bypass: true, doubts: 0 };

    /// Whether the distance decides the way for `len` bytes.
    pub fn need_distance(self, len: usize) -> bool {
        self.adapts && len >= SHORTEST
    }

    pub fn bypass_caches(self, len: usize) -> bool {
        self.bypass && len >= SHORTEST
    }

    pub fn found_far(self) -> bool {
        self.adapts && self.bypass
    }

    /// Reads a word of the consumer's. If it is no longer `old`, its line has just made the journey.
    pub fn look(&mut self, old: u64, load: impl FnOnce() -> u64) -> u64 {
        let now = || {
            let now = Instant::now();
            rankwire_ptl::finish_accesses();
            now
        };
        now();
        let (first, second, value, third) = (now(), now(), load(), now());
        if value != old {
            self.note((third - second).saturating_sub(second - first));
        }
        value
    }

    fn note(&mut self, journey: Duration) {
        self.doubts =
            if (journey >= FAR) == self.bypass { self.doubts.saturating_sub(1) } else { self.doubts + 1 };
        if self.doubts == MAJORITY {
            (self.bypass, self.doubts) = (!self.bypass, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_follows_most_looks_and_no_single_one() {
        let mut stores = Stores::ADAPTIVE;
        let mut after = |nanos: &[u64]| {
            nanos.iter().for_each(|&journey| stores.note(Duration::from_nanos(journey)));
            stores.bypass_caches(SHORTEST)
        };
        assert!(!after(&[30, 9000, 30, 120, 30, 120, 120]));
        assert!(after(&[120]));
        assert!(after(&[30, 30, 120, 30]));
        assert!(!after(&[30]));
    }
}
