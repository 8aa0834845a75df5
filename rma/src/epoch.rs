//! Which targets this rank may access, and by what right. It sends nothing, and waits for nothing.
//!
//! Threads may open and close epochs on different targets at once. All else is the program's to keep apart.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::lock::LockKind;

/// The rule that a call broke.
pub type Breach = &'static str;

/// What holds for the whole window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Mode {
    /// Single targets may be locked.
    Idle,
    /// Between start and complete.
    Started,
    /// Under lock-all. Each target's lock is taken at its first access.
    LockedAll,
    /// Under lock-all, with the program's word that no lock is needed. From here on, all targets are open.
    UncheckedAll,
    /// After a fence that another is to follow.
    Fenced,
}

/// What holds for one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Right {
    None,
    /// A thread is taking its lock for lock-all.
    Coming,
    /// It was named at the start. From here on, it is open.
    Started,
    /// Locked, with the program's word that no lock is needed.
    Unchecked,
    Shared,
    Exclusive,
}

impl Right {
    #[inline(always)]
    pub fn of(kind: LockKind) -> Self {
        if kind == LockKind::Shared { Self::Shared } else { Self::Exclusive }
    }

    /// The lock that was really taken.
    #[inline(always)]
    pub fn lock(self) -> Option<LockKind> {
        match self {
            Self::Shared => Some(LockKind::Shared),
            Self::Exclusive => Some(LockKind::Exclusive),
            _ => None,
        }
    }
}

pub struct Epoch {
    mode: AtomicU8,
    rights: Box<[AtomicU8]>,
    /// Whether a single target may be locked. It saves a count, which would take atomic additions.
    may_hold_locks: AtomicBool,
    /// The targets that have a right by start or by lock-all.
    opened: Mutex<Vec<i32>>,
}

impl Epoch {
    pub fn new(ranks: usize) -> Self {
        // SAFETY: an `AtomicU8` is laid out as a `u8`. Zeroed memory costs nothing until it is touched.
        let rights =
            unsafe { Box::from_raw(Box::into_raw(vec![0u8; ranks].into_boxed_slice()) as *mut [AtomicU8]) };
        Self {
            mode: AtomicU8::new(0),
            rights,
            may_hold_locks: AtomicBool::new(false),
            opened: Mutex::default(),
        }
    }

    #[inline(always)]
    pub fn mode(&self) -> Mode {
        // SAFETY: only `set_mode` writes it.
        unsafe { std::mem::transmute::<u8, Mode>(self.mode.load(Relaxed)) }
    }

    #[inline(always)]
    fn set_mode(&self, mode: Mode) {
        self.mode.store(mode as u8, Relaxed);
    }

    #[inline(always)]
    pub fn right(&self, rank: i32) -> Right {
        // SAFETY: only rights are written there.
        unsafe { std::mem::transmute::<u8, Right>(self.rights[rank as u32 as usize].load(Acquire)) }
    }

    #[inline(always)]
    pub fn set_right(&self, rank: i32, right: Right) {
        self.rights[rank as u32 as usize].store(right as u8, Release);
    }

    fn opened(&self) -> MutexGuard<'_, Vec<i32>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the target may be accessed with no more ado.
    #[inline(always)]
    pub fn is_open(&self, rank: i32) -> bool {
        self.right(rank) as u8 >= Right::Started as u8 || self.mode() as u8 >= Mode::UncheckedAll as u8
    }

    #[inline(always)]
    pub fn is_locked_all(&self) -> bool {
        matches!(self.mode(), Mode::LockedAll | Mode::UncheckedAll)
    }

    /// Whether the target is in a passive epoch.
    #[inline(always)]
    pub fn is_passive(&self, rank: i32) -> bool {
        self.right(rank) as u8 >= Right::Unchecked as u8 || self.is_locked_all()
    }

    /// The targets that are locked, with their rights.
    pub fn locks(&self) -> impl Iterator<Item = (i32, Right)> {
        let may_be_any = self.may_hold_locks.load(Relaxed) || self.mode() == Mode::LockedAll;
        let ranks = 0..if may_be_any { self.rights.len() as i32 } else { 0 };
        ranks.map(|rank| (rank, self.right(rank))).filter(|&(_, right)| right as u8 >= Right::Unchecked as u8)
    }

    #[inline(always)]
    fn require_no_group(&self) -> Result<(), Breach> {
        match self.mode() {
            Mode::Idle | Mode::Fenced => Ok(()),
            Mode::Started => Err("an epoch from MPI_Win_start is still open"),
            Mode::LockedAll | Mode::UncheckedAll => Err("all ranks are still locked"),
        }
    }

    /// Fails unless all epochs are closed, but for one that a fence has opened.
    pub fn require_closed(&self) -> Result<(), Breach> {
        self.require_no_group()?;
        if self.locks().next().is_some() {
            return Err("a rank is still locked");
        }
        self.may_hold_locks.store(false, Relaxed);
        Ok(())
    }

    pub fn fence(&self, opens: bool) -> Result<(), Breach> {
        self.require_closed().map(|()| self.set_mode(if opens { Mode::Fenced } else { Mode::Idle }))
    }

    pub fn start(&self, ranks: Vec<i32>) -> Result<(), Breach> {
        self.require_closed()?;
        ranks.iter().for_each(|&rank| self.set_right(rank, Right::Started));
        *self.opened() = ranks;
        self.set_mode(Mode::Started);
        Ok(())
    }

    /// Gives the targets of the epoch that it closes.
    pub fn complete(&self) -> Result<Vec<(i32, Right)>, Breach> {
        (self.mode() == Mode::Started)
            .then(|| self.close_group())
            .ok_or("no epoch from MPI_Win_start is open")
    }

    /// Allows the lock of a target, whose right the caller sets once it has it.
    #[inline(always)]
    pub fn lock(&self, rank: i32) -> Result<(), Breach> {
        self.require_no_group()?;
        if self.right(rank) != Right::None {
            return Err("that rank is locked already");
        }
        self.set_mode(Mode::Idle);
        self.may_hold_locks.store(true, Relaxed);
        Ok(())
    }

    /// Gives the right that it ends.
    #[inline(always)]
    pub fn unlock(&self, rank: i32) -> Result<Right, Breach> {
        let right = self.right(rank);
        if right == Right::None || self.mode() != Mode::Idle {
            return Err("that rank was not locked by MPI_Win_lock");
        }
        self.set_right(rank, Right::None);
        Ok(right)
    }

    pub fn lock_all(&self, is_checked: bool) -> Result<(), Breach> {
        self.require_closed()
            .map(|()| self.set_mode(if is_checked { Mode::LockedAll } else { Mode::UncheckedAll }))
    }

    /// Under lock-all, makes it this thread's task to take a target's lock, unless it is or was another's.
    pub fn claim(&self, rank: i32) -> bool {
        let right = &self.rights[rank as usize];
        let is_ours = right.compare_exchange(Right::None as u8, Right::Coming as u8, AcqRel, Acquire).is_ok();
        if is_ours {
            self.opened().push(rank);
        }
        is_ours
    }

    /// Gives the targets whose locks were needed.
    pub fn unlock_all(&self) -> Result<Vec<(i32, Right)>, Breach> {
        self.is_locked_all().then(|| self.close_group()).ok_or("no epoch from MPI_Win_lock_all is open")
    }

    fn close_group(&self) -> Vec<(i32, Right)> {
        self.set_mode(Mode::Idle);
        let close = |rank| {
            let right = self.right(rank);
            self.set_right(rank, Right::None);
            (rank, right)
        };
        self.opened().drain(..).map(close).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_epoch_opens_only_its_targets_and_keeps_the_others_out() {
        let epoch = Epoch::new(3);
        let open = || (0..3).filter(|&rank| epoch.is_open(rank)).collect::<Vec<_>>();
        assert!(open().is_empty() && epoch.complete().is_err() && epoch.unlock(0).is_err());
        epoch.fence(true).unwrap();
        assert!(open() == [0, 1, 2] && !epoch.is_passive(0));

        epoch.lock(1).unwrap();
        epoch.set_right(1, Right::Shared);
        assert!(open() == [1] && epoch.lock(1).is_err() && epoch.fence(true).is_err());
        assert!(epoch.lock_all(true).is_err() && epoch.start(vec![]).is_err());
        assert_eq!(epoch.unlock(1), Ok(Right::Shared));

        epoch.start(vec![2]).unwrap();
        assert!(
            open() == [2]
                && epoch.lock(0).is_err()
                && epoch.unlock(2).is_err()
                && epoch.unlock_all().is_err()
        );
        assert_eq!(epoch.complete(), Ok(vec![(2, Right::Started)]));

        epoch.lock_all(true).unwrap();
        assert!(open().is_empty() && epoch.is_passive(0) && epoch.claim(0) && !epoch.claim(0));
        epoch.set_right(0, Right::Shared);
        assert_eq!(epoch.unlock_all(), Ok(vec![(0, Right::Shared)]));
        assert!(open().is_empty() && epoch.fence(false).is_ok() && open().is_empty());
    }
}
