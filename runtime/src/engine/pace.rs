//! How a waiting thread spends its time: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

use rankwire_ptl::{Kind, Parameter, Settings};

use super::State;
use super::stall::Vigilance;

pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "mode",
        Kind::Choice(&["auto", "spin", "sleep"]),
        "auto",
        "How a rank waits: auto polls briefly and then sleeps, spin never sleeps, sleep does so at once.",
    ),
    Parameter::new(
        "poll_time",
        Kind::Duration,
        "2ms",
        "How long a rank with a core of its own polls before it sleeps. One that shares a core takes a tenth.",
    ),
    Parameter::new(
        "watcher",
        Kind::Flag,
        "true",
        "Run the thread that advances transfers, wakes futures and answers the launcher while the program computes.",
    ),
];

/// How long a thread polls with no system call before it starts to yield.
const SPIN: Duration = Duration::from_micros(20);
/// A spinning thread reads the clock once in this many turns.
pub const TURNS_PER_CLOCK: u32 = 64;
/// How often descriptors are looked at: while traffic flows, and when a wait has gone on for `QUIET`.
const CHECK_BUSY: Duration = Duration::from_micros(200);
const CHECK_QUIET: Duration = Duration::from_micros(2);
const QUIET: Duration = Duration::from_micros(12);
/// The same on a shared core, where the time passes in other ranks: an interval, and a count of turns.
const CHECK_CROWDED: Duration = Duration::from_micros(500);
const TURNS_PER_CHECK: u32 = 8;
/// A yield that takes this long has lost a whole time slice, where a sleeper would have been woken.
const STALL: Duration = Duration::from_millis(1);
const LONGEST_ABSTENTION: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long to poll before sleeping, or `None` for ever.
    pub poll_time: Option<Duration>,
    pub crowded: bool,
    pub watcher: bool,
    /// Every standard send is synchronous.
    pub strict: bool,
    /// Calls are recorded for `--trace`.
    pub traced: bool,
    pub vigilance: Vigilance,
}

impl Policy {
    pub fn new(settings: &Settings, crowded: bool, traced: bool) -> Self {
        let (values, strict) = (settings.of("wait"), settings.of("pml").flag("strict"));
        let vigilance = Vigilance::new(settings.of("hang"));
        let poll_time = match values.text("mode") {
            "spin" => None,
            "sleep" => Some(Duration::ZERO),
            _ => Some(values.duration("poll_time")),
        };
        Self { poll_time, crowded, watcher: values.flag("watcher"), strict, traced, vigilance }
    }

    /// Whether a wait may begin with a spin.
    #[inline(always)]
    pub fn spins(&self) -> bool {
        !self.crowded && self.poll_time != Some(Duration::ZERO)
    }
}

/// What to do before the next turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Spin,
    Yield,
    Sleep,
    /// The wait has lasted, and the launcher may need to know.
    Look,
}

/// The course of one wait.
#[derive(Default)]
pub struct Pace {
    /// When the clock was first read since anything moved.
    quiet_since: Option<Instant>,
    quiet_turns: u32,
    /// When the last step began, if it was a yield.
    yielded: Option<Instant>,
    /// The last reading of the clock.
    pub now: Option<Instant>,
    /// The descriptors are due for a look.
    pub check: bool,
}

impl Pace {
    #[inline]
    pub fn step(&mut self, state: &mut State, policy: &Policy, moved: bool) -> Step {
        if moved {
            self.quiet_since = None;
            self.quiet_turns = 0;
        }
        state.turns += 1;
        let shares_core = policy.crowded || state.company != 0;
        let spins = moved || (!shares_core && self.yielded.is_none());
        if spins && state.turns < TURNS_PER_CLOCK {
            self.yielded = None;
            return Step::Spin;
        }
        self.consult_clock(state, policy, shares_core)
    }

    fn consult_clock(&mut self, state: &mut State, policy: &Policy, shares_core: bool) -> Step {
        state.turns = 0;
        let now = *self.now.insert(Instant::now());
        let quiet = now - *self.quiet_since.get_or_insert(now);
        self.quiet_turns += 1;
        if let Some(stall) = self.yielded.take().map(|began| now - began).filter(|&took| took > STALL) {
            state.no_yield_until = now + (10 * stall).min(LONGEST_ABSTENTION);
        }
        let unchecked = now.saturating_duration_since(state.checked);
        self.check = if shares_core {
            unchecked >= CHECK_CROWDED || self.quiet_turns.is_multiple_of(TURNS_PER_CHECK)
        } else {
            unchecked >= if quiet >= QUIET { CHECK_QUIET } else { CHECK_BUSY }
        };
        let limit = policy.poll_time.map(|time| if shares_core { time / 10 } else { time });
        if limit.is_some_and(|limit| quiet >= limit) {
            Step::Sleep
        } else if !shares_core && quiet < SPIN {
            Step::Spin
        } else if limit.is_some() && now < state.no_yield_until {
            Step::Sleep
        } else {
            self.yielded = Some(now);
            Step::Yield
        }
    }

    /// Whether the descriptors are due for a look before a wait's first spin. The clock is best read
    /// here, where an answer cannot have come yet.
    #[inline(always)]
    pub fn is_check_due_at_start(state: &mut State) -> bool {
        state.turns >= TURNS_PER_CLOCK && {
            state.turns = 0;
            state.checked.elapsed() >= CHECK_BUSY
        }
    }

    /// Whether a thread that does not wait, but takes a single turn, should look at the descriptors.
    pub fn is_check_due(state: &State) -> bool {
        state.checked.elapsed() >= QUIET
    }
}
