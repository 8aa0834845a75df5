//! How many of a job's ranks want each of the host's cores, where ranks outnumber them.
//!
//! The counts only steer waiting. A wrong one costs time, and never a message.

use std::sync::atomic::Ordering::Relaxed;

use rankwire_ptl::Demand;

use crate::area::Area;
use crate::record::LINE;

/// Cores with higher numbers share the lines of these.
const CORES: usize = 1024;
/// Two lines, as processors fetch them in pairs.
const STRIDE: usize = 2 * LINE;
pub const FOOTPRINT: usize = CORES * STRIDE;

/// The words of one core: the ranks that want it, and the asks that are still to go unanswered.
const WANTING: usize = 0;
const SILENCE: usize = 8;
/// So many asks take about ten times as long as keeping a core in vain.
const LONGEST_SILENCE: u64 = 256;

#[derive(Clone)]
pub struct Cores {
    area: Area,
    /// Tells these counts from another job's. It is not 0.
    pub id: u64,
}

impl Cores {
    pub fn new(area: Area, id: u64) -> Self {
        Self { area, id: id.max(1) }
    }

    fn at(core: u32, word: usize) -> usize {
        core as usize % CORES * STRIDE + word
    }

    pub fn enter(&self, core: u32) {
        self.area.word(Self::at(core, WANTING)).fetch_add(1, Relaxed);
    }

    /// This may overtake the `enter` that a sender makes for us, and the count then wraps for a moment.
    pub fn leave(&self, core: u32) {
        self.area.word(Self::at(core, WANTING)).fetch_sub(1, Relaxed);
    }

    /// Has the core's ranks yield as if they knew nothing, for a while. Someone who is not counted, such as
    /// another job, may want it.
    pub fn distrust(&self, core: u32) {
        self.area.word(Self::at(core, SILENCE)).store(LONGEST_SILENCE, Relaxed);
    }

    pub fn demand(&self, core: u32) -> Demand {
        let silence = self.area.word(Self::at(core, SILENCE));
        if let Some(left) = silence.load(Relaxed).checked_sub(1) {
            silence.store(left, Relaxed);
            return Demand::Unknown;
        }
        match self.area.word(Self::at(core, WANTING)).load(Relaxed) {
            0 => Demand::Nobody,
            1 => Demand::One,
            _ => Demand::Several,
        }
    }
}
