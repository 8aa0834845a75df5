//! The thread that drives the engine while the application does not.
//!
//! Off duty it only ticks, and looks whether the application has been in since the last tick: each
//! millisecond while calls leave work behind, and less often otherwise. It stops ticking while the
//! application sleeps in the engine. On duty it takes turns, and sleeps on the modules' descriptors.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use rankwire_ptl::Arm;

use super::descriptors::{Bell, Descriptors};
use super::state::Sleep;
use super::{Engine, sync};
use crate::{Error, ErrorKind};

const TICK: Duration = Duration::from_millis(1);
const DOZE: Duration = Duration::from_millis(8);
/// Where many ranks share a core, their ticks add up, and a rank that seems away is often only waiting
/// for the core. So ticks are longer there, in proportion.
const RANKS_PER_STRETCH: u32 = 2;
const LONGEST_STRETCH: u32 = 64;
/// How many ticks with no work left behind it takes to doze.
const PATIENCE: u32 = 8;
/// On duty with work in hand, it polls for this long before it sleeps.
const LINGER: Duration = Duration::from_micros(20);

/// On duty beside threads that show this much activity in a nap, it naps with the modules unarmed.
/// Otherwise each call would have to arm them again, and each frame would wake it.
const BUSY: u64 = 500;
const NAP: Duration = Duration::from_micros(500);

/// Values of [`Watcher::attention`]: a call has left work since the last tick,
const ALERT: u8 = 0;
/// none has yet,
const ASKING: u8 = 1;
/// or none has for long, and the next one must ring.
const DOZING: u8 = 2;

/// Values of [`Watcher::application`].
const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
/// The watcher sleeps too, and is to be rung.
const BOTH_ASLEEP: u8 = 2;

pub struct Watcher {
    attention: AtomicU8,
    application: AtomicU8,
    /// Written under the engine's lock.
    on_duty: AtomicBool,
    stopping: AtomicBool,
    thread_id: AtomicUsize,
    thread: Mutex<Option<JoinHandle<()>>>,
    pub bell: Bell,
}

impl Watcher {
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            attention: AtomicU8::new(ALERT),
            application: AtomicU8::new(AWAKE),
            on_duty: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            thread_id: AtomicUsize::new(0),
            thread: Mutex::new(None),
            bell: Bell::new()?,
        })
    }

    /// Says that a call has left work behind. A race with a tick delays the watcher by one doze at most.
    #[inline(always)]
    pub fn alert(&self) {
        if !self.is_alert() {
            self.rouse();
        }
    }

    #[inline(always)]
    pub fn is_alert(&self) -> bool {
        self.attention.load(Relaxed) == ALERT
    }

    #[cold]
    fn rouse(&self) {
        if self.attention.swap(ALERT, Relaxed) == DOZING {
            self.bell.ring();
        }
    }

    /// Lets the watcher stop ticking while the application is in `sleep`.
    pub fn during_sleep<R>(&self, sleep: impl FnOnce() -> R) -> R {
        self.application.store(ASLEEP, Release);
        let result = sleep();
        if self.application.swap(AWAKE, AcqRel) == BOTH_ASLEEP {
            self.bell.ring();
        }
        result
    }

    /// Returns whether it was on duty before.
    pub fn set_duty(&self, on_duty: bool) -> bool {
        let before = self.on_duty.load(Relaxed);
        self.on_duty.store(on_duty, Release);
        before
    }

    pub fn is_current_thread(&self) -> bool {
        self.thread_id.load(Relaxed) == sync::thread_id()
    }

    pub fn stop(&self) {
        self.stopping.store(true, Release);
        self.bell.ring();
        let thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take();
        // A waker that runs on the watcher may drop the world.
        if let Some(thread) = thread.filter(|_| !self.is_current_thread()) {
            let _ = thread.join();
        }
        self.thread_id.store(0, Relaxed);
    }
}

/// What the watcher remembers between ticks.
#[derive(Default)]
struct Round {
    descriptors: Descriptors,
    /// The application's count of entries at the last tick.
    activity: u64,
    /// Ticks since a call left work behind.
    idle_ticks: u32,
    /// How many times longer than usual the ticks are.
    stretch: u32,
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
        // SAFETY: `sysconf` has no preconditions.
        let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32;
        let stretch = (self.roster.facts().local_size / cores / RANKS_PER_STRETCH).clamp(1, LONGEST_STRETCH);
        let mut round = Round { idle_ticks: PATIENCE, stretch, ..Round::default() };
        self.watcher.attention.store(ASKING, Relaxed);
        while !self.watcher.stopping.load(Acquire) {
            if self.watcher.on_duty.load(Acquire) {
                self.stand_in(&mut round);
            } else {
                self.tick(&mut round);
            }
        }
    }

    pub(super) fn activity(&self) -> u64 {
        self.lock.passages().wrapping_add(self.visits.load(Relaxed))
    }

    fn is_application_out(&self) -> bool {
        self.waiters.load(Relaxed) == 0 && self.lock.passages() & 1 == 0
    }

    /// Sleeps off duty. Returns whether the whole time passed.
    fn rest(&self, round: &mut Round, time: Option<Duration>) -> bool {
        round.descriptors.set_modules(None);
        let ready = round.descriptors.wait(Some(&self.watcher.bell), self.launcher.fd(), time);
        if ready.control {
            self.hear_launcher();
        }
        !ready.bell && !ready.control
    }

    fn tick(&self, round: &mut Round) {
        let watcher = &self.watcher;
        let left_work = watcher.attention.swap(ASKING, Relaxed) == ALERT;
        round.idle_ticks = if left_work { 0 } else { round.idle_ticks.saturating_add(1) };
        let unchanged = std::mem::replace(&mut round.activity, self.activity()) == round.activity;
        let parks = unchanged
            && watcher.application.compare_exchange(ASLEEP, BOTH_ASLEEP, AcqRel, Acquire) != Err(AWAKE);
        if parks || round.idle_ticks >= PATIENCE {
            let dozed = watcher.attention.compare_exchange(ASKING, DOZING, Relaxed, Relaxed).is_ok()
                && self.rest(round, (!parks).then_some(DOZE * round.stretch));
            if !dozed || !self.is_application_out() {
                return;
            }
        }
        let before = self.activity();
        if self.rest(round, Some(TICK * round.stretch))
            && self.is_application_out()
            && self.activity() == before
        {
            self.unbiased(|state| {
                state.stalls.away = Some((Instant::now(), before));
                watcher.set_duty(self.waiters.load(Relaxed) == 0)
            });
        }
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
                if super::pace::Pace::is_check_due(state) {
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
        let ready = round.descriptors.wait(Some(&watcher.bell), self.launcher.fd(), timeout);
        if ready.control {
            self.hear_launcher();
        }
        if watcher.on_duty.load(Acquire) {
            self.unbiased(|state| {
                state.watcher = None;
                state.woke(ready.modules, until);
            });
        }
    }
}
