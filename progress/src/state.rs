//! What the engine's lock guards.

use std::os::fd::AsRawFd;
use std::task::Waker;
use std::thread::Thread;
use std::time::{Duration, Instant};

use rankwire_pml::{Found, Pml, RequestId};
use rankwire_ptl::{Arm, Module};

use crate::descriptors::Descriptors;
use crate::paused::Paused;
use crate::policy::Policy;
use crate::record::{Record, Records};
use crate::watchdog::Watchdog;

/// The clock is read once in so many turns, as it costs several of them. A spin holds the engine for as many.
pub const TURNS_PER_CLOCK: u32 = 64;
/// A look at the descriptors is a system call. While traffic flows, one in this time finds the links that are new
/// or were idle, for under a hundredth of it.
pub const CHECK_INTERVAL: Duration = Duration::from_micros(200);
/// A thread counts as the only one after so many calls in a row. To take the bias from it again costs about what
/// that many entries by the mutex do.
const ALONE_AFTER: u32 = 1000;

/// What the progress thread is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Off,
    /// It drives the engine, or has been woken for that.
    Awake,
    /// It sleeps on the modules' descriptors, until this time at most.
    Asleep(Option<Instant>),
}

/// A PML, and who drives it.
pub struct State {
    /// The PML.
    pub pml: Pml,
    pub(crate) policy: Policy,

    pub(crate) descriptors: Descriptors,
    /// The copy that the sleeper takes out of the engine with it, kept so that a sleep does not allocate.
    pub(crate) spare_descriptors: Option<Descriptors>,
    /// When the descriptors were last looked at, and the modules that have work on theirs.
    checked: Instant,
    pub(crate) ready: u64,
    /// The launcher has spoken, and there is no progress thread to hear it.
    pub(crate) launcher_spoke: bool,
    turns_to_clock: u32,
    /// The modules are ready for a sleep. Whoever enters next ends that.
    pub(crate) armed: bool,

    /// The program's threads that are in a wait, and awake.
    pub(crate) pollers: u32,
    /// One of its threads sleeps on the descriptors, and whether its bell has been rung.
    pub(crate) sleeper: Option<bool>,
    /// Those that sleep while another drives the engine.
    pub(crate) parked: Vec<Thread>,
    /// A future or a parked thread relies on someone's driving the engine.
    pub(crate) is_relied_on: bool,
    /// Work that only the program's threads may do. The next to leave the engine takes it along.
    pub(crate) deferred: Vec<Waker>,
    /// Oldest first, each with its promise.
    pub(crate) paused: Vec<(RequestId, Box<dyn Paused>)>,
    /// The program's thread that entered by the mutex last, and how often it has in a row.
    caller: (usize, u32),
    owner: usize,

    pub(crate) duty: Duty,
    /// There is none without a progress thread.
    pub(crate) watchdog: Option<Watchdog>,
    /// When that thread took over from a program that is still away.
    pub(crate) away: Option<Instant>,

    /// How many polls of futures are to go without a spin, and how many did after the last vain one.
    pub(crate) unspun_polls: (u32, u32),
    pub(crate) records: Records,
}

impl State {
    pub(crate) fn new(pml: Pml, policy: Policy, owner: usize) -> Self {
        let now = Instant::now();
        Self {
            pml,
            policy,
            descriptors: Descriptors::new(None),
            spare_descriptors: None,
            checked: now,
            ready: 0,
            launcher_spoke: false,
            turns_to_clock: TURNS_PER_CLOCK,
            armed: false,
            pollers: 0,
            sleeper: None,
            parked: Vec::new(),
            is_relied_on: false,
            deferred: Vec::new(),
            paused: Vec::new(),
            caller: (owner, ALONE_AFTER),
            owner,
            duty: Duty::Off,
            watchdog: None,
            away: None,
            unspun_polls: (0, 0),
            records: Records::default(),
        }
    }

    /// Adds a module. One past [`MAX_MODULES`](rankwire_pml::MAX_MODULES) is given back.
    pub fn add_module(&mut self, module: Box<dyn Module>) -> Result<(), Box<dyn Module>> {
        let fd = module.descriptor().as_raw_fd();
        self.pml.add_module(module)?;
        self.descriptors.add_module(fd);
        // A progress thread that sleeps does so without this descriptor, and has to be called anew.
        if let Duty::Asleep(_) = self.duty {
            self.duty = Duty::Off;
            self.put_off_watchdog(Instant::now());
        }
        Ok(())
    }

    /// The waits that last, oldest first.
    pub fn waits(&self) -> &[Record] {
        &self.records.all
    }

    /// Since when the program has been found to make no call.
    pub fn away(&self) -> Option<Instant> {
        self.away
    }

    /// Whether one thread has made all the recent calls.
    #[inline(always)]
    pub(crate) fn is_alone(&self) -> bool {
        self.caller.1 >= ALONE_AFTER
    }

    /// Whether that is the thread that made the engine.
    pub fn is_owner_alone(&self) -> bool {
        self.is_alone() && self.caller.0 == self.owner
    }

    /// Notes an entry by the mutex.
    pub(crate) fn note_caller(&mut self, thread: usize) {
        self.caller = (thread, if self.caller.0 == thread { self.caller.1.saturating_add(1) } else { 1 });
        self.away = None;
    }

    /// Whether a waiter has a core to itself, as far as it can tell.
    #[inline(always)]
    pub(crate) fn has_core(&self) -> bool {
        !self.policy.oversubscribed && self.is_alone()
    }

    /// Whether a wait may begin with a spin.
    #[inline(always)]
    pub(crate) fn may_spin(&self) -> bool {
        !self.policy.oversubscribed && self.policy.poll_time != Some(Duration::ZERO)
    }

    /// One turn of the PML. Returns whether anything moved.
    #[inline(always)]
    pub fn turn(&mut self, awaited: Option<RequestId>) -> bool {
        self.turns_to_clock -= 1;
        if self.turns_to_clock == 0 {
            self.keep_time(CHECK_INTERVAL);
        }
        self.pml.progress(std::mem::take(&mut self.ready), awaited)
    }

    /// Notes a receive. A program whose messages are always there takes no turn, and must still hear new senders.
    #[inline(always)]
    pub fn count_receive(&mut self, id: RequestId) {
        #[cold]
        fn look_around(state: &mut State, id: RequestId) {
            state.keep_time(CHECK_INTERVAL);
            if state.ready != 0 {
                state.turn(Some(id));
            }
        }
        self.turns_to_clock -= 1;
        if self.turns_to_clock == 0 {
            look_around(self, id);
        }
    }

    /// The start of a wait, in the tightest loop there is: turns until `done` gives a value, or it is time to leave
    /// the engine for a moment. Without a value, says whether anything moved.
    ///
    /// Modules may cut their turn short when `awaited` is done.
    #[inline(always)]
    pub(crate) fn spin<R>(
        &mut self,
        awaited: Option<RequestId>,
        mut done: impl FnMut(&mut Pml) -> Option<R>,
    ) -> Result<R, bool> {
        let mut moved = false;
        for _ in 0..TURNS_PER_CLOCK {
            if self.turn(awaited) {
                if let Some(value) = done(&mut self.pml) {
                    return Ok(value);
                }
                moved = true;
                // A turn that leaves more to do may have been a long one.
                if self.pml.has_news() || self.pml.is_pending() {
                    break;
                }
            }
            // Other threads get the engine between any two turns.
            if !self.may_spin() || !self.is_alone() {
                break;
            }
        }
        Err(moved)
    }

    /// Takes a request that has ended well, or does so within a spin. What is left is for [`Engine::wait`](crate::Engine::wait).
    #[inline(always)]
    pub fn take_soon(&mut self, id: RequestId, awaited: Option<RequestId>) -> Option<Found> {
        if !self.pml.seems_done(id) {
            self.spin(
                awaited,
                #[inline(always)]
                |pml| pml.seems_done(id).then_some(()),
            )
            .ok()?;
        }
        self.pml.take_found(id)
    }

    /// Reads the clock, tells the watchdog that somebody polls, and looks at the descriptors if nobody has for
    /// `interval`.
    #[inline(never)]
    pub(crate) fn keep_time(&mut self, interval: Duration) -> Instant {
        let now = Instant::now();
        self.turns_to_clock = TURNS_PER_CLOCK;
        self.put_off_watchdog(now);
        if now >= self.checked + interval {
            let ready = self.descriptors.wait(None, Some(now));
            (self.checked, self.ready) = (now, self.ready | ready.modules);
            self.launcher_spoke |= ready.launcher;
        }
        now
    }

    pub(crate) fn put_off_watchdog(&mut self, now: Instant) {
        if let Some(watchdog) = self.watchdog.as_mut().filter(|_| self.duty == Duty::Off) {
            watchdog.put_off(now);
        }
    }

    /// Takes a turn, and if that finds nothing to do, arms the modules for a sleep.
    pub(crate) fn arm(&mut self) -> Arm {
        if self.turn(None) || self.pml.has_news() {
            return Arm::Busy;
        }
        self.armed = true;
        let arm = self.pml.arm();
        match arm {
            Arm::Sleep(until) if until.is_none_or(|until| until > Instant::now()) => arm,
            _ => {
                self.disarm();
                self.ready = u64::MAX;
                Arm::Busy
            }
        }
    }

    pub(crate) fn disarm(&mut self) {
        if std::mem::take(&mut self.armed) {
            self.pml.disarm();
        }
    }

    /// Notes what a sleep found, which the modules wanted to end at `until`.
    pub(crate) fn woke(&mut self, modules: u64, until: Option<Instant>) {
        self.disarm();
        self.checked = Instant::now();
        self.put_off_watchdog(self.checked);
        self.ready |= if until.is_some_and(|until| until <= self.checked) { u64::MAX } else { modules };
    }
}
