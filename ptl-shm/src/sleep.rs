//! The word through which a rank's peers learn that it sleeps.
//!
//! A sender publishes and then reads the word; a sleeper writes the word and then looks for work.
//! Both need a fence in between. While `FENCED` is clear, senders leave theirs out, and the sleeper
//! makes up for it with one `membarrier` call when it sets the bit.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::area::Area;
use crate::barrier::{self, fence};

const FENCED: u64 = 1;
const ASLEEP: u64 = 2;

/// The owner's side of the word.
pub struct Sleeper {
    area: Area,
    fenced: bool,
    /// The frames since the last sleep.
    run: usize,
    unfence_after: usize,
}

impl Sleeper {
    /// Starts fenced, and stays so if `unfence_after` is 0.
    pub fn new(area: Area, unfence_after: usize) -> Self {
        area.word(0).store(FENCED, Relaxed);
        Self { area, fenced: true, run: 0, unfence_after }
    }

    /// Counts frames that were received awake.
    #[inline]
    pub fn received(&mut self, frames: usize) {
        if self.fenced && self.unfence_after != 0 {
            self.run += frames;
            if self.run >= self.unfence_after {
                self.fenced = false;
                self.area.word(0).store(0, Relaxed);
            }
        }
    }

    /// After this, work is either visible or will wake us. If the kernel refuses its part the result
    /// is `false`, and this one sleep has to be short.
    pub fn arm(&mut self) -> bool {
        self.area.word(0).swap(FENCED | ASLEEP, Relaxed);
        fence(SeqCst);
        self.run = 0;
        let sound = std::mem::replace(&mut self.fenced, true) || barrier::heavy();
        if !sound {
            self.unfence_after = 0;
        }
        sound
    }

    pub fn disarm(&mut self) {
        self.area.word(0).store(FENCED, Relaxed);
    }
}

/// A peer's side of the word.
#[derive(Clone)]
pub struct Waker {
    area: Area,
    /// `FENCED` if `membarrier` does not reach this process.
    always: u64,
}

impl Waker {
    pub fn new(area: Area, registered: bool) -> Self {
        Self { area, always: if registered { 0 } else { FENCED } }
    }

    /// The word, if it being 0 is all that [`Waker::is_fenced`] asks.
    pub fn decisive_word(&self) -> Option<&Area> {
        (self.always == 0).then_some(&self.area)
    }

    /// Called after publishing work. Unless this is so, the owner will see it unasked.
    #[inline(always)]
    pub fn is_fenced(&self) -> bool {
        barrier::light();
        self.area.word(0).load(Relaxed) | self.always != 0
    }

    /// Called after publishing work. Of those who find the owner asleep, one is told to wake it.
    #[inline]
    pub fn must_wake(&self) -> bool {
        if !self.is_fenced() {
            return false;
        }
        fence(SeqCst);
        let word = self.area.word(0);
        word.load(Relaxed) & ASLEEP != 0 && word.fetch_and(!ASLEEP, Relaxed) & ASLEEP != 0
    }
}
