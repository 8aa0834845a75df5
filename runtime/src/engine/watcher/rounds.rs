//! What the watcher's thread does.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use rankwire_ptl::Arm;

use super::thrift::Thrift;
use super::{ALERT, ASKING, ASLEEP, AWAKE, BOTH_ASLEEP, DOZING};
use crate::engine::descriptors::{Descriptors, Ready};
use crate::engine::pace::Pace;
use crate::engine::state::Sleep;
use crate::engine::{Engine, sync};
use crate::{Error, ErrorKind};

/// How many ticks with no work left behind it takes to doze.
const PATIENCE: u32 = 8;
/// An application that shows no more activity than this before a tick that it has set was only starting its work.
const FEW_PASSAGES: u64 = 64;
/// On duty with work in hand, it polls for this long before it sleeps.
const LINGER: Duration = Duration::from_micros(20);

/// On duty beside threads that show this much activity in a nap, it naps with the modules unarmed.
/// Otherwise each call would have to arm them again, and each frame would wake it.
const BUSY: u64 = 500;
const NAP: Duration = Duration::from_micros(500);

/// What the watcher remembers between ticks.
#[derive(Default)]
struct Round {
    descriptors: Descriptors,
    /// The application's count of entries at the last tick.
    activity: u64,
    /// Ticks since a call left work behind.
    idle_ticks: u32,
    /// The timer has run out at a time that the application gave it.
    is_called: bool,
    /// A peer has asked for the work that the application left.
    is_summoned: bool,
    /// When it began to measure the application's activity, and the count then.
    counted: Option<(Instant, u64)>,
}

impl Round {
    /// Whether the application's activity has grown at the pace of [`BUSY`].
    fn is_busy(&mut self, activity: u64) -> bool {
        let now = Instant::now();
        let (since, before) = *self.counted.get_or_insert((now, activity));
        let naps = ((now - since).as_micros() / NAP.as_micros()) as u64;
        let is_busy = activity.saturating_sub(before) >= BUSY * naps.max(1);
        if is_busy || naps != 0 {
            self.counted = Some((now, activity));
        }
        is_busy
    }
}

impl Engine {
    pub(crate) fn start_watcher(self: &Arc<Self>) -> Result<(), Error> {
        let engine = Arc::clone(self);
        // The thread inherits a full mask, so that the program's signals go to its own threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        let thread = thread::Builder::new().name("rankwire-watch".into()).spawn(move || engine.watch());
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        let thread = thread.map_err(|cause| {
            let advice = "raise the limit on processes, or use --set wait.watcher=false";
            Error::new(ErrorKind::System, format!("cannot start the watcher thread: {cause}; {advice}"))
        })?;
        *self.watcher.thread.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread);
        Ok(())
    }

    fn watch(&self) {
        self.watcher.thread_id.store(sync::thread_id(), Relaxed);
        let mut round = Round { idle_ticks: PATIENCE, ..Round::default() };
        round.descriptors.set_summons(self.watcher.thrift.as_ref().map(Thrift::fd));
        self.watcher.attention.store(ASKING, Relaxed);
        while !self.watcher.stopping.load(Acquire) {
            if self.watcher.on_duty.load(Acquire) {
                self.stand_in(&mut round);
            } else {
                self.tick(&mut round);
            }
        }
    }

    fn is_application_out(&self) -> bool {
        self.waiters.load(Relaxed) == 0 && self.lock.passages() & 1 == 0
    }

    /// Sleeps off duty. Returns whether the timer ran out at the time that the watcher gave it.
    fn rest(&self, round: &mut Round) -> bool {
        round.descriptors.set_modules(None);
        round.descriptors.set_timer(Some(self.watcher.timer.fd()));
        let ready = self.sleep_on(round, None);
        round.descriptors.set_timer(None);
        ready.timer && !ready.bell && !ready.control && !ready.summons && !round.is_called
    }

    fn sleep_on(&self, round: &mut Round, timeout: Option<Duration>) -> Ready {
        let ready = round.descriptors.wait(Some(&self.watcher.bell), self.launcher.fd(), timeout);
        round.is_called = ready.timer && self.watcher.timer.is_moved();
        round.is_summoned = ready.summons;
        if let Some(thrift) = self.watcher.thrift.as_ref().filter(|_| ready.summons) {
            thrift.take_summons();
        }
        if ready.control {
            self.hear_launcher();
        }
        ready
    }

    fn tick(&self, round: &mut Round) {
        let watcher = &self.watcher;
        let is_summoned = std::mem::take(&mut round.is_summoned);
        let is_called = std::mem::take(&mut round.is_called) || is_summoned;
        let remaining = watcher.timer.remaining(Instant::now()).filter(|_| !is_summoned);
        if let Some(time) = remaining.filter(|time| watcher.timer.is_moved() && !time.is_zero()) {
            // The application's time holds. It is set again, in case it was stopped at the same moment.
            watcher.timer.move_to(time);
            self.rest(round);
            return;
        }
        let attention = watcher.attention.swap(ASKING, Relaxed);
        round.idle_ticks = match attention {
            ALERT => 0,
            ASKING if is_called => PATIENCE,
            _ => round.idle_ticks.saturating_add(1),
        };
        let unchanged = std::mem::replace(&mut round.activity, self.activity()) == round.activity;
        if is_called && self.is_application_out() {
            // No call has driven the engine for a tick. Yet the application may be in a run of calls that never wait.
            let has_left = round.activity.wrapping_sub(watcher.seen.load(Relaxed)) <= FEW_PASSAGES;
            match attention {
                ALERT if has_left => return self.take_over(round.activity),
                ALERT => return self.watch_for(round, watcher.tick / 4),
                DOZING => return self.watch_for(round, watcher.tick),
                _ => {}
            }
        }
        let parks = unchanged
            && watcher.application.compare_exchange(ASLEEP, BOTH_ASLEEP, AcqRel, Acquire) != Err(AWAKE);
        if parks || round.idle_ticks >= PATIENCE {
            watcher.timer.start((!parks).then_some(watcher.doze));
            let dozed = watcher.attention.compare_exchange(ASKING, DOZING, AcqRel, Relaxed).is_ok()
                && self.rest(round);
            if !dozed || !self.is_application_out() {
                return;
            }
        }
        self.watch_for(round, watcher.tick);
    }

    /// Goes on duty if the application stays out for this long.
    fn watch_for(&self, round: &mut Round, time: Duration) {
        let before = self.activity();
        self.watcher.timer.start(Some(time));
        if self.rest(round) && self.is_application_out() && self.activity() == before {
            self.take_over(before);
        }
    }

    fn take_over(&self, activity: u64) {
        self.unbiased(|state| {
            state.stalls.away = Some((Instant::now(), activity));
            self.watcher.set_duty(self.waiters.load(Relaxed) == 0)
        });
    }

    /// Drives the engine until it has nothing to do, and then sleeps once.
    fn stand_in(&self, round: &mut Round) {
        let watcher = &self.watcher;
        let mut last_move = None::<Instant>;
        let until = loop {
            let arm = self.unbiased(|state| {
                state.watcher = None;
                let is_needed =
                    watcher.on_duty.load(Relaxed) && state.lease != 0 && !state.company.is_alone();
                state.napping = is_needed && round.is_busy(self.activity());
                if state.napping {
                    self.check_descriptors(state);
                    state.turn(None);
                    round.descriptors.set_modules(None);
                    return Some(Arm::Sleep(Some(Instant::now() + NAP)));
                }
                if self.waiters.load(Relaxed) != 0 {
                    watcher.set_duty(false);
                }
                if !watcher.on_duty.load(Relaxed) || watcher.stopping.load(Acquire) {
                    return None;
                }
                if Pace::is_check_due(state) {
                    self.check_descriptors(state);
                }
                if state.turn(None) {
                    last_move = Some(Instant::now());
                    return Some(Arm::Busy);
                }
                let lingers = state.lease == 0 && !self.policy.crowded && state.pml.has_work();
                if lingers && last_move.is_some_and(|time| time.elapsed() < LINGER) {
                    return Some(Arm::Busy);
                }
                let arm = state.arm();
                if let Arm::Sleep(until) = arm {
                    state.watcher = Some(Sleep { until, rung: false });
                    round.descriptors.set_modules(Some(&state.descriptors));
                }
                Some(arm)
            });
            match arm {
                None => return,
                Some(Arm::Sleep(until)) => break until,
                Some(Arm::Busy) if watcher.on_duty.load(Acquire) => {}
                Some(Arm::Busy) => return,
            }
        };
        let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
        let ready = self.sleep_on(round, timeout);
        if watcher.on_duty.load(Acquire) {
            self.unbiased(|state| {
                state.watcher = None;
                state.woke(ready.modules, until);
            });
        }
    }
}
