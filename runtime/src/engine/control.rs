//! The channel to `rankwire run`.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rankwire_bootstrap::{Control, FromRank, ToRank};
use rankwire_ptl::PeerId;

use super::Engine;

/// The most turns spent on a dead peer's last frames before it is given up.
const LAST_TURNS: usize = 10_000;

pub struct Launcher {
    control: Option<Control>,
    gone: AtomicBool,
}

impl Launcher {
    pub fn new(control: Option<Control>) -> Self {
        Self { control, gone: AtomicBool::new(false) }
    }

    /// The descriptor on which its messages arrive, while any can.
    pub fn fd(&self) -> Option<RawFd> {
        Some(self.control.as_ref().filter(|_| !self.gone.load(Relaxed))?.as_fd().as_raw_fd())
    }

    pub fn tell(&self, message: &FromRank) {
        // If the launcher is gone, its agent is about to end this process.
        let _ = self.control.as_ref().map(|control| control.send(message));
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
            }
        }
    }

    pub(crate) fn tell_launcher(&self, message: &FromRank) {
        self.launcher.tell(message);
    }

    /// The launcher's descriptor, if it falls to the application's threads to look at it.
    pub(super) fn unwatched_launcher(&self) -> Option<RawFd> {
        self.launcher.fd().filter(|_| !self.policy.watcher)
    }
}
