//! Waits that last: the record of them, and telling the launcher.
//!
//! A wait goes on record only where it makes a system call anyway. Each `hang.interval` it then looks at
//! its rank, and speaks up if that has changed.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rankwire_bootstrap::FromRank;
use rankwire_diagnose::hang::{Snapshot, Standing, doing, operation};
use rankwire_pml::RequestId;
use rankwire_ptl::{Kind, Parameter, Values};

use super::{Call, Engine, State};

pub const PARAMETERS: &[Parameter] = &[
    Parameter::new("detect", Kind::Flag, "true", "End the job with a report when a deadlock is proven."),
    Parameter::new(
        "interval",
        Kind::Duration,
        "1s",
        "How long a rank waits before it checks for a deadlock, and between checks.",
    ),
    Parameter::new(
        "warn_after",
        Kind::Duration,
        "20s",
        "Warn once when every rank has waited this long and nothing has moved. 0 turns the warning off.",
    ),
    Parameter::new(
        "print_after",
        Kind::Duration,
        "0s",
        "Make a rank print what it waits for once a wait has lasted this long, under any launcher. 0 is never.",
    ),
];

/// A wait that looked at its rank more often would do little else.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

/// The parameters `hang.*`.
#[derive(Clone, Copy, Debug)]
pub struct Vigilance {
    pub detect: bool,
    pub interval: Duration,
    pub warn_after: Option<Duration>,
    print_after: Option<Duration>,
}

impl Vigilance {
    pub fn new(values: &Values) -> Self {
        let time = |name| Some(values.duration(name)).filter(|time| !time.is_zero());
        Self {
            detect: values.flag("detect"),
            interval: values.duration("interval").clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            warn_after: time("warn_after"),
            print_after: time("print_after"),
        }
    }
}

/// Which of the process's threads may call the library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Callers {
    #[default]
    Any,
    /// The program has promised that only the thread that joined the job does.
    Funneled,
    /// Other ranks live in the process too, so it falls to their job to count threads.
    Shared,
}

pub struct Record {
    pub serial: u64,
    pub call: Call,
    pub requests: Vec<RequestId>,
    pub since: Instant,
    pub thread: u32,
    /// It is the thread that joined the job.
    pub is_owner: bool,
    next_look: Instant,
    stalled: bool,
    printed: bool,
    /// Whether its caller is known, or has been looked for.
    located: bool,
}

pub struct Stalls {
    /// Oldest first.
    pub records: Vec<Record>,
    /// Lists of requests from old records, so that a sleep does not allocate.
    spare: Vec<Vec<RequestId>>,
    serials: u64,
    /// What the launcher has last heard unasked.
    told: Option<Snapshot>,
    /// How many [`Outside`] guards there are.
    pub outside: usize,
    pub callers: Callers,
    /// When the watcher last found the application away, and its count of entries then.
    pub away: Option<(Instant, u64)>,
}

impl Default for Stalls {
    fn default() -> Self {
        Self {
            records: Vec::with_capacity(1),
            spare: vec![Vec::with_capacity(8)],
            serials: 0,
            told: None,
            outside: 0,
            callers: Callers::Any,
            away: None,
        }
    }
}

/// While this lives, another program may reach the rank, so no deadlock is proven of it.
#[must_use]
pub struct Outside(Arc<Engine>);

impl Drop for Outside {
    fn drop(&mut self) {
        self.0.with(|state| state.stalls.outside -= 1);
    }
}

/// The kernel's id of the calling thread.
pub fn thread_number() -> u32 {
    thread_local!(static NUMBER: u32 = nix::unistd::gettid().as_raw() as u32);
    NUMBER.with(|number| *number)
}

impl Engine {
    /// Marks the rank as one that other programs can reach, as through a listener.
    pub fn open_to_outside(self: &Arc<Self>) -> Outside {
        self.with(|state| state.stalls.outside += 1);
        Outside(Arc::clone(self))
    }

    /// Passes on the program's promise that only the thread that joined the job calls the library.
    pub fn assume_funneled(&self) {
        self.set_callers(Callers::Funneled);
    }

    pub(crate) fn set_callers(&self, callers: Callers) {
        self.with(|state| state.stalls.callers = callers);
    }

    /// Puts a wait on record under `serial`, unless it is. Returns when its next look is due, or
    /// `None` if that is now.
    #[cold]
    pub(super) fn note_wait(
        &self,
        state: &mut State,
        serial: &mut u64,
        (requests, call): (&[RequestId], &Call),
        now: Instant,
    ) -> Option<Instant> {
        let (stalls, interval) = (&mut state.stalls, self.policy.vigilance.interval);
        if let Some(record) = stalls.records.iter_mut().find(|record| record.serial == *serial) {
            if now < record.next_look {
                return Some(record.next_look);
            }
            record.next_look = now + interval;
            self.stalled.fetch_add(u32::from(!std::mem::replace(&mut record.stalled, true)), Relaxed);
            return None;
        }
        stalls.serials += 1;
        *serial = stalls.serials;
        let mut copy = stalls.spare.pop().unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(requests);
        let next_look = now + self.policy.vigilance.print_after.map_or(interval, |time| time.min(interval));
        stalls.records.push(Record {
            serial: *serial,
            call: *call,
            requests: copy,
            since: now,
            thread: thread_number(),
            is_owner: self.lock.is_maker(),
            next_look,
            stalled: false,
            printed: false,
            located: call.location.is_some(),
        });
        Some(next_look)
    }

    #[cold]
    pub(super) fn forget_wait(&self, state: &mut State, serial: u64) {
        let stalls = &mut state.stalls;
        let Some(index) = stalls.records.iter().position(|record| record.serial == serial) else { return };
        let record = stalls.records.remove(index);
        if record.stalled {
            self.stalled.fetch_sub(1, Relaxed);
        }
        stalls.spare.push(record.requests);
    }

    /// The look of a wait that lasts. The caller is outside the engine.
    #[cold]
    pub(super) fn speak_up(&self) {
        let (print_after, is_heard) = (self.policy.vigilance.print_after, self.launcher.fd().is_some());
        if print_after.is_none() && !is_heard {
            return;
        }
        let thread = thread_number();
        let (snapshot, is_news, prints, unlocated) = self.within_wait(|state| {
            let snapshot = self.describe(state, false);
            let stalls = &mut state.stalls;
            let is_due =
                |record: &&mut Record| print_after.is_some_and(|time| record.since.elapsed() >= time);
            let due = stalls.records.iter_mut().filter(is_due);
            let prints =
                due.fold(false, |prints, record| prints | !std::mem::replace(&mut record.printed, true));
            let is_news = stalls.told.as_ref().is_none_or(|told| told.differs(&snapshot));
            if is_news {
                stalls.told = Some(snapshot.clone());
            }
            let own = stalls.records.iter_mut().rfind(|record| record.thread == thread);
            let unlocated =
                own.and_then(|it| (!std::mem::replace(&mut it.located, true)).then_some(it.serial));
            (snapshot, is_news, prints, unlocated)
        });
        if let Some(serial) = unlocated.filter(|_| is_heard)
            && let Some(caller) = rankwire_diagnose::stack::caller()
        {
            self.launcher.tell(&FromRank::Waits { thread, serial, caller });
        }
        if prints {
            let held = snapshot.held.iter().take(4).map(|it| format!("\n  it holds a {}", operation(it)));
            self.say(&format!("is stalled {}{}", doing(&snapshot), held.collect::<String>()));
        }
        if is_news {
            self.flush_trace();
            self.launcher.tell(&FromRank::Snapshot { round: None, snapshot: Box::new(snapshot) });
        }
    }

    /// Answers one of the launcher's rounds.
    pub(super) fn answer(&self, round: u64, figures: bool) {
        let snapshot = self.with(|state| {
            // This answer replaces what the launcher was told.
            state.stalls.told = None;
            self.describe(state, figures)
        });
        self.flush_trace();
        self.launcher.tell(&FromRank::Snapshot { round: Some(round), snapshot: Box::new(snapshot) });
    }

    /// Says that the rank has left its job for good.
    pub(crate) fn announce_finalized(&self) {
        self.finalized.store(true, Relaxed);
        self.flush_trace();
        self.launcher.tell(&FromRank::Finalized);
    }

    /// What a job inside one process knows of this rank. Only with `disturb` is a rank entered
    /// that is not stalled.
    pub(crate) fn standing(&self, disturb: bool) -> Standing {
        if self.finalized.load(Relaxed) {
            Standing::Finalized
        } else if disturb || self.stalled.load(Relaxed) != 0 {
            Standing::Seen(Box::new(self.with(|state| self.describe(state, false))))
        } else {
            Standing::Silent
        }
    }

    /// Prints words that follow this rank's name, in one write.
    pub(crate) fn say(&self, words: &str) {
        let facts = self.roster.facts();
        let line = format!("rankwire: rank {} on {} {words}\n", facts.rank, facts.host);
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
