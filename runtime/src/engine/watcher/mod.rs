//! The thread that drives the engine while the application does not.
//!
//! Off duty it only ticks, and looks whether the application has been in since the last tick: each
//! millisecond while calls leave work behind, and less often otherwise. It stops ticking while the
//! application sleeps in the engine. A tick takes the core from the application for 10 µs or more, so one that
//! drives the engine keeps putting the next tick off. On duty the watcher takes turns, and sleeps on the modules'
//! descriptors. Where it has no core of its own, [`thrift`] lets it doze although work is left.

mod rounds;
mod thrift;
mod wants;

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rankwire_bootstrap::Facts;

use self::thrift::Thrift;
pub use self::wants::{LASTING, Want};
use super::descriptors::Bell;
use super::timer::Timer;
use super::{Engine, sync};
use crate::Error;

pub const TICK: Duration = Duration::from_millis(1);
const DOZE: Duration = Duration::from_millis(8);
/// Where many ranks share a core, their ticks add up, and a rank that seems away is often only waiting
/// for the core. So ticks are longer there, in proportion.
const RANKS_PER_STRETCH: u32 = 2;
const LONGEST_STRETCH: u32 = 64;

/// Values of [`Watcher::attention`]: a call has left work since the last tick,
const ALERT: u8 = 0;
/// none has yet,
const ASKING: u8 = 1;
/// or none has for long, and the next one must set the timer.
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
    /// It ends a rest off duty.
    timer: Timer,
    /// The application's activity when it last saw to the timer, or ended a wait.
    seen: AtomicU64,
    /// [`TICK`] and [`DOZE`], stretched.
    tick: Duration,
    doze: Duration,
    thrift: Option<Thrift>,
}

impl Watcher {
    pub fn new(facts: &Facts) -> Result<Self, Error> {
        // SAFETY: `sysconf` has no preconditions.
        let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32;
        let stretch = (facts.local_size / cores / RANKS_PER_STRETCH).clamp(1, LONGEST_STRETCH);
        Ok(Self {
            attention: AtomicU8::new(ALERT),
            application: AtomicU8::new(AWAKE),
            on_duty: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            thread_id: AtomicUsize::new(0),
            thread: Mutex::new(None),
            bell: Bell::new()?,
            timer: Timer::new()?,
            seen: AtomicU64::new(0),
            tick: TICK * stretch,
            doze: DOZE * stretch,
            thrift: Thrift::new(facts),
        })
    }

    /// Whether it knows that a call has left work behind.
    #[inline(always)]
    pub fn is_alert(&self) -> bool {
        self.attention.load(Relaxed) == ALERT
    }

    /// Has it tick soon, and not yet.
    fn call_later(&self, activity: u64) {
        self.note_activity(activity);
        self.timer.move_to(self.tick * 3 / 2);
    }

    /// Says that the application has taken the engine back. It will tell of any work that it leaves.
    pub fn relieve(&self, activity: u64) {
        if self.may_doze(Instant::now()) {
            self.note_activity(activity);
            self.timer.move_to(self.doze + self.tick);
        } else {
            self.call_later(activity);
        }
    }

    /// Whether thrift lets it doze. If so, it counts as dozing from now on.
    fn may_doze(&self, now: Instant) -> bool {
        let Some(thrift) = self.thrift.as_ref().filter(|thrift| thrift.come_back(now)) else { return false };
        // While a peer waits, each call that left work would have to set the timer back.
        let may_doze = self.attention.load(Relaxed) == DOZING || thrift.is_calm();
        if may_doze {
            self.attention.store(DOZING, Relaxed);
        }
        may_doze
    }

    /// Says that the activity so far is no sign of a run of calls. Each turn of a wait adds to it.
    #[inline(always)]
    pub fn note_activity(&self, activity: u64) {
        self.seen.store(activity, Relaxed);
    }

    /// Says that a call drives the engine. That call will tell of any work that it leaves.
    pub fn reassure(&self, now: Instant, activity: u64) {
        let Some(remaining) = self.timer.remaining(now).filter(|_| !self.on_duty.load(Relaxed)) else {
            return;
        };
        self.note_activity(activity);
        if self.may_doze(now) {
            if remaining < self.doze {
                self.timer.move_to(self.doze + self.tick);
            }
            return;
        }
        let dozes = self.attention.compare_exchange(ALERT, ASKING, Relaxed, Relaxed) == Err(DOZING);
        if remaining < self.tick {
            self.timer.move_to(if dozes { self.doze } else { 2 * self.tick });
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

impl Engine {
    /// Says that a call has left work behind. A race with a tick delays the watcher by one doze at most.
    #[cold]
    pub(super) fn rouse_watcher(&self) {
        let watcher = &self.watcher;
        if watcher.attention.swap(ALERT, AcqRel) != DOZING {
            return;
        }
        if watcher.thrift.as_ref().is_some_and(Thrift::leave) {
            watcher.note_activity(self.activity());
        } else {
            watcher.call_later(self.activity());
        }
    }

    pub(super) fn activity(&self) -> u64 {
        self.lock.passages().wrapping_add(self.visits.load(Relaxed))
    }
}
