//! The record of one call.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_bootstrap::FromRank;
use rankwire_diagnose::trace::{Batch, Event, clock};
use rankwire_progress::{Call, thread_number};

use super::log::Log;
use crate::worker::Worker;

/// A batch leaves when it has this many events, or with the first call that ends this many
/// nanoseconds after the last batch.
const BATCH_LEN: usize = 2048;
const BATCH_AGE: u64 = 50_000_000;

thread_local!(static IN_SPAN: Cell<bool> = const { Cell::new(false) });

/// A call under way. Dropping it records the call.
pub struct Span<'a> {
    worker: &'a Worker,
    pub(super) event: Event,
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        IN_SPAN.set(false);
        let event = Event { end: clock(), ..std::mem::take(&mut self.event) };
        let mut log = self.worker.tracer.log();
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
            self.worker.send_batch(&mut log);
        }
    }
}

impl Worker {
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
        self.traced && is_outermost() && !self.is_forked()
    }

    /// A span for a call that has no twin.
    #[inline(always)]
    pub fn span(&self, call: &Call) -> Option<Box<Span<'_>>> {
        #[cold]
        fn boxed<'a>(worker: &'a Worker, call: &Call) -> Box<Span<'a>> {
            Box::new(worker.open_span(call))
        }
        self.traces().then(|| boxed(self, call))
    }

    pub(super) fn open_span(&self, call: &Call) -> Span<'_> {
        IN_SPAN.set(true);
        let location = call.location.map(|place| (place.file().into(), place.line()));
        let (name, thread) = (call.name.into(), thread_number());
        Span { worker: self, event: Event { name, location, thread, start: clock(), ..Event::default() } }
    }

    /// Hands the launcher the calls that it has not heard of.
    pub fn flush_trace(&self) {
        if self.traced && !self.is_forked() {
            self.send_batch(&mut self.tracer.log());
        }
    }

    fn send_batch(&self, log: &mut Log) {
        if std::mem::take(&mut log.has_news) {
            log.batch.clock = clock();
            let events = std::mem::take(&mut log.batch.events);
            self.launcher.tell(&FromRank::Trace(Batch { events, ..log.batch }));
        }
    }
}

/// Whether no span is open on this thread.
#[cold]
fn is_outermost() -> bool {
    !IN_SPAN.get()
}
