//! Waits that last, and telling the launcher.
//!
//! Each `hang.interval`, such a wait looks at its rank, and speaks up if that has changed.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_bootstrap::FromRank;
use rankwire_diagnose::hang::{Standing, doing, operation};
use rankwire_progress::{Look, thread_number};

use crate::worker::Worker;

/// While this lives, another program may reach the rank, so no deadlock is proven of it.
#[must_use]
pub struct Outside(Arc<Worker>);

impl Drop for Outside {
    fn drop(&mut self) {
        self.0.outside.fetch_sub(1, Relaxed);
    }
}

impl Worker {
    /// Marks the rank as one that other programs can reach, as through a listener.
    pub fn open_to_outside(self: &Arc<Self>) -> Outside {
        self.outside.fetch_add(1, Relaxed);
        Outside(Arc::clone(self))
    }

    /// The look of a wait that lasts, on its own thread.
    pub(crate) fn speak_up(&self, Look { serial, call, before, lasted }: Look) {
        let is_due = |time| lasted >= time && before.is_none_or(|before| before < time);
        let (prints, is_heard) =
            (self.vigilance.print_after.is_some_and(is_due), self.launcher.fd().is_some());
        if !prints && !is_heard {
            return;
        }
        let (snapshot, is_news) = self.engine.with(|state| {
            let (snapshot, told) = (self.describe(state, false), &mut self.notes().told);
            let is_news = told.as_ref().is_none_or(|told| told.differs(&snapshot));
            if is_news {
                *told = Some(snapshot.clone());
            }
            (snapshot, is_news)
        });
        if is_heard
            && before.is_none()
            && call.location.is_none()
            && let Some(caller) = rankwire_diagnose::stack::caller()
        {
            self.launcher.tell(&FromRank::Waits { thread: thread_number(), serial, caller });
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
    pub(crate) fn answer(&self, round: u64, figures: bool) {
        let snapshot = self.engine.with(|state| {
            // This answer replaces what the launcher was told.
            self.notes().told = None;
            self.describe(state, figures)
        });
        self.flush_trace();
        self.launcher.tell(&FromRank::Snapshot { round: Some(round), snapshot: Box::new(snapshot) });
    }

    /// What a job inside one process knows of this rank. Only with `disturb` is a rank entered
    /// that is not stalled.
    pub fn standing(&self, disturb: bool) -> Standing {
        if self.finalized.load(Relaxed) {
            Standing::Finalized
        } else if disturb || self.engine.has_lasting_wait() {
            Standing::Seen(Box::new(self.engine.with(|state| self.describe(state, false))))
        } else {
            Standing::Silent
        }
    }

    /// Prints words that follow this rank's name, in one write.
    pub(super) fn say(&self, words: &str) {
        let line = format!("rankwire: {} {words}\n", self.roster.facts().name());
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
