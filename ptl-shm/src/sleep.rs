//! The word through which a rank's peers learn that it sleeps.
//!
//! A sender publishes and then reads the word; a sleeper writes the word and then looks for work. Both need a
//! fence in between, but the sender's would cost it most of its rate. So a rank that is busy receiving clears
//! `FENCED`, and its senders leave theirs out. A frame that was on its way as the bit was set again may then wake
//! nobody, so no sleep lasts beyond [`SETTLING`] after that.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crate::area::{Area, fence};

const FENCED: u64 = 1;
const ASLEEP: u64 = 2;

/// A store reaches other cores within microseconds, and before its thread loses the core. This is far longer.
const SETTLING: Duration = Duration::from_millis(1);

/// The owner's side of the word.
pub struct Sleeper {
    area: Area,
    fenced: bool,
    may_unfence: bool,
    /// When all that was sent with no fence will be visible, unless that is past.
    settled: Option<Instant>,
}

impl Sleeper {
    pub fn new(area: Area, may_unfence: bool) -> Self {
        area.word(0).store(FENCED, Relaxed);
        Self { area, fenced: true, may_unfence, settled: None }
    }

    /// Notes that many frames have come.
    pub fn unfence(&mut self) {
        if self.fenced && self.may_unfence {
            self.fenced = false;
            self.area.word(0).store(0, Relaxed);
        }
    }

    /// After this, work is visible, or will wake us, or will be visible at the time that is returned.
    pub fn arm(&mut self) -> Option<Instant> {
        self.area.word(0).fetch_or(FENCED | ASLEEP, Relaxed);
        fence(SeqCst);
        if !std::mem::replace(&mut self.fenced, true) {
            self.settled = Some(Instant::now() + SETTLING);
        }
        self.settled.take_if(|settled| *settled <= Instant::now());
        self.settled
    }

    pub fn disarm(&mut self) {
        self.area.word(0).fetch_and(!ASLEEP, Relaxed);
    }
}

/// A peer's side of the word.
#[derive(Clone)]
pub struct Waker(Area);

impl Waker {
    pub fn new(area: Area) -> Self {
        Self(area)
    }

    /// Called after publishing work. Unless this is so, the owner will see it unasked.
    #[inline(always)]
    pub fn is_fenced(&self) -> bool {
        std::sync::atomic::compiler_fence(SeqCst);
        self.0.word(0).load(Relaxed) != 0
    }

    /// Called after publishing work. Of those who find the owner asleep, one is told to wake it.
    #[inline]
    pub fn must_wake(&self) -> bool {
        if !self.is_fenced() {
            return false;
        }
        fence(SeqCst);
        let word = self.0.word(0);
        word.load(Relaxed) & ASLEEP != 0 && word.fetch_and(!ASLEEP, Relaxed) & ASLEEP != 0
    }
}
