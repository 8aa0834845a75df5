//! Ends a job inside one process when its ranks hang.
//!
//! The process has other threads, such as other tests, and nothing says which of them hold a rank's
//! communicator. While there are any, a deadlock is not proven, and the job gets `hang.warn_after`.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rankwire_diagnose::hang::{Picture, Snapshot, Standing, deadlocked};
use rankwire_p2p::{Error, ErrorKind, Vigilance, thread_number};

use super::Job;
use crate::options::Setup;

/// Rounds are this many times as frequent as the checks of a rank.
const ROUNDS_PER_INTERVAL: u32 = 5;

/// The threads of all such jobs: their ranks, and those that wait for them.
static ENLISTED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

fn enlisted() -> MutexGuard<'static, BTreeSet<u32>> {
    ENLISTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, its thread is known to call no other job's ranks.
pub struct Enlistment(Option<u32>);

impl Enlistment {
    pub fn new() -> Self {
        Self(Some(thread_number()).filter(|&thread| enlisted().insert(thread)))
    }
}

impl Drop for Enlistment {
    fn drop(&mut self) {
        self.0.map(|thread| enlisted().remove(&thread));
    }
}

/// The threads that may yet call a rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strangers {
    None,
    /// They may as well have nothing to do with any job.
    Unrelated,
    /// One has inherited its name from a rank.
    Offspring,
}

fn strangers(standings: &[Standing]) -> Strangers {
    let Ok(tasks) = std::fs::read_dir("/proc/self/task") else { return Strangers::Unrelated };
    let mut known = enlisted().clone();
    known.extend(
        standings.iter().filter_map(Standing::snapshot).flat_map(|it| &it.waits).map(|wait| wait.thread),
    );
    // The main thread, if it is not the caller, is a test harness that waits for its tests.
    known.insert(std::process::id());
    let is_known = |name: &str| name.parse().is_ok_and(|thread| known.contains(&thread));
    let others = tasks.flatten().filter(|task| !task.file_name().to_str().is_some_and(is_known));
    let kinds = others.map(|task| match std::fs::read(task.path().join("comm")) {
        // The kernel keeps 15 bytes of a name.
        Ok(name) if name == b"rankwire-progre\n" => Strangers::None,
        Ok(name) if name.starts_with(b"rank ") => Strangers::Offspring,
        _ => Strangers::Unrelated,
    });
    kinds.max().unwrap_or(Strangers::None)
}

/// Whether every rank that is left waits in both rounds, and nothing has moved between them.
fn stands_still(earlier: &[Standing], later: &[Standing]) -> bool {
    let is_same = |(before, now): (&Snapshot, &Snapshot)| !now.waits.is_empty() && !now.differs(before);
    earlier.iter().zip(later).all(|(a, b)| a.is_gone() || a.snapshot().zip(b.snapshot()).is_some_and(is_same))
}

impl Job {
    /// Watches the ranks until all have dropped their ends of `running`, or the job fails.
    pub(super) fn watch_for_hangs(&self, running: &Receiver<Infallible>, setup: &Setup) {
        let _enlistment = Enlistment::new();
        let pause = Vigilance::new(&setup.settings).interval / ROUNDS_PER_INTERVAL;
        let (mut earlier, mut moved, mut warned) = (self.standings(false), Instant::now(), false);
        while running.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if earlier.iter().all(|standing| standing.snapshot().is_none()) {
                (earlier, moved) = (self.standings(false), Instant::now());
                continue;
            }
            // Between the rounds, so that a thread that has ended by now has left its mark on the second.
            let strangers = strangers(&earlier);
            let later = self.standings(false);
            let stuck = deadlocked(&earlier, &later);
            if !stands_still(&earlier, &later) {
                moved = Instant::now();
            }
            let waited = moved.elapsed().as_secs_f64();
            let is_long =
                later.iter().find_map(|it| it.snapshot()?.warn_after).is_some_and(|time| waited >= time);
            let all_stuck = stuck.len() == later.iter().filter(|standing| !standing.is_gone()).count();
            let hosts = vec![self.facts.host.as_str(); later.len()];
            let report = if !stuck.is_empty() && strangers == Strangers::None {
                Picture { standings: &self.standings(true), hosts: &hosts }.deadlock(&stuck)
            } else if is_long && all_stuck && strangers == Strangers::Unrelated {
                let report = Picture { standings: &later, hosts: &hosts }.long_wait("deadlock", waited);
                report + "\n  if another thread was yet to call one of the ranks, raise hang.warn_after"
            } else {
                if is_long && !std::mem::replace(&mut warned, true) {
                    let picture = Picture { standings: &later, hosts: &hosts };
                    eprintln!("rankwire: {}", picture.long_wait("warning", waited));
                }
                earlier = later;
                continue;
            };
            return self.fail(Error::new(ErrorKind::Deadlock, report));
        }
    }

    fn standings(&self, disturb: bool) -> Vec<Standing> {
        let mut standings = vec![Standing::Silent; self.facts.size as usize];
        let workers = self.shared().workers.clone();
        workers.iter().for_each(|worker| standings[worker.roster.me().index()] = worker.standing(disturb));
        standings
    }
}
