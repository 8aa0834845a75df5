//! The channel to `rankwire run`.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_bootstrap::{Control, FromRank, ToRank};

/// Another thread may be the one that reads the verdict, so a waiter looks this often.
const VERDICT_POLL_MS: u16 = 5;

pub struct Launcher {
    control: Option<Control>,
    gone: AtomicBool,
    /// The lost peers on which it has given its verdict, and whether each had finalized.
    judged: Mutex<BTreeMap<u32, bool>>,
    pub ends_job: AtomicBool,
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

    pub fn control(&self) -> Option<&Control> {
        self.control.as_ref()
    }

    /// Waits until a message may have come.
    pub fn wait_briefly(&self) {
        self.control.iter().for_each(|control| control.wait(VERDICT_POLL_MS));
    }

    pub fn judged(&self) -> MutexGuard<'_, BTreeMap<u32, bool>> {
        self.judged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hear(&self) -> Option<ToRank> {
        self.control.as_ref()?.try_recv().inspect_err(|_| self.gone.store(true, Relaxed)).ok()?
    }
}
