//! Waiting for requests.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rankwire_pml::{Found, Pml, RequestId};
use rankwire_ptl::Arm;

use super::descriptors::Descriptors;
use super::pace::{Pace, Step, TURNS_PER_CLOCK};
use super::state::Sleep;
use super::watcher::TICK;
use super::{Engine, State};

/// With no watcher, a thread that cannot be the sleeper polls this often.
const UNWATCHED_NAP: Duration = Duration::from_millis(1);

/// A program that makes few calls between long computations would take many of those to come to a reading of the
/// clock, and so would not put the watcher's tick off in time.
pub const WARY_WAITS: u32 = 32;

/// The program's call on whose behalf the engine waits.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The function, as the program knows it.
    pub name: &'static str,
    /// Where it was called, if known.
    pub location: Option<&'static Location<'static>>,
    /// When to stop waiting.
    pub deadline: Option<Instant>,
}

impl Call {
    /// A call from C, with no deadline.
    #[inline]
    pub const fn named(name: &'static str) -> Self {
        Self { name, location: None, deadline: None }
    }

    /// A call from Rust, at the place that `#[track_caller]` leads to.
    #[inline]
    #[track_caller]
    pub fn here(name: &'static str) -> Self {
        Self { name, location: Some(Location::caller()), deadline: None }
    }

    /// The same call with a deadline, or with none.
    #[inline]
    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Engine {
    /// Drives the engine until `done` gives a value, or the call's deadline passes.
    ///
    /// `done` must give one once any of `requests` is done. Modules may cut their turn short when
    /// `awaited` is.
    #[inline(always)]
    pub(crate) fn block<R>(
        &self,
        requests: &[RequestId],
        awaited: Option<RequestId>,
        call: &Call,
        mut done: impl FnMut(&mut State) -> Option<R>,
    ) -> Option<R> {
        let mut pace = Pace::default();
        let (mut counted, mut gave_way) = (false, false);
        // The wait's number once it is on record, and when it next looks at its rank.
        let (mut serial, mut look) = (0, None);
        loop {
            let (mut hears_launcher, mut gives_way) = (false, false);
            let turn = self.within_wait(|state| {
                let moved = state.turn(awaited);
                let result = done(state);
                let step = if result.is_none() {
                    pace.step(state, &self.policy, moved, || self.activity())
                } else {
                    Step::Spin
                };
                let expired = call.deadline.zip(pace.now).is_some_and(|(deadline, now)| now >= deadline);
                let ends = result.is_some() || expired;
                // Waits that all end at their first turn would never come to a look.
                if !counted && (ends || state.wary_waits != 0) {
                    self.look_up(state);
                }
                if ends {
                    self.count_waiter(-i32::from(counted));
                    self.end_want(state);
                    pace.end(state);
                    self.watcher.note_activity(self.activity());
                    state.company.waited(gave_way);
                    if serial != 0 {
                        self.forget_wait(state, serial);
                    }
                    return Err((result, state.pml.has_work()));
                }
                self.count_waiter(i32::from(!std::mem::replace(&mut counted, true)));
                if (std::mem::take(&mut pace.check) || step == Step::Sleep)
                    && let Some(now) = pace.now
                {
                    look = self.note_wait(state, &mut serial, (requests, call), now);
                    if look.is_none() {
                        return Ok(Step::Look);
                    }
                    if step == Step::Sleep || pace.is_lasting() {
                        self.show_want(state);
                    }
                    hears_launcher = step != Step::Sleep && self.check_descriptors(state);
                }
                gives_way = step != Step::Spin && !state.company.is_alone();
                if gives_way {
                    state.company.give_way();
                }
                Ok(if state.ready == 0 { step } else { Step::Spin })
            });
            if hears_launcher {
                self.hear_launcher();
            }
            if gives_way {
                self.lock.give_way();
                gave_way = true;
            }
            match turn {
                Ok(Step::Spin) => {}
                Ok(Step::Yield) => thread::yield_now(),
                Ok(Step::Sleep) => {
                    let until = call.deadline.into_iter().chain(look).min();
                    pace.now = Some(self.sleep(requests, &call.until(until)));
                }
                Ok(Step::Look) => self.speak_up(),
                Err((result, has_work)) => {
                    self.leave_work(has_work);
                    return result;
                }
            }
        }
    }

    /// Tries a way of receiving that takes no turn, and that `spins` or not. Every few calls it declines, so
    /// that a turn sees to the rest.
    #[inline(always)]
    pub(crate) fn catch(&self, spins: bool, catch: impl FnOnce(&mut Pml) -> Option<Found>) -> Option<Found> {
        self.express_state(
            false,
            #[inline(always)]
            |state| {
                if (spins && !self.policy.spins())
                    || !state.company.is_alone()
                    || state.turns >= TURNS_PER_CLOCK
                {
                    return None;
                }
                state.turns += 2;
                catch(&mut state.pml)
            },
        )
    }

    /// The start of a wait, in the tightest loop there is: turns until a receive has its message by
    /// the express path, for as long as the clock can go unread. A thread that may not spin takes one.
    #[inline(always)]
    pub(crate) fn spin_express(&self, id: RequestId, awaited: Option<RequestId>) -> Option<Found> {
        let (found, has_work) = self.within_wait(
            #[inline(always)]
            |state| {
                // A turn for no one request can take in a long run of messages.
                state.turns += if awaited.is_none() { TURNS_PER_CLOCK / 4 } else { 0 };
                // The clock is best read here, where an answer cannot have come yet.
                if state.turns >= TURNS_PER_CLOCK || state.wary_waits != 0 {
                    state.turns = 0;
                    self.look_up(state);
                }
                let spins = self.policy.spins() && state.company.may_spin();
                for _ in 0..if spins { 3 * TURNS_PER_CLOCK } else { 1 } {
                    state.turns += 1;
                    if state.turn(awaited) {
                        if let Some(found) = state.pml.take_express(id) {
                            state.company.waited(false);
                            return (Some(found), state.pml.has_work());
                        }
                        if state.pml.has_news() || state.pml.is_done(id) != Some(false) {
                            let found = state.pml.taking(|taker| taker.take_with_layout(id));
                            return (found, found.is_some() && state.pml.has_work());
                        }
                        if state.pml.is_pending() {
                            break;
                        }
                    }
                }
                (None, false)
            },
        );
        self.leave_work(has_work);
        found
    }

    /// Gives `done`'s value, after one turn if it needs one.
    #[inline]
    pub(crate) fn attempt<R>(&self, mut done: impl FnMut(&mut State) -> Option<R>) -> Option<R> {
        let (mut moved, mut hears_launcher) = (true, false);
        let result = self.with(|state| {
            state.pml.flush();
            let mut checks = false;
            let result = done(state).or_else(|| {
                checks = Pace::is_check_due(state);
                hears_launcher = checks && self.check_descriptors(state);
                moved = state.turn(None);
                done(state)
            });
            if moved || result.is_some() {
                self.end_want(state);
            } else if checks {
                self.note_vain_test(state);
            }
            result
        });
        if hears_launcher {
            self.hear_launcher();
        }
        // The program may be polling in a loop, on the core that its peer needs.
        if self.policy.crowded && !moved && result.is_none() {
            thread::yield_now();
        }
        result
    }

    #[inline(always)]
    fn count_waiter(&self, change: i32) {
        self.waiters.store(self.waiters.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }

    /// Reads the clock at the start of a wait, and looks at the descriptors if that is overdue.
    fn look_up(&self, state: &mut State) {
        state.wary_waits = state.wary_waits.saturating_sub(1);
        self.end_want(state);
        if Pace::is_check_overdue(state, &self.policy) {
            self.check_descriptors(state);
        }
    }

    /// Notes which modules have work on their descriptors. Returns whether the launcher has spoken.
    pub(super) fn check_descriptors(&self, state: &mut State) -> bool {
        let ready = state.descriptors.wait(None, self.unwatched_launcher(), Some(Duration::ZERO));
        state.ready |= ready.modules;
        let before = std::mem::replace(&mut state.checked, Instant::now());
        if state.checked > before + TICK && !self.policy.crowded {
            state.wary_waits = WARY_WAITS;
        }
        self.watcher.reassure(state.checked, self.activity());
        ready.control
    }

    /// Sleeps until something may have changed, and returns the time.
    #[cold]
    fn sleep(&self, requests: &[RequestId], call: &Call) -> Instant {
        let mut descriptors = None::<Descriptors>;
        let arm = self.within_wait(|state| {
            let has_callbacks = self.deferred.is_pending() && !super::deferred::is_library_thread();
            if has_callbacks || requests.iter().any(|&id| state.pml.is_done(id) != Some(false)) {
                return Some(Arm::Busy);
            }
            if state.sleeper.is_some()
                || (self.policy.watcher && (!state.company.is_alone() || state.lease != 0))
            {
                return None;
            }
            let arm = state.arm();
            if let Arm::Sleep(until) = arm {
                state.sleeper = Some(Sleep { until, rung: false });
                descriptors
                    .insert(state.spare_descriptors.take().unwrap_or_default())
                    .set_modules(Some(&state.descriptors));
            }
            Some(arm)
        });
        match (arm, descriptors) {
            (None, _) => self.deferred.attend(|| self.park(requests, call)),
            (Some(Arm::Busy), _) | (_, None) => {}
            (Some(Arm::Sleep(until)), Some(mut descriptors)) => {
                let end = until.into_iter().chain(call.deadline).min();
                let timeout = end.map(|end| end.saturating_duration_since(Instant::now()));
                let control = self.unwatched_launcher();
                let ready =
                    self.watcher.during_sleep(|| descriptors.wait(Some(&self.bell), control, timeout));
                self.within_wait(|state| {
                    state.sleeper = None;
                    state.spare_descriptors = Some(descriptors);
                    state.woke(ready.modules, until);
                });
                if ready.control {
                    self.hear_launcher();
                }
            }
        }
        Instant::now()
    }

    /// Sleeps until one of `requests` is done, while another thread drives the engine.
    fn park(&self, requests: &[RequestId], call: &Call) {
        let waker = Waker::from(Arc::new(Unparker(thread::current())));
        let mut replaced = Vec::new();
        let must_wait = self.unbiased(|state| {
            self.count_waiter(-1);
            let must_wait = requests.iter().all(|&id| state.pml.is_done(id) == Some(false));
            if must_wait {
                replaced.extend(requests.iter().filter_map(|&id| state.pml.watch(id, Some(waker.clone()))));
                if self.policy.watcher {
                    self.take_lease(state);
                }
            }
            must_wait
        });
        self.lock.give_way();
        let remaining = call.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match remaining.into_iter().chain((!self.policy.watcher).then_some(UNWATCHED_NAP)).min() {
            _ if !must_wait => {}
            Some(timeout) => thread::park_timeout(timeout),
            None => thread::park(),
        }
        self.within_wait(|state| {
            self.count_waiter(1);
            requests.iter().for_each(|&id| drop(state.pml.watch(id, None)));
        });
        // These are user code, and memory is still on loan: they get the care of any other waker.
        replaced.into_iter().for_each(super::wake);
    }
}
