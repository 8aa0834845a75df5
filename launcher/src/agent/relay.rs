//! Signals by which a scheduler tells a job something, such as to write a checkpoint.
//!
//! Slurm sends one to the process that it started, which is the keeper, or else to all of that one's
//! descendants too. Each rank is to get it once. So the keeper's copy is passed on, unless the agent gets its own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

pub const NOTICES: [Signal; 5] =
    [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGURG, Signal::SIGXCPU, Signal::SIGALRM];

/// The signal as which the keeper hands a notice to the agent. A copy of the notice itself would merge with the
/// agent's own.
pub fn alias(notice: Signal) -> Option<i32> {
    Some(libc::SIGRTMIN() + NOTICES.iter().position(|&known| known == notice)? as i32)
}

/// Two copies that come within this time are one signal.
const SAME_SIGNAL: Duration = Duration::from_millis(250);

/// For each signal that has just come: until when a copy is awaited, and whether only the keeper had one.
#[derive(Default)]
pub struct Relay(BTreeMap<Signal, (Instant, bool)>);

impl Relay {
    /// Returns whether `number` is a notice, or the alias of one.
    pub fn hear(&mut self, number: i32, now: Instant) -> bool {
        let found =
            NOTICES.into_iter().find(|&notice| number == notice as i32 || alias(notice) == Some(number));
        let Some(notice) = found else { return false };
        self.0.entry(notice).or_insert((now + SAME_SIGNAL, true)).1 &= number != notice as i32;
        true
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.values().map(|&(until, _)| until).min()
    }

    /// A signal that the ranks have not had.
    pub fn take(&mut self, now: Instant) -> Option<Signal> {
        self.0.retain(|_, &mut (until, only_keeper)| only_keeper || now < until);
        let (&signal, _) = self.0.iter().find(|(_, (until, _))| now >= *until)?;
        self.0.remove(&signal).map(|_| signal)
    }
}
