//! The word through which a rank's peers learn that it sleeps, or that it is idle on a shared core.
//!
//! A sender publishes and then reads the word; a sleeper writes the word and then looks for work.
//! Both need a fence in between. While `FENCED` is clear, senders leave theirs out, and the sleeper
//! makes up for it with one `membarrier` call when it sets the bit.
//!
//! A rank is counted in [`Cores`] unless it is `IDLE`. Whoever clears that bit counts it again.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rankwire_ptl::{Demand, Stance};

use crate::area::Area;
use crate::barrier::{self, fence};
use crate::cores::Cores;

const FENCED: u64 = 1;
const ASLEEP: u64 = 2;
const IDLE: u64 = 4;
/// The bits from here on hold an idle rank's core.
const CORE_SHIFT: u32 = 32;

/// Where a rank is counted.
struct Seat {
    cores: Cores,
    core: u32,
    /// Every peer would count it again.
    may_idle: bool,
}

/// The owner's side of the word.
pub struct Sleeper {
    area: Area,
    fenced: bool,
    /// The frames since the last sleep.
    run: usize,
    unfence_after: usize,
    seat: Option<Seat>,
}

impl Sleeper {
    /// Starts fenced, and stays so if `unfence_after` is 0.
    pub fn new(area: Area, unfence_after: usize) -> Self {
        area.word(0).store(FENCED, Relaxed);
        Self { area, fenced: true, run: 0, unfence_after, seat: None }
    }

    /// Counts the rank on `core`. From now on it stays fenced.
    pub fn take_seat(&mut self, cores: Cores, core: u32) {
        cores.enter(core);
        (self.unfence_after, self.seat) = (0, Some(Seat { cores, core, may_idle: true }));
    }

    /// Notes a new peer.
    pub fn meet(&mut self, peer: &Waker) {
        if let Some(seat) = &mut self.seat {
            seat.may_idle &= peer.cores.is_some();
        }
    }

    /// After [`Demand::Unsettled`], work is either visible or will have us counted.
    pub fn share_core(&mut self, stance: Stance, current_core: impl FnOnce() -> u32) -> Demand {
        let Some(Seat { cores, core: seat, may_idle }) = &mut self.seat else { return Demand::Unknown };
        let (word, core) = (self.area.word(0), current_core());
        let (before, is_idle) = (std::mem::replace(seat, core), word.load(Relaxed) & IDLE != 0);
        if stance == Stance::Busy || !*may_idle {
            if is_idle && word.fetch_and(!IDLE, Relaxed) & IDLE != 0 {
                cores.enter(core);
            } else if before != core {
                cores.enter(core);
                cores.leave(before);
            }
            return Demand::Unknown;
        }
        if !is_idle || before != core {
            if word.swap(FENCED | IDLE | u64::from(core) << CORE_SHIFT, Relaxed) & IDLE == 0 {
                cores.leave(before);
            }
            fence(SeqCst);
            return Demand::Unsettled;
        }
        if stance == Stance::Disappointed {
            cores.distrust(core);
        }
        cores.demand(core)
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
        self.area.word(0).fetch_or(FENCED | ASLEEP, Relaxed);
        fence(SeqCst);
        self.run = 0;
        let sound = std::mem::replace(&mut self.fenced, true) || barrier::heavy();
        if !sound {
            self.unfence_after = 0;
        }
        sound
    }

    pub fn disarm(&mut self) {
        self.area.word(0).fetch_and(!ASLEEP, Relaxed);
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        if let Some(seat) = &self.seat
            && self.area.word(0).fetch_and(!IDLE, Relaxed) & IDLE == 0
        {
            seat.cores.leave(seat.core);
        }
    }
}

/// A peer's side of the word.
#[derive(Clone)]
pub struct Waker {
    area: Area,
    /// `FENCED` if `membarrier` does not reach this process.
    always: u64,
    /// The counts, if the owner has the same.
    pub cores: Option<Cores>,
}

impl Waker {
    pub fn new(area: Area, registered: bool) -> Self {
        Self { area, always: if registered { 0 } else { FENCED }, cores: None }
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
        self.area.word(0).load(Relaxed) & (ASLEEP | IDLE) != 0 && self.rouse()
    }

    fn rouse(&self) -> bool {
        let ended = if self.cores.is_some() { ASLEEP | IDLE } else { ASLEEP };
        let word = self.area.word(0).fetch_and(!ended, Relaxed);
        if let Some(cores) = self.cores.as_ref().filter(|_| word & IDLE != 0) {
            cores.enter((word >> CORE_SHIFT) as u32);
        }
        word & ASLEEP != 0
    }
}
