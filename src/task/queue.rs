//! The tasks that wait for a worker.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;
use super::wire::Submission;
use crate::Tag;

pub struct Task {
    pub client: u64,
    pub id: Tag,
    pub submission: Submission,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By priority, and then by arrival.
    tasks: BTreeMap<(Reverse<i32>, u64), Task>,
    arrivals: u64,
    closed: bool,
}

impl Queue {
    pub fn push(&self, task: Task) {
        let mut state = lock(&self.state);
        state.arrivals += 1;
        let place = (Reverse(task.submission.priority), state.arrivals);
        state.tasks.insert(place, task);
        drop(state);
        self.changed.notify_one();
    }

    /// Waits for the next task, until the queue is closed.
    pub fn pop(&self) -> Option<Task> {
        let waited =
            self.changed.wait_while(lock(&self.state), |state| state.tasks.is_empty() && !state.closed);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.closed { None } else { state.tasks.pop_first().map(|(_, task)| task) }
    }

    pub fn forget(&self, client: u64) {
        lock(&self.state).tasks.retain(|_, task| task.client != client);
    }

    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.changed.notify_all();
    }
}
