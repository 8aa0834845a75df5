//! Work that has been started, and is left alone in the hope that the program's next wait is for it.
//!
//! That wait then does the rest itself, which costs far less than a future. Whoever else drives the engine first lets
//! the work go on in the background.

use std::sync::atomic::Ordering::Relaxed;

use rankwire_pml::{Failure, RequestId};

use crate::call::Call;
use crate::engine::Engine;

/// The list is searched, so it is kept short.
const MOST_PAUSED: usize = 16;

/// Such work. Both functions run outside the engine.
pub trait Paused: Send {
    /// Does the rest on this thread, waiting as it has to.
    fn finish(self: Box<Self>, call: &Call) -> Option<Failure>;

    /// Goes on in the background, and in the end fulfils `promise`.
    fn resume(self: Box<Self>, promise: RequestId);
}

impl Engine {
    /// Gives a request that ends with `work`.
    pub fn pause(&self, work: Box<dyn Paused>) -> RequestId {
        let (promise, refused) = self.with(|state| {
            let promise = state.pml.promise();
            // A thread that waits already would not notice it.
            if state.pollers != 0 || state.sleeper.is_some() || !state.parked.is_empty() || state.is_relied_on
            {
                return (promise, Some(work));
            }
            if state.paused.len() == MOST_PAUSED {
                return (promise, Some(work));
            }
            state.paused.push((promise, work));
            self.has_paused.store(true, Relaxed);
            (promise, None)
        });
        refused.into_iter().for_each(|work| work.resume(promise));
        promise
    }

    /// Comes before a wait for `id` alone.
    #[inline(always)]
    pub fn finish_if_paused(&self, id: RequestId, call: &Call) {
        if self.has_paused.load(Relaxed) && call.deadline.is_none() {
            self.finish_paused(id, call);
        }
    }

    #[inline(never)]
    fn finish_paused(&self, id: RequestId, call: &Call) {
        let found = self.with(|state| {
            let (_, work) = state.paused.remove(state.paused.iter().position(|(promise, _)| *promise == id)?);
            self.has_paused.store(!state.paused.is_empty(), Relaxed);
            Some(work)
        });
        if let Some(work) = found {
            let failure = work.finish(call);
            self.with(|state| state.pml.fulfil(id, failure));
        }
    }

    #[inline(always)]
    pub(crate) fn resume_paused(&self) {
        #[cold]
        fn resume(engine: &Engine) {
            let all = engine.with(|state| {
                engine.has_paused.store(false, Relaxed);
                std::mem::take(&mut state.paused)
            });
            all.into_iter().for_each(|(promise, work)| work.resume(promise));
        }
        if self.has_paused.load(Relaxed) {
            resume(self);
        }
    }
}
