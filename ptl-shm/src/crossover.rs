//! Whether a long message goes through the ring, or is copied once by the kernel.
//!
//! Where rings are the quicker way, there is one exception: between caches, a buffer that is sent again unchanged.
//! A single copy then finds it in the receiver's cache, while a ring would carry every line across again.
//! Only a ring that is in use finds the distance, which can change, so that finding lapses.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rankwire_ptl::PeerId;

/// The bytes that one finding rests on. Within them a ring notices a new distance.
const SAMPLE: usize = 2 << 20;
/// How long the finding stands that a ring leads to another cache. For a message of several samples it stands longer.
const RESPITE: Duration = Duration::from_millis(50);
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
}

impl Crossover {
    pub fn new(length: usize) -> Self {
        Self { length, bytes: 0, found_far: None, recent: VecDeque::new() }
    }

    /// Notes a message for `peer`, and says whether it is the exception.
    pub fn is_cached_afar(&mut self, peer: PeerId, bytes: &[u8], now: impl FnOnce() -> Instant) -> bool {
        let Some(found_far) = self.found_far else { return false };
        let respite = RESPITE * (bytes.len() / SAMPLE).clamp(1, 32) as u32;
        let place = (peer, bytes.as_ptr().addr(), bytes.len());
        let sample = |quarter| bytes[bytes.len() / 4 * quarter..].first_chunk().copied().unwrap_or_default();
        let print = [1, 2, 3].map(sample);
        if let Some((_, last)) = self.recent.iter_mut().find(|(known, _)| *known == place) {
            return std::mem::replace(last, print) == print && now() - found_far < respite;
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
            [(); 2].map(|()| crossover.is_cached_afar(PeerId(1), &bytes, || now))
        };
        crossover.note_far(SAMPLE / 2, || start);
        assert_eq!(twice(&mut crossover, start), [false, false]);
        crossover.note_far(SAMPLE / 2, || start);
        assert_eq!(twice(&mut crossover, start), [false, true]);
        assert_eq!(twice(&mut crossover, start + RESPITE), [false, false]);
    }

    #[test]
    fn only_what_a_peer_had_lately_counts_as_cached() {
        let (mut crossover, start, mut bytes) = (Crossover::new(4 << 20), Instant::now(), [0; 100]);
        crossover.note_far(SAMPLE, || start);
        let mut is_cached = |peer, bytes: &[u8]| crossover.is_cached_afar(PeerId(peer), bytes, || start);
        assert!(!is_cached(1, &bytes) && !is_cached(2, &bytes) && is_cached(1, &bytes));
        bytes.fill(1);
        assert!(!is_cached(1, &bytes) && is_cached(1, &bytes));
        assert!((0..RECENT).all(|len| !is_cached(1, &bytes[..len])));
        assert!(!is_cached(1, &bytes));
    }
}
