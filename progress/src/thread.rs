//! The progress thread, which drives the engine while the program does not.
//!
//! Off duty it sleeps, and answers the launcher. It goes on duty when the watchdog says that the program has stopped
//! polling, or at once when a future or a parked thread relies on it. On duty it sleeps on the modules'
//! descriptors, and takes a turn when they wake it. The program's next call relieves it.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, PoisonError, Weak};
use std::time::Instant;

use nix::sys::signal::{SigSet, SigmaskHow};
use rankwire_ptl::Arm;

use crate::descriptors::Descriptors;
use crate::engine::{Engine, Supervisor};
use crate::state::{Duty, State};
use crate::sync;
use crate::watchdog::{Timer, Watchdog};

impl Engine {
    /// Starts the progress thread, if the policy has one. Otherwise the program's threads listen to the launcher.
    pub fn start(self: &Arc<Self>, supervisor: Weak<dyn Supervisor>) -> io::Result<()> {
        self.supervisor.get_or_init(|| supervisor);
        if !self.policy.has_thread {
            self.watch_launcher();
            return Ok(());
        }
        let (engine, timer) = (Arc::clone(self), Timer::new()?);
        self.with(|state| {
            state.watchdog = Some(Watchdog::new(timer.clone(), self.policy.oversubscribed));
            state.put_off_watchdog(Instant::now());
        });
        // The thread inherits a full mask, so that the program's signals go to its own threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        let thread =
            std::thread::Builder::new().name("rankwire-progress".into()).spawn(move || engine.serve(&timer));
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        *self.thread.handle.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread?);
        Ok(())
    }

    pub(crate) fn stop_thread(&self) {
        if self.is_forked() {
            return;
        }
        self.thread.stopping.store(true, Release);
        self.thread.bell.ring();
        let handle = self.thread.handle.lock().unwrap_or_else(PoisonError::into_inner).take();
        // A waker that runs on the thread may drop the world.
        if let Some(handle) = handle.filter(|_| !self.is_progress_thread()) {
            let _ = handle.join();
        }
        self.thread.id.store(0, Relaxed);
    }

    fn serve(&self, timer: &Timer) {
        self.thread.id.store(sync::thread_id(), Relaxed);
        let (mut descriptors, mut arm) = (Descriptors::new(Some(timer.fd())), Arm::Sleep(None));
        while !self.thread.stopping.load(Acquire) {
            descriptors.set_launcher(self.supervisor().and_then(|supervisor| supervisor.launcher()));
            let until = if let Arm::Sleep(until) = arm { until } else { None };
            let end = if arm == Arm::Busy { Some(Instant::now()) } else { until };
            let ready = descriptors.wait(Some(&self.thread.bell), end);
            if ready.launcher {
                self.hear_launcher();
            }
            // A sleeper is not to be disturbed, and sees to the watchdog when it wakes.
            if ready.timer && timer.take_expiry() && !self.has_sleeper.load(SeqCst) {
                self.with(|state| self.take_over(state));
            }
            descriptors.set_modules(None);
            arm = Arm::Sleep(None);
            if self.thread.on_duty.load(Acquire) {
                self.resume_paused();
                arm = self.with(|state| {
                    state.woke(ready.modules, until);
                    self.stand_in(state, &mut descriptors)
                });
            }
        }
    }

    fn set_duty(&self, state: &mut State, duty: Duty) {
        state.duty = duty;
        self.thread.on_duty.store(duty != Duty::Off, Release);
        if duty == Duty::Off {
            state.put_off_watchdog(Instant::now());
        }
    }

    /// Answers the watchdog.
    fn take_over(&self, state: &mut State) {
        let (now, is_polled) = (Instant::now(), state.pollers != 0 || state.sleeper.is_some());
        match state.watchdog.as_mut().filter(|_| state.duty == Duty::Off) {
            None => {}
            Some(watchdog) if is_polled => watchdog.put_off(now),
            Some(watchdog) if !state.pml.has_work() && !watchdog.in_grace => watchdog.give_grace(now),
            Some(_) => {
                state.away = Some(now);
                self.set_duty(state, Duty::Awake);
            }
        }
    }

    /// Takes a turn on duty, and says how long to sleep on `descriptors` before the next.
    fn stand_in(&self, state: &mut State, descriptors: &mut Descriptors) -> Arm {
        if state.duty == Duty::Off || state.pollers != 0 || state.sleeper.is_some() {
            self.set_duty(state, Duty::Off);
            return Arm::Sleep(None);
        }
        descriptors.set_modules(Some(&state.descriptors));
        let arm = state.arm();
        state.duty = if let Arm::Sleep(until) = arm { Duty::Asleep(until) } else { Duty::Awake };
        arm
    }

    /// Calls or relieves the progress thread, as a thread leaves by the mutex. Returns whether to ring its bell.
    pub(crate) fn brief_thread(&self, state: &mut State) -> bool {
        state.is_relied_on &= state.pml.is_watched();
        let is_program = !self.is_progress_thread();
        if !state.is_relied_on {
            if is_program
                && (state.duty != Duty::Off || state.watchdog.as_ref().is_some_and(|it| it.in_grace))
            {
                self.set_duty(state, Duty::Off);
            }
            return false;
        }
        let must_wake = match state.duty {
            _ if state.pollers != 0 || state.sleeper.is_some() => false,
            Duty::Off => true,
            // Our entry has disarmed the modules. Arming them again lets the thread sleep on.
            Duty::Asleep(planned) if is_program => match state.arm() {
                Arm::Sleep(until) => until.is_some_and(|until| planned.is_none_or(|planned| until < planned)),
                Arm::Busy => true,
            },
            Duty::Asleep(_) | Duty::Awake => false,
        };
        if must_wake {
            self.set_duty(state, Duty::Awake);
        }
        must_wake
    }

    /// Makes whoever listens to the launcher take up its descriptor, which has changed.
    pub fn watch_launcher(&self) {
        if self.policy.has_thread {
            self.thread.bell.ring();
        } else {
            let launcher = self.supervisor().and_then(|supervisor| supervisor.launcher());
            self.with(|state| state.descriptors.set_launcher(launcher));
        }
    }

    pub(crate) fn hear_launcher(&self) {
        let Some(supervisor) = self.supervisor() else { return };
        supervisor.hear();
        if !self.policy.has_thread {
            self.watch_launcher();
        }
    }
}
