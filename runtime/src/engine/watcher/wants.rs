//! When a rank tells its host that it waits, so that the watchers of the others hurry. See [`super::thrift`].

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::engine::wait::WARY_WAITS;
use crate::engine::{Engine, State};

/// Ranks in step wait for each other for less than this. A summons would only slow the last one down.
pub const LASTING: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct Want {
    is_shown: bool,
    /// Since when tests and probes have found nothing.
    vain_since: Option<Instant>,
    /// The rank talks to other programs, whose waits it cannot see.
    has_outsiders: bool,
}

impl Engine {
    #[cold]
    pub(in crate::engine) fn show_want(&self, state: &mut State) {
        if let Some(thrift) = &self.watcher.thrift
            && !std::mem::replace(&mut state.want.is_shown, true)
        {
            thrift.begin_wait();
        }
    }

    /// Says that a wait has ended, or that a run of vain tests has.
    #[inline]
    pub(in crate::engine) fn end_want(&self, state: &mut State) {
        let want = &mut state.want;
        want.vain_since = None;
        if want.is_shown && !want.has_outsiders && state.lease == 0 && self.waiters.load(Relaxed) == 0 {
            want.is_shown = false;
            self.watcher.thrift.iter().for_each(|thrift| thrift.end_wait());
        }
    }

    /// Says that a test has found nothing, just after a look at the descriptors.
    pub(in crate::engine) fn note_vain_test(&self, state: &mut State) {
        if state.checked >= *state.want.vain_since.get_or_insert(state.checked) + LASTING {
            state.wary_waits = WARY_WAITS;
            self.show_want(state);
        }
    }

    /// Has the job's watchers hurry from now on.
    pub(crate) fn expect_outsiders(&self) {
        self.with(|state| {
            state.want.has_outsiders = true;
            self.show_want(state);
        });
    }
}
