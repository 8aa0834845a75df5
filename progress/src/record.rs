//! The record of waits that last, for reports on a hang.

use std::time::{Duration, Instant};

use rankwire_pml::RequestId;

use crate::call::Call;

/// A wait that has slept, or has polled for long.
pub struct Record {
    /// Its number among the engine's waits on record, from 1.
    pub serial: u64,
    /// The program's call.
    pub call: Call,
    /// What it waits for.
    pub requests: Vec<RequestId>,
    /// When it began.
    pub since: Instant,
    /// The kernel's id of its thread.
    pub thread: u32,
    /// Whether that is the thread that made the engine.
    pub is_owner: bool,
}

/// What a wait that lasts tells its supervisor, now and then.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// That of its [`Record`].
    pub serial: u64,
    /// The program's call.
    pub call: Call,
    /// How long it had lasted at the look before, if there was one.
    pub before: Option<Duration>,
    /// How long it has now.
    pub lasted: Duration,
}

/// The kernel's id of the calling thread.
pub fn thread_number() -> u32 {
    thread_local!(static NUMBER: u32 = nix::unistd::gettid().as_raw() as u32);
    NUMBER.with(|number| *number)
}

pub struct Records {
    /// Oldest first.
    pub all: Vec<Record>,
    /// Lists of requests from old records, so that a sleep does not allocate.
    spare: Vec<Vec<RequestId>>,
    serials: u64,
}

impl Default for Records {
    fn default() -> Self {
        Self { all: Vec::with_capacity(1), spare: vec![Vec::with_capacity(8)], serials: 0 }
    }
}

impl Records {
    /// Returns the new record's serial.
    pub fn add(&mut self, call: &Call, waited: &[RequestId], since: Instant, is_owner: bool) -> u64 {
        let mut requests = self.spare.pop().unwrap_or_default();
        waited.clone_into(&mut requests);
        self.serials += 1;
        let (serial, thread) = (self.serials, thread_number());
        self.all.push(Record { serial, call: *call, requests, since, thread, is_owner });
        serial
    }

    pub fn remove(&mut self, serial: u64) {
        self.spare.extend(self.all.extract_if(.., |record| record.serial == serial).map(|it| it.requests));
    }
}
