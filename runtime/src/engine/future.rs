//! Requests as futures, and futures as requests.

use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rankwire_pml::{Outcome, RequestId};

use super::deferred::is_library_thread;
use super::{Call, Engine};
use crate::{Completion, Error, Request};

/// How long a first poll may spin. A reply that is on its way costs less than a trip through the watcher.
/// It outlasts such a trip at the other end, or two ends that have both stopped spinning would never start again.
const SPIN: Duration = Duration::from_micros(60);
/// After spins that were in vain, up to this many polls go without.
const MOST_UNSPUN: u32 = 64;

/// Which threads may advance work in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// The library's too, so it goes on while the program computes.
    Any,
    /// Only the program's, inside its calls of the library. This is for work that runs the program's code.
    Program,
}

impl Engine {
    /// Takes a request if it is done. If not, the watcher drives the engine from now on, and wakes
    /// the task when it is.
    pub fn poll(&self, request: Request, context: &mut Context<'_>) -> Poll<Result<Completion, Error>> {
        if self.traces() {
            return self.traced_poll(request, context);
        }
        if let Some(completion) = request.inborn() {
            self.flush();
            return Poll::Ready(Ok(completion));
        }
        let id = request.id();
        let mut spins = false;
        let found = self.with(|state| {
            state.pml.flush();
            let found = crate::request::take(state, id);
            if found.is_none() && self.policy.spins() {
                spins = state.unspun_polls.0 == 0;
                state.unspun_polls.0 = state.unspun_polls.0.saturating_sub(1);
            }
            found
        });
        let found = found.or_else(|| if spins { self.spin(id) } else { None }).or_else(|| {
            let mut waker = Some(context.waker().clone());
            let found = self.unbiased(|state| {
                if !self.policy.watcher {
                    self.check_descriptors(state);
                }
                state.turn(Some(id));
                let found = crate::request::take(state, id);
                if found.is_none() && self.policy.watcher {
                    waker = state.pml.watch(id, waker.take());
                    self.take_lease(state);
                }
                found
            });
            if found.is_none() && !self.policy.watcher {
                context.waker().wake_by_ref();
            }
            found
        });
        found.map_or(Poll::Pending, |outcome| Poll::Ready(self.conclude(outcome)))
    }

    fn spin(&self, id: RequestId) -> Option<Option<Outcome>> {
        let call = Call::named("poll").until(Some(Instant::now() + SPIN));
        let found = self.block(&[id], Some(id), &call, |state| crate::request::take(state, id));
        self.with(|state| {
            let unspun = if found.is_some() { 0 } else { (2 * state.unspun_polls.1).clamp(1, MOST_UNSPUN) };
            state.unspun_polls = (unspun, unspun);
        });
        found
    }

    /// As [`Engine::poll`], for the futures given to [`Engine::spawn`]. These advance with the
    /// engine, so the watcher need not hurry for them.
    pub fn poll_step(&self, request: Request, context: &mut Context<'_>) -> Poll<Result<Completion, Error>> {
        if let Some(completion) = request.inborn() {
            return Poll::Ready(Ok(completion));
        }
        let mut waker = Some(context.waker().clone());
        let found = self.with(|state| {
            state.pml.flush();
            waker = state.pml.watch(request.id(), waker.take());
            crate::request::take(state, request.id())
        });
        found.map_or(Poll::Pending, |outcome| Poll::Ready(self.conclude(outcome)))
    }

    /// Runs `work` in the background, and gives a request that ends with it.
    ///
    /// It is polled at once, and then by whichever thread completes a request that it awaits, the
    /// watcher included, outside the engine. So it must not block.
    pub fn spawn(
        self: &Arc<Self>,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Request {
        self.spawn_on(Threads::Any, work)
    }

    /// As [`Engine::spawn`], with a choice of the threads that poll it.
    pub fn spawn_on(
        self: &Arc<Self>,
        threads: Threads,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Request {
        let promise = self.with(|state| state.pml.promise());
        let engine = Arc::clone(self);
        let future = Box::pin(async move {
            let failure = work.await.err().map(Error::into_failure);
            engine.with(|state| state.pml.fulfil(promise, failure));
        });
        let defers_to = if threads == Threads::Program { Arc::downgrade(self) } else { Weak::new() };
        Arc::new(Task { future: Mutex::new(Some(future)), wakes: AtomicUsize::new(0), defers_to }).wake();
        Request::from_id(promise)
    }
}

/// A future whose waker polls it on the spot.
struct Task {
    future: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    /// The wakes not yet answered by a poll. Whoever raises it from 0 does the polling.
    wakes: AtomicUsize,
    /// The engine, if only the program's threads may poll.
    defers_to: Weak<Engine>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if let Some(engine) = self.defers_to.upgrade().filter(|_| is_library_thread()) {
            return engine.with(|_| engine.deferred.push(self.into()));
        }
        if self.wakes.fetch_add(1, AcqRel) != 0 {
            return;
        }
        let waker = Waker::from(Arc::clone(&self));
        loop {
            let mut future = self.future.lock().unwrap_or_else(PoisonError::into_inner);
            if future
                .as_mut()
                .is_some_and(|future| future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready())
            {
                *future = None;
            }
            drop(future);
            if self.wakes.fetch_sub(1, AcqRel) == 1 {
                return;
            }
        }
    }
}
