//! Reading less often while short frames trickle in, or a long one has far to go.
//!
//! Each read locks the socket and may send an acknowledgement, both of which slow a sender on this host
//! down. So a rank that only listens to a stream of short frames lets a few gather.

use std::time::{Duration, Instant};

/// How many short reads, with nothing sent in between, make a trickle.
const STREAK: u32 = 32;
/// A read of this many bytes of payload is not short.
const LONG: u64 = 2 << 10;
const REST: Duration = Duration::from_micros(20);
/// With this much of a frame to come, its end is further off than the rest that is taken then.
const BULK: usize = 256 << 10;
const BULK_REST: Duration = Duration::from_micros(6);

#[derive(Default)]
pub(crate) struct Trickle {
    short_reads: u32,
    resting_until: Option<Instant>,
}

impl Trickle {
    /// Something was sent, and an answer may follow.
    #[inline]
    pub fn end(&mut self) {
        *self = Self::default();
    }

    /// Notes a turn that read `bytes` of payload.
    #[inline]
    pub fn note(&mut self, bytes: u64, now: impl FnOnce() -> Instant) {
        self.short_reads = if bytes < LONG { self.short_reads.saturating_add(1) } else { 0 };
        self.resting_until = (self.short_reads >= STREAK).then(|| now() + REST);
    }

    /// Notes a turn that found no new frame, and left `missing` bytes of one to come.
    #[inline]
    pub fn await_bulk(&mut self, missing: usize, now: impl FnOnce() -> Instant) {
        if missing >= BULK {
            self.resting_until = Some(now() + BULK_REST);
        }
    }

    /// Whether this turn should leave the sockets alone.
    #[inline]
    pub fn rests(&mut self, now: impl FnOnce() -> Instant) -> bool {
        self.resting_until = self.resting_until.filter(|&until| now() < until);
        self.resting_until.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rank_that_listens_to_short_frames_rests_and_only_briefly() {
        let (mut trickle, now) = (Trickle::default(), Instant::now());
        let listen = |trickle: &mut Trickle, reads, bytes| {
            (0..reads).for_each(|_| trickle.note(bytes, || now));
            trickle.rests(|| now)
        };
        assert!(!listen(&mut trickle, STREAK - 1, 8));
        assert!(listen(&mut trickle, 1, 8));
        assert!(!trickle.rests(|| now + REST));
        assert!(!listen(&mut trickle, STREAK, LONG));
        assert!(listen(&mut trickle, STREAK, 8));
        trickle.end();
        assert!(!listen(&mut trickle, 1, 8));
    }

    #[test]
    fn the_end_of_a_long_frame_is_read_without_rest() {
        let (mut trickle, now) = (Trickle::default(), Instant::now());
        trickle.await_bulk(BULK, || now);
        assert!(trickle.rests(|| now) && !trickle.rests(|| now + BULK_REST));
        trickle.await_bulk(BULK - 1, || now);
        assert!(!trickle.rests(|| now));
    }
}
