//! Requests as futures, and futures as requests.

use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rankwire_pml::{Failure, Outcome, RequestId};

use crate::call::Call;
use crate::engine::{Engine, is_library_thread};

/// How long a first poll may spin. A reply that is on its way costs less than a trip through the progress thread.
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
    /// Takes a request if it is done, or gives `None` if `id` names none. Otherwise the progress thread drives the
    /// engine from now on, and wakes the task when it is.
    pub fn poll(&self, id: RequestId, context: &mut Context<'_>) -> Poll<Option<Outcome>> {
        self.resume_paused();
        let mut spins = false;
        let found = self.with(|state| {
            state.pml.flush();
            let found = state.pml.try_take(id);
            if found.is_none() && !self.policy.oversubscribed && self.policy.poll_time != Some(Duration::ZERO)
            {
                spins = state.unspun_polls.0 == 0;
                state.unspun_polls.0 = state.unspun_polls.0.saturating_sub(1);
            }
            found
        });
        if let Some(outcome) = found.or_else(|| spins.then(|| self.spin_for(id)).flatten()) {
            return Poll::Ready(outcome);
        } else if !self.policy.has_thread {
            context.waker().wake_by_ref();
            return self.test(|pml| pml.try_take(id)).map_or(Poll::Pending, Poll::Ready);
        }
        let mut waker = Some(context.waker().clone());
        let found = self.unbiased(|state| {
            state.turn(Some(id));
            waker = state.pml.watch(id, waker.take());
            state.is_relied_on |= state.pml.is_done(id) == Some(false);
            state.pml.try_take(id)
        });
        found.map_or(Poll::Pending, Poll::Ready)
    }

    fn spin_for(&self, id: RequestId) -> Option<Option<Outcome>> {
        let call = Call::named("poll").until(Some(Instant::now() + SPIN));
        let found = self.wait(&[id], Some(id), &call, |pml| pml.try_take(id));
        self.with(|state| {
            let unspun = if found.is_some() { 0 } else { (2 * state.unspun_polls.1).clamp(1, MOST_UNSPUN) };
            state.unspun_polls = (unspun, unspun);
        });
        found
    }

    /// As [`Engine::poll`], for the futures given to [`Engine::spawn`]. These advance with the
    /// engine, so the progress thread need not hurry for them.
    pub fn poll_step(&self, id: RequestId, context: &mut Context<'_>) -> Poll<Option<Outcome>> {
        let mut waker = Some(context.waker().clone());
        let found = self.with(|state| {
            state.pml.flush();
            waker = state.pml.watch(id, waker.take());
            state.pml.try_take(id)
        });
        found.map_or(Poll::Pending, Poll::Ready)
    }

    /// Runs `work` in the background, and gives a request that ends with it.
    ///
    /// It is polled at once, and then by whichever of `threads` completes a request that it awaits, outside
    /// the engine. So it must not block.
    pub fn spawn(
        self: &Arc<Self>,
        threads: Threads,
        work: impl Future<Output = Option<Failure>> + Send + 'static,
    ) -> RequestId {
        let promise = self.with(|state| state.pml.promise());
        self.spawn_for(promise, threads, work);
        promise
    }

    /// As [`Engine::spawn`], for a promise that exists already.
    pub fn spawn_for(
        self: &Arc<Self>,
        promise: RequestId,
        threads: Threads,
        work: impl Future<Output = Option<Failure>> + Send + 'static,
    ) {
        let engine = Arc::clone(self);
        let future = Box::pin(async move {
            let failure = work.await;
            engine.with(|state| state.pml.fulfil(promise, failure));
        });
        let defers_to = if threads == Threads::Program { Arc::downgrade(self) } else { Weak::new() };
        Arc::new(Task { future: Mutex::new(Some(future)), wakes: AtomicUsize::new(0), defers_to }).wake();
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
            // This entry ends any bias and rings a sleeper, so the program comes to take the waker.
            return engine.unbiased(|state| {
                state.deferred.push(self.into());
                state.parked.iter().for_each(Thread::unpark);
            });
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
