//! The channel to `rankwire run`.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rankwire_bootstrap::{Control, FromRank, ToRank};
use rankwire_diagnose::stack::{self, Reporter};
use rankwire_ptl::PeerId;

use super::Engine;

/// The most turns spent on a dead peer's last frames before it is given up.
const LAST_TURNS: usize = 10_000;

/// How long the launcher's verdict on a lost peer is awaited. It takes up to 3 s over a cut link.
const VERDICT_TIME: Duration = Duration::from_secs(5);
/// Another thread may be the one that reads the verdict, so a waiter looks this often.
const VERDICT_POLL_MS: u16 = 5;

pub struct Launcher {
    control: Option<Control>,
    gone: AtomicBool,
    /// The lost peers on which it has given its verdict, and whether each had finalized.
    judged: Mutex<BTreeMap<u32, bool>>,
    ends_job: AtomicBool,
}

impl Launcher {
    pub fn new(control: Option<Control>) -> Self {
        Self {
            control,
            gone: AtomicBool::new(false),
            judged: Mutex::default(),
            ends_job: AtomicBool::new(false),
        }
    }

    /// The descriptor on which its messages arrive, while any can.
    pub fn fd(&self) -> Option<RawFd> {
        Some(self.control.as_ref().filter(|_| !self.gone.load(Relaxed))?.as_fd().as_raw_fd())
    }

    pub fn tell(&self, message: &FromRank) {
        // If the launcher is gone, its agent is about to end this process.
        let _ = self.control.as_ref().map(|control| control.send(message));
    }

    fn judged(&self) -> MutexGuard<'_, BTreeMap<u32, bool>> {
        self.judged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hear(&self) -> Option<ToRank> {
        self.control.as_ref()?.try_recv().inspect_err(|_| self.gone.store(true, Relaxed)).ok()?
    }
}

impl Engine {
    /// Acts on what the launcher has sent. The caller is outside the engine.
    pub(super) fn hear_launcher(&self) {
        while let Some(message) = self.launcher.hear() {
            match message {
                ToRank::PeerLost { rank, cause } if rank < self.roster.facts().size => self.with(|state| {
                    for _ in 0..LAST_TURNS {
                        if !state.pml.progress(u64::MAX, None) {
                            break;
                        }
                    }
                    state.pml.lose(PeerId(rank), rankwire_ptl::Error::new(cause));
                }),
                ToRank::PeerLost { .. } => {}
                ToRank::Describe { round, figures } => self.answer(round, figures),
                ToRank::FlushTrace => self.flush_trace(),
                ToRank::Verdict { rank, ends_job, finalized } => {
                    self.launcher.ends_job.fetch_or(ends_job, Relaxed);
                    self.launcher.judged().insert(rank, finalized);
                }
            }
        }
    }

    /// Keeps the loss of a peer from the program until the launcher has printed its cause. If that ends the job,
    /// the signal comes first. Returns whether the peer had finalized. The caller is outside the engine.
    #[cold]
    pub(crate) fn await_verdict(&self, PeerId(rank): PeerId) -> bool {
        let launcher = &self.launcher;
        let Some(control) = launcher.control.as_ref().filter(|_| rank < self.roster.facts().size) else {
            return false;
        };
        let is_open = || launcher.fd().is_some() && !launcher.judged().contains_key(&rank);
        if is_open() {
            rankwire_bootstrap::flush_stdout();
            launcher.tell(&FromRank::AwaitsVerdict { rank });
        }
        let end = Instant::now() + VERDICT_TIME;
        while is_open() && Instant::now() < end {
            control.wait(VERDICT_POLL_MS);
            self.hear_launcher();
        }
        *launcher.judged().entry(rank).or_default()
    }

    /// Whether a peer was lost, and the launcher is ending the job for a cause that it has printed.
    pub fn is_failure_explained(&self) -> bool {
        self.launcher.ends_job.load(Relaxed)
    }

    /// Makes a fatal signal show a backtrace.
    pub(crate) fn report_crashes(&self) {
        let reporter =
            self.launcher.control.as_ref().map(|control| Box::new(control.crash_reporter()) as Reporter);
        stack::report_crashes(reporter);
    }

    pub(crate) fn tell_launcher(&self, message: &FromRank) {
        self.launcher.tell(message);
    }

    /// The launcher's descriptor, if it falls to the application's threads to look at it.
    pub(super) fn unwatched_launcher(&self) -> Option<RawFd> {
        self.launcher.fd().filter(|_| !self.policy.watcher)
    }
}
