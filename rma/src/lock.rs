//! The lock on a rank's part of a window.
//!
//! It is one word, which ranks that have it mapped take and release by themselves. A rank that finds it taken, or
//! that has it not mapped, asks the target, which queues it and marks the word. A marked word is taken only by the
//! target, for the first in its queue, so nobody is overtaken. Whoever leaves a marked word free tells the target.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use serde::{Deserialize, Serialize};

const QUEUED: u64 = 1 << 63;
/// The low bits then have the holder's rank, and otherwise the number of holders.
const EXCLUSIVE: u64 = 1 << 62;

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockKind {
    /// Those who want it to themselves.
    Shared,
    /// All others.
    Exclusive,
}

impl fmt::Display for LockKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Shared { "a shared lock" } else { "the exclusive lock" })
    }
}

#[derive(Default)]
#[repr(transparent)]
pub struct LockWord(AtomicU64);

/// What a holder adds to the word.
#[inline(always)]
fn stake(kind: LockKind, rank: i32) -> u64 {
    if kind == LockKind::Shared { 1 } else { EXCLUSIVE | rank as u64 }
}

impl LockWord {
    /// Takes the lock for `rank`, if nobody holds it against that or waits for it.
    #[inline(always)]
    pub fn try_take(&self, kind: LockKind, rank: i32) -> bool {
        self.take_unless(QUEUED, kind, rank)
    }

    /// Takes the lock for the first in the queue, if nobody holds it against that.
    pub fn grant(&self, kind: LockKind, rank: i32) -> bool {
        self.take_unless(0, kind, rank)
    }

    #[inline(always)]
    fn take_unless(&self, mark: u64, kind: LockKind, rank: i32) -> bool {
        let obstacles = mark | if kind == LockKind::Shared { EXCLUSIVE } else { !QUEUED };
        self.0
            .fetch_update(SeqCst, SeqCst, |word| (word & obstacles == 0).then(|| word + stake(kind, rank)))
            .is_ok()
    }

    /// Releases it, and says whether the target has to hear of that.
    #[inline(always)]
    #[must_use]
    pub fn release(&self, kind: LockKind, rank: i32) -> bool {
        self.0.fetch_sub(stake(kind, rank), SeqCst) == QUEUED | stake(kind, rank)
    }

    pub fn set_queued(&self, is_queued: bool) {
        _ = if is_queued { self.0.fetch_or(QUEUED, SeqCst) } else { self.0.fetch_and(!QUEUED, SeqCst) };
    }

    /// The rank that has it to itself, if one does.
    pub fn owner(&self) -> Option<i32> {
        let word = self.0.load(Relaxed);
        (word & EXCLUSIVE != 0).then_some(word as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::{Exclusive, Shared};
    use super::*;

    #[test]
    fn a_queue_keeps_newcomers_out_and_hears_of_the_last_release() {
        let word = LockWord::default();
        assert!(word.try_take(Shared, 1) && word.try_take(Shared, 2) && !word.try_take(Exclusive, 0));
        word.set_queued(true);
        assert!(!word.try_take(Shared, 3) && !word.grant(Exclusive, 0));
        assert_eq!((word.release(Shared, 1), word.release(Shared, 2)), (false, true));
        assert!(!word.try_take(Exclusive, 3) && word.grant(Exclusive, 0) && !word.grant(Shared, 3));
        assert_eq!(word.owner(), Some(0));
        word.set_queued(false);
        assert!(!word.release(Exclusive, 0) && word.try_take(Exclusive, 3));
    }
}
