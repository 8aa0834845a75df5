//! How a waiting thread spends its time: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

use rankwire_ptl::{Demand, Kind, Parameter, Settings, Stance};

use super::State;
use super::crowd::LONGEST_KEEP;
use super::stall::Vigilance;
use super::watcher::LASTING;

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
        "How long a rank with a core of its own polls before it sleeps. \
         One that shares a core takes a tenth at most.",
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
/// While its yields find the core unwanted, the spins between them double up to this.
const LONGEST_SPIN: Duration = Duration::from_micros(50);
/// A first spin among threads. It keeps two that talk to each other on their cores, once both are there.
const SPIN_IN_COMPANY: Duration = Duration::from_micros(10);
/// A spinning thread reads the clock once in this many turns.
pub const TURNS_PER_CLOCK: u32 = 64;
/// How often descriptors are looked at: while traffic flows, and at most when it does not.
const CHECK_BUSY: Duration = Duration::from_micros(200);
const CHECK_QUIET: Duration = Duration::from_micros(12);
/// The same on a shared core, where the time passes in other ranks: an interval, and a count of yields.
const CHECK_CROWDED: Duration = Duration::from_millis(2);
const YIELDS_PER_CHECK: u32 = 8;
/// A yield that takes this long was a switch to another rank.
const SWITCH: Duration = Duration::from_micros(2);
/// A yield that takes this long has let another thread do some work.
const LONG_YIELD: Duration = Duration::from_micros(20);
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

/// A part of a wait in which nothing has moved.
#[derive(Default)]
struct Quiet {
    /// When the clock was first read in it.
    since: Option<Instant>,
    yields: u32,
    /// The yields that were switches.
    switches: u32,
    /// Since when it keeps a shared core that no other rank wants.
    kept: Option<Instant>,
    /// Whether a yield has let another thread work.
    has_rival: bool,
    /// How far into it the next system calls are due.
    calls_at: Duration,
}

impl Quiet {
    /// Spaces the system calls out as the wait grows `long`, since an answer that comes during one is seen late.
    fn is_between_calls(&mut self, long: Duration) -> bool {
        if long >= self.calls_at.max(SPIN) {
            self.calls_at = long + long.min(LONGEST_SPIN);
            return false;
        }
        long >= SPIN && !self.has_rival
    }
}

/// The course of one wait.
#[derive(Default)]
pub struct Pace {
    quiet: Quiet,
    /// If the last step was a yield: when it began, and the rank's activity then.
    yielded: Option<(Instant, u64)>,
    /// The last reading of the clock.
    pub now: Option<Instant>,
    /// The descriptors are due for a look.
    pub check: bool,
    /// The other ranks on a shared core may take this one for idle.
    is_idle: bool,
}

impl Pace {
    /// `activity` counts the calls of all the rank's threads.
    #[inline]
    pub fn step(
        &mut self,
        state: &mut State,
        policy: &Policy,
        moved: bool,
        activity: impl Fn() -> u64,
    ) -> Step {
        if moved {
            self.quiet = Quiet::default();
        }
        // A turn that leaves more to do may have been a long one.
        state.turns += if moved && state.pml.is_pending() { TURNS_PER_CLOCK / 2 } else { 1 };
        let may_spin = !policy.crowded && state.company.may_spin();
        // Among threads, what moved may be another's, which now needs the core.
        let goes_on = moved && state.company.is_alone();
        if (goes_on || (may_spin && self.yielded.is_none())) && state.turns < TURNS_PER_CLOCK {
            self.yielded = None;
            return Step::Spin;
        }
        let demand = if policy.crowded { self.share_core(state, moved) } else { Demand::Unknown };
        if demand == Demand::Unsettled {
            return Step::Spin;
        }
        self.consult_clock(state, policy, (may_spin, demand), activity())
    }

    fn consult_clock(
        &mut self,
        state: &mut State,
        policy: &Policy,
        (may_spin, demand): (bool, Demand),
        activity: u64,
    ) -> Step {
        state.turns = 0;
        let now = *self.now.insert(Instant::now());
        let has_yielded = self.yielded.is_some();
        if let Some((began, before)) = self.yielded.take() {
            self.judge_yield(state, now, now - began, activity.wrapping_sub(before));
        }
        let quiet = now - *self.quiet.since.get_or_insert(now);
        let shares_core = policy.crowded || !state.company.is_alone();
        let limit = policy.poll_time.map(|time| if shares_core { time / 10 } else { time });
        if !shares_core && limit.is_none_or(|limit| quiet < limit) && self.quiet.is_between_calls(quiet) {
            return Step::Spin;
        }
        let unchecked = now.saturating_duration_since(state.checked);
        self.check = if shares_core {
            unchecked >= CHECK_CROWDED
                || (has_yielded && (self.quiet.yields + 1).is_multiple_of(YIELDS_PER_CHECK))
        } else {
            unchecked >= if quiet >= SPIN { CHECK_QUIET } else { CHECK_BUSY }
        };
        self.quiet.kept = (demand == Demand::Nobody).then(|| self.quiet.kept.unwrap_or(now));
        let keeps = self.quiet.kept.is_some();
        let is_out_of_turn =
            policy.crowded && !keeps && state.crowd.is_out_of_turn(demand, self.quiet.switches, quiet);
        if limit.is_some_and(|limit| quiet >= limit || is_out_of_turn) {
            Step::Sleep
        } else if keeps
            || (may_spin && !has_yielded && quiet < if shares_core { SPIN_IN_COMPANY } else { SPIN })
        {
            Step::Spin
        } else if limit.is_some() && now < state.no_yield_until {
            Step::Sleep
        } else {
            self.yielded = Some((now, activity));
            Step::Yield
        }
    }

    #[inline(never)]
    fn share_core(&mut self, state: &mut State, moved: bool) -> Demand {
        self.is_idle = true;
        let kept = self.quiet.kept.zip(self.now).map(|(since, now)| now - since);
        state.pml.share_core(match kept {
            _ if moved || !state.company.is_alone() => Stance::Busy,
            Some(kept) if kept >= LONGEST_KEEP => Stance::Disappointed,
            _ => Stance::Idle,
        })
    }

    /// Whether nothing has moved for so long that a peer's watcher might help.
    pub fn is_lasting(&self) -> bool {
        self.now.zip(self.quiet.since).is_some_and(|(now, since)| now >= since + LASTING)
    }

    /// Ends the wait.
    #[inline]
    pub fn end(&self, state: &mut State) {
        if self.is_idle {
            state.pml.share_core(Stance::Busy);
        }
    }

    /// Learns from a yield that `took` some time, in which the rank's activity grew by `calls`.
    fn judge_yield(&mut self, state: &mut State, now: Instant, took: Duration, calls: u64) {
        self.quiet.yields += 1;
        self.quiet.has_rival |= took >= LONG_YIELD;
        self.quiet.switches += u32::from(took >= SWITCH && state.company.is_alone());
        if took >= LONG_YIELD && u128::from(calls) >= took.as_micros() / 2 {
            // The core went to our own threads, as it should. To be woken would only displace them.
            self.quiet = Quiet::default();
        } else if took > STALL {
            state.no_yield_until = now + (10 * took).min(LONGEST_ABSTENTION);
        }
    }

    /// Whether the descriptors are due for a look although traffic flows.
    pub fn is_check_overdue(state: &State, policy: &Policy) -> bool {
        state.checked.elapsed() >= if policy.crowded { CHECK_CROWDED } else { CHECK_BUSY }
    }

    /// Whether a thread that does not wait, but takes a single turn, should look at the descriptors.
    pub fn is_check_due(state: &State) -> bool {
        state.checked.elapsed() >= CHECK_QUIET
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_calls_thin_out_unless_another_thread_wants_the_core() {
        let calls = |mut quiet: Quiet| -> Vec<_> {
            (20..200).filter(|&micros| !quiet.is_between_calls(Duration::from_micros(micros))).collect()
        };
        assert_eq!(calls(Quiet::default()), [20, 40, 80, 130, 180]);
        assert_eq!(calls(Quiet { has_rival: true, ..Quiet::default() }).len(), 180);
    }
}
