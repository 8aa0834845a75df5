//! Passive synchronisation: locks and flushes, in which the target's program takes no part.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use rankwire_pml::Buffer;
use rankwire_runtime::{Call, Error};

use crate::common::Flavor;
use crate::epoch::{Mode, Right};
use crate::lock::LockKind;
use crate::origin::Purpose;
use crate::table::SPINS;
use crate::window::Window;
use crate::wire::Body;

/// One in so many flushes takes a turn of the engine though it has nothing to wait for. A program may be polling
/// memory that a message is to change, on the core that its sender needs.
const FLUSHES_PER_TURN: u32 = 256;

impl Window {
    /// Whether all that concerns a rank happens on mapped memory. A wrong rank is not such.
    #[inline(always)]
    fn is_quick(&self, rank: i32) -> bool {
        let common = &*self.common;
        (rank as u32) < self.quick
            && common.table.entry(rank).is_mapped()
            && !common.is_troubled.load(Relaxed)
    }

    /// Opens an epoch on a rank. With no `kind`, the program vouches that no lock is needed.
    #[inline(always)]
    pub fn lock(&self, rank: i32, kind: Option<LockKind>, call: &Call) -> Result<(), Error> {
        let common = &*self.common;
        if let Some(kind) = kind
            && self.is_quick(rank)
            && common.epoch.lock(rank).is_ok()
            && common.table.entry(rank).locks.word.try_take(kind, common.rank)
        {
            common.epoch.set_right(rank, Right::of(kind));
            return Ok(());
        }
        self.lock_in_full(rank, kind, call)
    }

    #[inline(never)]
    fn lock_in_full(&self, rank: i32, kind: Option<LockKind>, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.check_rank(rank)?;
        self.common.epoch.lock(rank).map_err(|breach| self.misuse(breach))?;
        kind.map_or(Ok(()), |kind| self.acquire(rank, kind, call))?;
        self.common.epoch.set_right(rank, kind.map_or(Right::Unchecked, Right::of));
        Ok(())
    }

    fn acquire(&self, rank: i32, kind: LockKind, call: &Call) -> Result<(), Error> {
        let (common, entry) = (&*self.common, self.common.table.entry(rank));
        if entry.is_here() && !common.is_troubled.load(Relaxed) {
            for _ in 0..if self.comm.worker().roster.facts().oversubscribed { 1 } else { SPINS } {
                if entry.locks.word.try_take(kind, common.rank) {
                    return Ok(());
                }
                std::hint::spin_loop();
            }
        }
        let (peer, message) = (common.peer(rank), (Body::Lock(kind), false, &[][..]));
        let promise = self.with(|state, port| {
            state.origin.joined(port, |origin, join, port| {
                origin.ask((peer, Purpose::Lock(kind), Some(join)), message, Buffer::EMPTY, port);
            })
        })?;
        self.wait(promise, call)
    }

    /// Closes the epoch on a rank, once its accesses have taken effect.
    #[inline(always)]
    pub fn unlock(&self, rank: i32, call: &Call) -> Result<(), Error> {
        if self.is_quick(rank)
            && self.common.epoch.right(rank).lock().is_some()
            && let Ok(right) = self.common.epoch.unlock(rank)
        {
            return self.vacate(rank, right);
        }
        self.unlock_in_full(rank, call)
    }

    #[inline(never)]
    fn unlock_in_full(&self, rank: i32, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.check_rank(rank)?;
        let right = self.common.epoch.unlock(rank).map_err(|breach| self.misuse(breach))?;
        self.release(Some(rank), &[(rank, right)], call)
    }

    /// Releases a lock whose word is mapped here.
    #[inline(always)]
    fn vacate(&self, rank: i32, right: Right) -> Result<(), Error> {
        let word = &self.common.table.entry(rank).locks.word;
        match right.lock() {
            Some(kind) if word.release(kind, self.common.rank) => self.conclude(rank, Body::Vacated),
            _ => Ok(()),
        }
    }

    /// Ends the `rights` on one rank or on all. An unlock that goes as a message confirms the accesses before it.
    fn release(&self, only: Option<i32>, rights: &[(i32, Right)], call: &Call) -> Result<(), Error> {
        let is_here = |rank| self.common.table.entry(rank).is_here();
        let afar = || rights.iter().filter(|&&(rank, right)| right.lock().is_some() && !is_here(rank));
        let mut outcome = Ok(());
        if afar().next().is_some() {
            outcome = self.settle(only, false, call);
            afar().try_for_each(|&(rank, _)| self.conclude(rank, Body::Unlock))?;
        }
        outcome = outcome.and(self.complete_accesses(only, true, call));
        rights
            .iter()
            .filter(|&&(rank, _)| is_here(rank))
            .try_for_each(|&(rank, right)| self.vacate(rank, right))?;
        outcome
    }

    /// Sends a message that ends our business with a rank. If accesses need confirming, the next flush waits for it.
    #[inline(never)]
    pub(crate) fn conclude(&self, rank: i32, body: Body) -> Result<(), Error> {
        let peer = self.common.peer(rank);
        self.with(|state, port| {
            let purpose =
                if state.origin.partner(peer).is_unconfirmed { Purpose::Access } else { Purpose::Notice };
            state.origin.ask((peer, purpose, None), (body, false, &[]), Buffer::EMPTY, port);
        })
    }

    /// [`Window::settle`], where any access may be under way, and a fence for those that were loads and stores.
    #[inline]
    pub(crate) fn complete_accesses(
        &self,
        rank: Option<i32>,
        confirms: bool,
        call: &Call,
    ) -> Result<(), Error> {
        fence(SeqCst);
        let is_mapped = rank.map_or(self.is_all_mapped, |rank| self.common.table.entry(rank).is_mapped());
        if is_mapped && !self.common.is_troubled.load(Relaxed) {
            Ok(())
        } else {
            self.settle(rank, confirms, call)
        }
    }

    /// Opens an epoch on all ranks, as shared locks would. Unless it `is_checked`, the program vouches that no lock is
    /// needed. Only the parts that the program can touch by itself are locked now, and the others at their first access.
    pub fn lock_all(&self, is_checked: bool, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.common.epoch.lock_all(is_checked).map_err(|breach| self.misuse(breach))?;
        let mut now = match self.flavor() {
            _ if !is_checked => 0..0,
            Flavor::Shared => 0..self.group().size(),
            _ => self.rank()..self.rank() + 1,
        };
        now.try_for_each(|rank| self.open_lazily(rank, call)).inspect_err(|_| _ = self.unlock_all(call))
    }

    /// Takes a target's lock under lock-all. Outside of that, an access to a target that is not open is an error.
    #[cold]
    pub(crate) fn open_lazily(&self, rank: i32, call: &Call) -> Result<(), Error> {
        let epoch = &self.common.epoch;
        while !epoch.is_open(rank) {
            if epoch.mode() != Mode::LockedAll {
                return Err(self.misuse(&format!(
                    "no epoch is open on rank {rank}; a fence, a start or a lock opens one"
                )));
            } else if epoch.claim(rank) {
                let taken = self.acquire(rank, LockKind::Shared, call);
                epoch.set_right(rank, if taken.is_ok() { Right::Shared } else { Right::None });
                return taken;
            }
            std::thread::yield_now();
        }
        Ok(())
    }

    /// Closes the epoch of [`Window::lock_all`], once its accesses have taken effect.
    pub fn unlock_all(&self, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        // A loss counts only while its rank is open.
        let is_troubled = self.common.is_troubled.load(Relaxed);
        let sound = if is_troubled { self.settle(None, false, call) } else { Ok(()) };
        let rights = self.common.epoch.unlock_all().map_err(|breach| self.misuse(breach))?;
        sound.and(self.release(None, &rights, call))
    }

    /// In a passive epoch, waits for the accesses to one rank or to all: until their buffers are free, or if it
    /// `confirms` until they have taken effect.
    #[inline(always)]
    pub fn flush(&self, rank: Option<i32>, confirms: bool, call: &Call) -> Result<(), Error> {
        let count = self.flushes.load(Relaxed).wrapping_add(1);
        self.flushes.store(count, Relaxed);
        let takes_turn = count.is_multiple_of(FLUSHES_PER_TURN);
        if rank.is_some_and(|rank| self.is_quick(rank) && self.common.epoch.is_passive(rank)) && !takes_turn {
            if confirms {
                fence(SeqCst);
            }
            return Ok(());
        }
        self.flush_in_full(rank, (confirms, takes_turn), call)
    }

    #[inline(never)]
    fn flush_in_full(
        &self,
        rank: Option<i32>,
        (confirms, takes_turn): (bool, bool),
        call: &Call,
    ) -> Result<(), Error> {
        let (worker, epoch) = (self.comm.worker(), &self.common.epoch);
        let _span = worker.span(call);
        rank.map_or(Ok(()), |rank| self.check_rank(rank))?;
        if !rank.map_or_else(
            || epoch.is_locked_all() || epoch.locks().next().is_some(),
            |rank| epoch.is_passive(rank),
        ) {
            return Err(self.misuse("a flush needs a lock on its target"));
        }
        let outcome = self.complete_accesses(rank, confirms, call);
        if takes_turn && confirms {
            worker.advance();
        }
        outcome
    }

    /// In any epoch, waits until the accesses so far have taken effect.
    pub fn confirm(&self, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        self.complete_accesses(None, true, call)
    }

    /// Orders this thread's loads and stores against the accesses of others, and lets those that have come take effect.
    pub fn sync(&self, call: &Call) {
        let _span = self.comm.worker().span(call);
        self.comm.worker().advance();
        fence(SeqCst);
    }
}
