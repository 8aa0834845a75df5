//! The engine: the PML under its lock, and who drives it.
//!
//! A thread that waits drives the engine itself. When the application stays away, or waits in
//! futures or on several threads, the watcher goes *on duty* and drives it instead.

mod company;
mod control;
mod crowd;
mod deferred;
mod descriptors;
mod future;
mod lock;
mod pace;
mod snapshot;
mod stall;
mod state;
mod sync;
mod timer;
mod wait;
mod watcher;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::task::Waker;

use rankwire_bootstrap::FromRank;
use rankwire_pml::{Failure, Pml};
use rankwire_ptl::{Arm, PeerId};

use self::control::Launcher;
use self::deferred::Deferred;
use self::descriptors::Bell;
pub use self::future::Threads;
use self::lock::{BiasedLock, Guard};
pub(crate) use self::pace::{PARAMETERS, Policy};
pub use self::stall::Outside;
pub(crate) use self::stall::{Callers, PARAMETERS as HANG_PARAMETERS, Vigilance, thread_number};
pub(crate) use self::state::State;
pub use self::wait::Call;
use self::watcher::Watcher;
use crate::Error;
use crate::roster::Roster;
use crate::trace::Tracer;

/// See [`State::lease`].
const LEASE: u32 = 64;

/// One rank's messaging state, shared by its communicators and its watcher.
pub struct Engine {
    lock: BiasedLock<State>,
    watcher: Watcher,
    /// The application's threads that wait and drive the engine, asleep or not. Written under the lock.
    waiters: AtomicU32,
    /// Counts the application's entries by the mutex. Written under the lock.
    visits: AtomicU64,
    /// Wakes [`State::sleeper`].
    bell: Bell,
    launcher: Launcher,
    pub(crate) policy: Policy,
    pub(crate) roster: Arc<Roster>,
    /// How many waits have lasted. Written under the lock.
    stalled: AtomicU32,
    /// How many threads have taken wakers out of the engine, and are not done with them.
    waking: AtomicU32,
    deferred: Deferred,
    finalized: AtomicBool,
    pub(crate) tracer: Box<Tracer>,
}

/// Ends the process if the engine panics, as modules may then hold loans that nobody would wait for.
struct NoUnwinding;

impl Drop for NoUnwinding {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// The caller may have memory on loan, so a waker's panic must not unwind it.
fn wake(waker: Waker) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| waker.wake())) {
        std::mem::forget(payload);
    }
}

impl Engine {
    pub(crate) fn new(pml: Pml, roster: Arc<Roster>, policy: Policy) -> Result<Self, Error> {
        Ok(Self {
            lock: BiasedLock::new(State::new(pml), !policy.traced),
            watcher: Watcher::new(roster.facts())?,
            waiters: AtomicU32::new(0),
            visits: AtomicU64::new(0),
            bell: Bell::new()?,
            launcher: Launcher::new(roster.membership.take_control()),
            policy,
            roster,
            stalled: AtomicU32::new(0),
            waking: AtomicU32::new(0),
            deferred: Deferred::default(),
            finalized: AtomicBool::new(false),
            tracer: Box::default(),
        })
    }

    /// Runs `work` inside the engine. It must not block, or call user code.
    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.run(self.enter(), true, work)
    }

    /// Runs one of the PML's express functions, if this thread has the bias. None has while a trace is kept.
    /// `may_leave` says that the program may stay away afterwards.
    #[inline(always)]
    pub(crate) fn express<R>(&self, may_leave: bool, work: impl FnOnce(&mut Pml) -> Option<R>) -> Option<R> {
        self.express_state(
            may_leave,
            #[inline(always)]
            |state| work(&mut state.pml),
        )
    }

    #[inline(always)]
    fn express_state<R>(&self, may_leave: bool, work: impl FnOnce(&mut State) -> Option<R>) -> Option<R> {
        let mut guard = self.lock.try_biased()?;
        let no_unwinding = NoUnwinding;
        let (result, has_work) = guard.with(
            #[inline(always)]
            |state| (work(state), state.pml.has_work()),
        );
        std::mem::forget(no_unwinding);
        drop(guard);
        self.leave_work(may_leave && has_work);
        result
    }

    /// As [`Engine::express`], for work that always leaves some behind. It declines when the watcher
    /// would have to be told, and so makes no call of its own.
    #[inline(always)]
    pub(crate) fn express_leaving<R>(&self, work: impl FnOnce(&mut Pml) -> Option<R>) -> Option<R> {
        if self.watcher.is_alert() { self.express(false, work) } else { None }
    }

    /// As [`Engine::with`], for a thread that will be back at once, whatever work is left.
    #[inline(always)]
    pub(crate) fn within_wait<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.run(self.enter(), false, work)
    }

    /// Has the watcher drive the engine from now on. The caller entered by [`Engine::unbiased`].
    fn take_lease(&self, state: &mut State) {
        state.lease = LEASE;
        self.show_want(state);
        if self.waiters.load(Relaxed) == 0 && state.napping {
            // Going on duty again wakes it.
            state.napping = false;
            self.watcher.set_duty(false);
        }
    }

    /// As [`Engine::with`], and leaves the watcher on duty if the work took out a lease.
    fn unbiased<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.run(self.enter_by_mutex(), false, work)
    }

    #[inline(always)]
    fn enter(&self) -> Guard<'_, State> {
        self.lock.try_biased().unwrap_or_else(|| self.enter_by_mutex())
    }

    #[inline(always)]
    fn run<R>(&self, mut guard: Guard<'_, State>, may_leave: bool, work: impl FnOnce(&mut State) -> R) -> R {
        let no_unwinding = NoUnwinding;
        let result = guard.with(work);
        let (has_news, has_work) = guard.with(|state| (state.pml.has_news(), state.pml.has_work()));
        if guard.is_biased() && !has_news {
            drop(guard);
        } else {
            self.leave(guard);
        }
        std::mem::forget(no_unwinding);
        self.leave_work(may_leave && has_work);
        result
    }

    #[inline(never)]
    fn enter_by_mutex(&self) -> Guard<'_, State> {
        let is_application = !self.watcher.is_current_thread();
        let (mut guard, revoked) = self.lock.lock(is_application);
        guard.with(|state| {
            state.disarm();
            if is_application {
                self.visits.store(self.visits.load(Relaxed) + 1, Relaxed);
                state.company.enter(sync::thread_id(), revoked);
            }
        });
        guard
    }

    #[inline(never)]
    fn leave(&self, mut guard: Guard<'_, State>) {
        let is_guest = !guard.is_biased() && !self.watcher.is_current_thread();
        let (wakers, ring_sleeper, ring_watcher, takes_bias) = guard.with(|state| {
            let ring_watcher = is_guest && self.brief_watcher(state);
            let mut wakers = if state.pml.has_news() { self.take_news(state) } else { Vec::new() };
            self.deferred.take(&mut wakers);
            if !wakers.is_empty() {
                self.waking.fetch_add(1, Relaxed);
            }
            let displaced = state.sleeper.as_mut().filter(|_| !state.armed);
            let ring_sleeper = displaced.is_some_and(|sleep| !std::mem::replace(&mut sleep.rung, true));
            // A watcher that sleeps on armed modules has to hear of every entry.
            let takes_bias =
                is_guest && state.company.has_earned_bias() && (state.lease == 0 || state.napping);
            (wakers, ring_sleeper, ring_watcher, takes_bias)
        });
        if takes_bias {
            guard.take_bias()
        } else {
            drop(guard)
        }
        if ring_sleeper {
            self.bell.ring();
        }
        if ring_watcher {
            self.watcher.bell.ring();
        }
        if !wakers.is_empty() {
            wakers.into_iter().for_each(wake);
            self.waking.fetch_sub(1, Release);
        }
    }

    /// Puts the watcher on or off duty as the application leaves. Returns whether to wake it.
    fn brief_watcher(&self, state: &mut State) -> bool {
        if state.lease != 0 {
            state.lease = if state.pml.is_watched() { LEASE } else { state.lease - 1 };
        }
        if state.lease == 0 {
            let was_on_duty = self.watcher.set_duty(false);
            state.napping = false;
            if was_on_duty {
                state.wary_waits = wait::WARY_WAITS;
                self.end_want(state);
                self.watcher.relieve(self.activity());
            }
            return state.watcher.take().is_some();
        }
        if self.waiters.load(Relaxed) != 0 {
            return false;
        }
        if !self.watcher.set_duty(true) {
            return true;
        }
        // Our entry disarmed the modules. Arming them again lets the watcher sleep on.
        let Some(sleep) = state.watcher else { return false };
        match state.arm() {
            Arm::Sleep(until)
                if until.is_none_or(|until| sleep.until.is_some_and(|planned| planned <= until)) =>
            {
                false
            }
            _ => state.watcher.take().is_some(),
        }
    }

    fn take_news(&self, state: &mut State) -> Vec<Waker> {
        let mut wakers = Vec::new();
        while state.pml.has_news() {
            let news = state.pml.take_news();
            wakers.extend(news.wakers);
            for (peer, cause) in news.losses {
                // The launcher hears first, so that it blames the peer and not us.
                if peer.0 < self.roster.facts().size {
                    self.launcher.tell(&FromRank::LostPeer { rank: peer.0, cause: cause.to_string() });
                }
                state.raise_alarms(PeerId(self.roster.facts().rank), peer, &Failure::Lost { peer, cause });
            }
        }
        wakers
    }

    /// Tells the watcher that work is left, after a [`Engine::within_wait`] that was the call's last.
    #[inline(always)]
    pub(crate) fn leave_work(&self, has_work: bool) {
        if has_work && !self.watcher.is_alert() {
            self.rouse_watcher();
        }
    }

    /// Stops the watcher, and drops the modules with their links.
    pub(crate) fn shut_down(&self) {
        self.watcher.stop();
        self.with(|state| {
            state.descriptors.set_modules(None);
            state.lease = 0;
            state.pml.shut_down();
        });
    }
}
