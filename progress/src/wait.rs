//! How a caller waits: it spins, then yields, then sleeps. One input changes the lengths: whether it has a core
//! to itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rankwire_pml::{Pml, RequestId};
use rankwire_ptl::Arm;

use crate::call::Call;
use crate::descriptors::Descriptors;
use crate::engine::{self, Engine};
use crate::record::Look;
use crate::state::{CHECK_INTERVAL, State, TURNS_PER_CLOCK};

/// How long a waiter polls with no system call, and after that how often it looks at the descriptors. A call takes
/// about a microsecond, which is then a small part of the wait.
const SPIN: Duration = Duration::from_micros(20);
/// A waiter that shares its core polls for this many times less.
const SHARED: u32 = 10;
/// On an oversubscribed host it also stops after this many yields that have taken this long. Each has cost the other
/// ranks a switch, and a sleeper that is woken goes ahead of them.
const YIELDS: (u32, Duration) = (5, Duration::from_micros(40));
/// A look at a word of memory costs about this part of a turn.
const LOOKS_PER_TURN: u32 = 16;
/// With no progress thread, a thread that cannot be the sleeper polls this often.
const NAP: Duration = Duration::from_millis(1);

/// What to do before the next turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Spin,
    Yield,
    Sleep,
}

/// The course of one wait.
#[derive(Default)]
struct Wait {
    /// When the clock was first read in it, and first since anything moved.
    began: Option<Instant>,
    quiet_since: Option<Instant>,
    /// The yields since anything moved.
    yields: u32,
    last: Option<Step>,
    /// Once it is on record, its last look, or what stands for one.
    look: Option<Look>,
    next_look: Option<Instant>,
}

impl Wait {
    /// Reads the clock after some turns, and chooses the next step.
    fn pace(&mut self, state: &mut State, moved: bool) -> (Step, Instant) {
        let (has_core, has_yielded) = (state.has_core(), self.last == Some(Step::Yield));
        let now = state.keep_time(if has_core && has_yielded { SPIN } else { CHECK_INTERVAL });
        self.yields = if moved { 0 } else { self.yields.saturating_add(u32::from(has_yielded)) };
        self.began.get_or_insert(now);
        let quiet =
            now - *if moved { self.quiet_since.insert(now) } else { self.quiet_since.get_or_insert(now) };
        let poll_time = state.policy.poll_time.map(|time| if has_core { time } else { time / SHARED });
        let is_in_the_way = state.policy.oversubscribed && self.yields >= YIELDS.0 && quiet >= YIELDS.1;
        // Among threads, what moved is another's, which now needs the core.
        let step =
            if state.ready != 0 || if moved { state.is_alone() } else { state.may_spin() && quiet < SPIN } {
                Step::Spin
            } else if poll_time.is_some_and(|time| quiet >= time || is_in_the_way) {
                Step::Sleep
            } else {
                Step::Yield
            };
        (*self.last.insert(step), now)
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
    /// `done` must give one once any of `requests` is done. Modules may cut their turn short when `awaited` is.
    pub fn wait<R>(
        &self,
        requests: &[RequestId],
        awaited: Option<RequestId>,
        call: &Call,
        mut done: impl FnMut(&mut Pml) -> Option<R>,
    ) -> Option<R> {
        self.resume_paused();
        let (mut wait, mut result) = (Wait::default(), None);
        loop {
            let next = self.with(|state| {
                state.pollers += u32::from(wait.last.is_none());
                let found = done(&mut state.pml).ok_or(false).or_else(|_| state.spin(awaited, &mut done));
                let next = found.map(|value| result = Some(value)).err().map(|moved| wait.pace(state, moved));
                let Some((step, now)) = next.filter(|&(_, now)| call.deadline.is_none_or(|end| now < end))
                else {
                    self.end_wait(state, &wait);
                    return None;
                };
                let look = self.keep_record(state, &mut wait, (requests, call), (step, now));
                Some((step, look, std::mem::take(&mut state.launcher_spoke)))
            });
            let Some((step, look, launcher_spoke)) = next else { return result };
            if launcher_spoke {
                self.hear_launcher();
            }
            match (look, step) {
                (Some(look), _) => self.supervisor().iter().for_each(|supervisor| supervisor.look(look)),
                (None, Step::Spin) => {}
                (None, Step::Yield) => thread::yield_now(),
                (None, Step::Sleep) => {
                    self.sleep(requests, call.deadline.into_iter().chain(wait.next_look).min())
                }
            }
        }
    }

    /// The beginning of a wait for something that the engine does not know of, such as a word that another process
    /// writes. It gives up, with `false`, where a wait would sleep or go on record. `done` runs inside the engine.
    #[inline]
    pub fn poll_until(&self, mut done: impl FnMut() -> bool) -> bool {
        let mut wait = Wait::default();
        loop {
            let next = self.with(|state| {
                state.pml.flush();
                let (mut moved, spins) = (false, state.may_spin() && state.is_alone());
                for _ in 0..if spins { TURNS_PER_CLOCK } else { 1 } {
                    if (0..LOOKS_PER_TURN).any(|_| done()) {
                        return None;
                    }
                    moved |= state.turn(None);
                    if state.pml.has_news() || state.pml.is_pending() {
                        break;
                    }
                }
                Some(wait.pace(state, moved))
            });
            match next {
                None => return true,
                Some((step, now))
                    if step == Step::Sleep
                        || wait.began.is_some_and(|began| now > began + CHECK_INTERVAL) =>
                {
                    return false;
                }
                Some((Step::Yield, _)) => {
                    self.resume_paused();
                    thread::yield_now();
                }
                Some(_) => {}
            }
        }
    }

    /// Gives `done`'s value, after one turn if it needs one.
    #[inline]
    pub fn test<R>(&self, mut done: impl FnMut(&mut Pml) -> Option<R>) -> Option<R> {
        self.resume_paused();
        let (mut moved, mut launcher_spoke) = (true, false);
        let result = self.with(|state| {
            state.pml.flush();
            done(&mut state.pml).or_else(|| {
                state.keep_time(SPIN);
                (moved, launcher_spoke) = (state.turn(None), std::mem::take(&mut state.launcher_spoke));
                done(&mut state.pml)
            })
        });
        if launcher_spoke {
            self.hear_launcher();
        }
        // The program may be polling in a loop, on the core that its peer needs.
        if self.policy.oversubscribed && !moved && result.is_none() {
            thread::yield_now();
        }
        result
    }

    /// Puts a wait on record once it sleeps or has lasted, and returns a look when one is due.
    fn keep_record(
        &self,
        state: &mut State,
        wait: &mut Wait,
        (requests, call): (&[RequestId], &Call),
        (step, now): (Step, Instant),
    ) -> Option<Look> {
        let began = wait.began.unwrap_or(now);
        if wait.look.is_none() && (step == Step::Sleep || now > began + CHECK_INTERVAL) {
            let serial = state.records.add(call, requests, began, self.is_owner());
            wait.look = Some(Look { serial, call: *call, before: None, lasted: Duration::ZERO });
            wait.next_look = Some(began + self.policy.looks.0);
        }
        let look = wait.look.as_mut().filter(|_| wait.next_look.is_some_and(|due| now >= due))?;
        look.before = Some(std::mem::replace(&mut look.lasted, now - began)).filter(|time| !time.is_zero());
        self.lasting.fetch_add(u32::from(look.before.is_none()), Relaxed);
        wait.next_look = Some(now + self.policy.looks.1);
        Some(*look)
    }

    #[inline]
    fn end_wait(&self, state: &mut State, wait: &Wait) {
        state.pollers -= 1;
        if let Some(look) = &wait.look {
            state.records.remove(look.serial);
            self.lasting.fetch_sub(u32::from(!look.lasted.is_zero()), Relaxed);
        }
    }

    /// Sleeps until something may have changed. A thread that is alone sleeps on the descriptors itself.
    #[cold]
    fn sleep(&self, requests: &[RequestId], deadline: Option<Instant>) {
        let mut descriptors = None;
        let arm = self.with(|state| {
            let has_callbacks = !state.deferred.is_empty() && !engine::is_library_thread();
            if has_callbacks || requests.iter().any(|&id| state.pml.is_done(id) != Some(false)) {
                return Some(Arm::Busy);
            } else if state.sleeper.is_some() || (self.policy.has_thread && !state.is_alone()) {
                return None;
            }
            let arm = state.arm();
            if arm != Arm::Busy {
                (state.sleeper, state.pollers) = (Some(false), state.pollers - 1);
                let copy = state.spare_descriptors.take().unwrap_or_else(|| Descriptors::new(None));
                descriptors.insert(copy).copy_from(&state.descriptors);
            }
            Some(arm)
        });
        let (Some(Arm::Sleep(until)), Some(mut descriptors)) = (arm, descriptors) else {
            return if arm.is_none() {
                self.park(requests, deadline)
            };
        };
        self.has_sleeper.store(true, SeqCst);
        let ready = descriptors.wait(Some(&self.sleeper_bell), until.into_iter().chain(deadline).min());
        self.has_sleeper.store(false, SeqCst);
        self.with(|state| {
            (state.sleeper, state.pollers) = (None, state.pollers + 1);
            state.spare_descriptors = Some(descriptors);
            state.launcher_spoke |= ready.launcher;
            state.woke(ready.modules, until);
        });
    }

    /// Sleeps until one of `requests` is done, while another thread drives the engine.
    fn park(&self, requests: &[RequestId], deadline: Option<Instant>) {
        let this = thread::current();
        let (waker, mut replaced) = (Waker::from(Arc::new(Unparker(this.clone()))), Vec::new());
        let must_wait = self.unbiased(|state| {
            state.pollers -= 1;
            state.parked.push(this.clone());
            let must_wait = requests.iter().all(|&id| state.pml.is_done(id) == Some(false));
            if must_wait {
                replaced.extend(requests.iter().filter_map(|&id| state.pml.watch(id, Some(waker.clone()))));
                state.is_relied_on = self.policy.has_thread;
            }
            must_wait
        });
        let remaining = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match remaining.into_iter().chain((!self.policy.has_thread).then_some(NAP)).min() {
            _ if !must_wait => {}
            Some(timeout) => thread::park_timeout(timeout),
            None => thread::park(),
        }
        self.with(|state| {
            state.pollers += 1;
            state.parked.retain(|thread| thread.id() != this.id());
            requests.iter().for_each(|&id| drop(state.pml.watch(id, None)));
        });
        // These are user code, and memory is still on loan: they get the care of any other waker.
        replaced.into_iter().for_each(engine::wake);
    }
}
