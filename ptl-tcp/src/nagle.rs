//! Letting the kernel join a quick run of short frames, each of which is written at once.
//!
//! A segment costs many times what its write does. So during such a run Nagle's rule is on: frames gather
//! while an earlier segment is unacknowledged, and they ask the peer to acknowledge as soon as it has read.
//! They are also pushed out regularly, which is sooner on a long path, and by the module's next turn.

use std::time::{Duration, Instant};

/// How many short frames in a row make a run.
const RUN: u32 = 32;
/// The same after a run of [`WORTH_IT`] frames or more. One that ends just after it began costs a segment's time.
const EARLY_RUN: u32 = 4;
const WORTH_IT: u32 = 10;
/// The longest payload that is short.
pub(crate) const SHORT: usize = 8 << 10;
/// A longer time between two frames, the write included, ends the run.
const PAUSE: Duration = Duration::from_micros(20);
/// How often a run's frames are pushed out.
const PUSH: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(crate) struct Nagle {
    /// The count of flushes when the run began.
    epoch: u64,
    frames: u32,
    /// Whether the frames before these were worth a run.
    is_early: bool,
    last: Option<Instant>,
    since: Option<Instant>,
}

impl Nagle {
    /// Whether Nagle's rule is to be on.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.since.is_some()
    }

    /// Whether the next frame may have to wait for the acknowledgement of this one.
    #[inline]
    pub fn needs_acks(&self) -> bool {
        self.last.is_some()
    }

    #[inline]
    pub fn end(&mut self) {
        let is_early = if self.frames == 0 { self.is_early } else { self.frames >= WORTH_IT };
        *self = Self { is_early, ..Self::default() };
    }

    /// Notes that a short frame is about to be written, after `epoch` flushes.
    #[inline]
    pub fn note(&mut self, epoch: u64, now: impl FnOnce() -> Instant) {
        if self.epoch != epoch {
            self.end();
            self.epoch = epoch;
        }
        self.frames = self.frames.saturating_add(1);
        if self.frames < if self.is_early { EARLY_RUN } else { RUN } {
            return;
        }
        let now = now();
        match self.last.replace(now).map(|last| now - last) {
            None => {}
            Some(gap) if gap > PAUSE => self.end(),
            Some(_) => self.since = self.since.or(Some(now)).filter(|&since| now - since < PUSH),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether frames gather after each of some that come `gap` apart, with a flush after each `burst`.
    fn gathering(frames: u32, gap: Duration, burst: u32) -> Vec<bool> {
        let (mut nagle, start) = (Nagle::default(), Instant::now());
        let after = |frame: u32| {
            nagle.note((frame / burst).into(), || start + gap * frame);
            nagle.is_on()
        };
        (0..frames).map(after).collect()
    }

    #[test]
    fn a_quick_run_gathers_and_is_pushed_out_regularly() {
        let on = gathering(RUN + 22, PUSH / 10, u32::MAX);
        let off: Vec<_> = (0..).zip(on).filter(|(_, on)| !on).map(|(frame, _)| frame).collect();
        assert_eq!(off, (0..RUN).chain([RUN + 10, RUN + 21]).collect::<Vec<_>>());
    }

    #[test]
    fn pauses_and_flushes_leave_every_frame_prompt() {
        assert!(!gathering(1000, 2 * PAUSE, u32::MAX).contains(&true));
        assert!(!gathering(1000, Duration::ZERO, WORTH_IT - 1).contains(&true));
    }

    #[test]
    fn bursts_that_are_worth_it_gather_from_the_second_on() {
        let on = gathering(3 * WORTH_IT, Duration::ZERO, WORTH_IT);
        let firsts: Vec<_> =
            on.chunks(WORTH_IT as usize).map(|burst| burst.iter().position(|&on| on)).collect();
        assert_eq!(firsts, [None, Some(EARLY_RUN as usize), Some(EARLY_RUN as usize)]);
    }
}
