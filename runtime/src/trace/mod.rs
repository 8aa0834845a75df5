//! Records calls for `rankwire run --trace`.
//!
//! A call that may be traced tests one flag. If that is set it goes to its twin in [`calls`], which
//! opens a [`Span`] and makes the call again. Calls inside a span are not recorded.

mod calls;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_bootstrap::FromRank;
use rankwire_diagnose::trace::{Batch, Event, clock};
use rankwire_ptl::{Kind, Parameter, Values};

use self::calls::Started;
use crate::engine::thread_number;
use crate::{Call, Engine, Request};

pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "record",
        Kind::Flag,
        "false",
        "Send a record of each call to the launcher. --trace sets this.",
    ),
    Parameter::new(
        "max_events",
        Kind::Count(1, 1 << 32),
        "1000000",
        "The most calls in a trace. Each rank has an equal share, and counts the calls after it as dropped.",
    ),
    Parameter::new(
        "crashes",
        Kind::Flag,
        "true",
        "Show a backtrace when a signal such as SIGSEGV kills a rank.",
    ),
];

/// A batch leaves when it has this many events, or with the first call that ends this many
/// nanoseconds after the last batch.
const BATCH_LEN: usize = 2048;
const BATCH_AGE: u64 = 50_000_000;

thread_local!(static IN_SPAN: Cell<bool> = const { Cell::new(false) });

/// How many events a rank may record, if it is to record any.
pub fn share(values: &Values, size: u32) -> Option<usize> {
    values.flag("record").then(|| values.number("max_events").div_ceil(size as usize))
}

#[derive(Default)]
pub(crate) struct Tracer {
    log: Mutex<Log>,
    /// Counts the operations that were started.
    order: AtomicU64,
    c_names: AtomicBool,
}

#[derive(Default)]
struct Log {
    /// Its clock is when the last one left.
    batch: Batch,
    has_news: bool,
    /// How many more events may be recorded.
    room: usize,
    started: HashMap<Request, Started>,
}

impl Tracer {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A call under way. Dropping it records the call.
pub(crate) struct Span<'a> {
    engine: &'a Engine,
    event: Event,
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        IN_SPAN.set(false);
        let event = Event { end: clock(), ..std::mem::take(&mut self.event) };
        let mut log = self.engine.tracer.log();
        let Log { batch, room, .. } = &mut *log;
        let is_due = event.end.saturating_sub(batch.clock) >= BATCH_AGE;
        match batch.events.last_mut() {
            Some(last) if last.message.is_none() && last.is_continued_by(&event) => {
                *last = Event { start: last.start, ..event };
            }
            _ if *room == 0 => batch.dropped += 1,
            _ => {
                *room -= 1;
                batch.events.push(event);
            }
        }
        log.has_news = true;
        if is_due || log.batch.events.len() >= BATCH_LEN {
            self.engine.send_batch(&mut log);
        }
    }
}

impl Engine {
    /// Starts the trace with the call that joined the job at `began`.
    pub(crate) fn start_trace(&self, room: usize, began: u64) {
        self.tracer.log().room = room;
        self.open_span(&Call::named("init")).event.start = began;
    }

    /// Gives calls that carry no name of their own that of the C function.
    pub fn use_c_names(&self) {
        self.tracer.c_names.store(true, Relaxed);
    }

    /// Whether the current call is to be recorded.
    #[inline(always)]
    pub(crate) fn traces(&self) -> bool {
        self.policy.traced && is_outermost()
    }

    /// A span for a call that has no twin.
    #[inline(always)]
    pub(crate) fn span(&self, call: &Call) -> Option<Box<Span<'_>>> {
        #[cold]
        fn boxed<'a>(engine: &'a Engine, call: &Call) -> Box<Span<'a>> {
            Box::new(engine.open_span(call))
        }
        self.traces().then(|| boxed(self, call))
    }

    fn open_span(&self, call: &Call) -> Span<'_> {
        IN_SPAN.set(true);
        let location = call.location.map(|place| (place.file().into(), place.line()));
        let (name, thread) = (call.name.into(), thread_number());
        Span { engine: self, event: Event { name, location, thread, start: clock(), ..Event::default() } }
    }

    /// Hands the launcher the calls that it has not heard of.
    pub fn flush_trace(&self) {
        if self.policy.traced {
            self.send_batch(&mut self.tracer.log());
        }
    }

    fn send_batch(&self, log: &mut Log) {
        if std::mem::take(&mut log.has_news) {
            log.batch.clock = clock();
            let events = std::mem::take(&mut log.batch.events);
            self.tell_launcher(&FromRank::Trace(Batch { events, ..log.batch }));
        }
    }
}

/// Whether no span is open on this thread.
#[cold]
pub(crate) fn is_outermost() -> bool {
    !IN_SPAN.get()
}
