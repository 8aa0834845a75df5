//! What `--strict` reports when a rank finalizes.

use rankwire_diagnose::hang::operation;
use rankwire_diagnose::text::counted;
use rankwire_pml::{RequestReport, Role};

use super::naming::Naming;
use crate::worker::Worker;

const MOST_LISTED: usize = 8;

impl Worker {
    /// Reports the requests that the program neither completed nor gave up, and the messages that
    /// wait. Returns how many of those there are.
    pub(crate) fn report_leftovers(&self) -> usize {
        let (count, requests) = self.with(|pml| {
            let mut requests = pml.requests();
            // The step of a task is not the program's request, and a receive that it gave up stays a mistake.
            requests.retain(|it| !it.watched && (!it.detached || it.role == Role::Receive && it.unmatched));
            let notes = self.notes();
            let naming = Naming::new(self, pml, &notes);
            let describe = |request: &RequestReport| Some(operation(&naming.request(request)?));
            (requests.len(), requests.iter().filter_map(describe).take(MOST_LISTED).collect())
        });
        self.report(count, ("request", "never completed"), requests);
        self.report_messages(0)
    }

    /// Reports the messages that wait, but for the oldest `reported`. Returns how many wait.
    pub(crate) fn report_messages(&self, reported: usize) -> usize {
        let (count, messages) = self.with(|pml| {
            let notes = self.notes();
            let naming = Naming::new(self, pml, &notes);
            let fresh = pml.waiting_messages().skip(reported).take(MOST_LISTED);
            (pml.depths().unexpected, fresh.map(|it| operation(&naming.message(&it))).collect())
        });
        self.report(count.saturating_sub(reported), ("message", "never received"), messages);
        count
    }

    fn report(&self, count: usize, (noun, fault): (&str, &str), mut lines: Vec<String>) {
        if lines.is_empty() {
            return;
        }
        if count > lines.len() {
            lines.push(format!("and {} more", count - lines.len()));
        }
        self.say(&format!(
            "finalizes with {} {fault} (--strict):\n  {}",
            counted(count, noun),
            lines.join("\n  ")
        ));
    }
}
