//! What has been recorded, and is yet to leave.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_diagnose::trace::{Batch, Message};

use crate::group::Group;
use crate::request::Request;

/// What is remembered of a request until it ends.
pub enum Started {
    Send(Message),
    Receive { group: Group, context: u32, order: u64 },
}

#[derive(Default)]
pub struct Tracer {
    log: Mutex<Log>,
    /// Counts the operations that were started.
    pub order: AtomicU64,
    pub c_names: AtomicBool,
}

#[derive(Default)]
pub struct Log {
    /// Its clock is when the last one left.
    pub batch: Batch,
    pub has_news: bool,
    /// How many more events may be recorded.
    pub room: usize,
    pub started: BTreeMap<Request, Started>,
}

impl Tracer {
    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
