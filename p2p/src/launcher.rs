//! The channel to `rankwire run`.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rankwire_bootstrap::{Answer, Control, FromRank, ToRank};
use rankwire_ptl::PeerId;

use crate::error::Error;

/// Another thread may be the one that reads a verdict or an answer, so a waiter looks this often.
const VERDICT_POLL_MS: u16 = 5;

#[derive(Default)]
pub struct Launcher {
    /// A lone process has none until it spawns.
    control: OnceLock<Control>,
    connecting: Mutex<()>,
    gone: AtomicBool,
    /// The lost peers on which it has given its verdict, and whether each had finalized.
    judged: Mutex<BTreeMap<u32, bool>>,
    pub ends_job: AtomicBool,
    pub next_ticket: AtomicU64,
    /// By ticket, until the thread that asked takes them.
    answers: Mutex<BTreeMap<u64, Answer>>,
    answered: Condvar,
    /// The job ranks of peers in other worlds.
    relatives: Mutex<BTreeMap<PeerId, u32>>,
}

impl Launcher {
    pub fn new(control: Option<Control>) -> Self {
        Self { control: control.map(OnceLock::from).unwrap_or_default(), ..Self::default() }
    }

    /// Takes the channel from `start`, unless there is one.
    pub fn connect(&self, start: impl FnOnce() -> Result<Control, Error>) -> Result<(), Error> {
        let _turn = self.connecting.lock().unwrap_or_else(PoisonError::into_inner);
        if self.control.get().is_none() {
            let _ = self.control.set(start()?);
        }
        Ok(())
    }

    /// The descriptor on which its messages arrive, while any can.
    pub fn fd(&self) -> Option<RawFd> {
        Some(self.control.get().filter(|_| !self.gone.load(Relaxed))?.as_fd().as_raw_fd())
    }

    pub fn tell(&self, message: &FromRank) {
        // If the launcher is gone, its agent is about to end this process.
        let _ = self.control.get().map(|control| control.send(message));
    }

    pub fn control(&self) -> Option<&Control> {
        self.control.get()
    }

    /// Waits until a message may have come.
    pub fn wait_briefly(&self) {
        self.control.get().iter().for_each(|control| control.wait(VERDICT_POLL_MS));
    }

    pub fn judged(&self) -> MutexGuard<'_, BTreeMap<u32, bool>> {
        self.judged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn deliver(&self, ticket: u64, answer: Answer) {
        self.answers().insert(ticket, answer);
        self.answered.notify_all();
    }

    /// Waits briefly for another thread to deliver an answer.
    pub fn wait_for_answer(&self, ticket: u64) {
        let time = Duration::from_millis(VERDICT_POLL_MS.into());
        drop(
            self.answered.wait_timeout_while(self.answers(), time, |answers| !answers.contains_key(&ticket)),
        );
    }

    pub fn answers(&self) -> MutexGuard<'_, BTreeMap<u64, Answer>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn relatives(&self) -> MutexGuard<'_, BTreeMap<PeerId, u32>> {
        self.relatives.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hear(&self) -> Option<ToRank> {
        self.control.get()?.try_recv().inspect_err(|_| self.gone.store(true, Relaxed)).ok()?
    }
}
