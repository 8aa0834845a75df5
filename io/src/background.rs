//! Accesses that go on while the program does something else.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use nix::sys::signal::{SigSet, SigmaskHow};
use rankwire_runtime::{Request, Worker};

use crate::error::{Error, ErrorKind, Result};
use crate::lock;

/// An access that was started.
#[derive(Clone)]
pub struct Pending {
    /// It ends, always well, when the access has ended.
    pub request: Request,
    outcome: Arc<OnceLock<Result<usize>>>,
}

impl Pending {
    pub(crate) fn ended(outcome: Result<usize>) -> Self {
        Self { request: Request::DONE, outcome: Arc::new(outcome.into()) }
    }

    /// How the access has ended, if it has: with an error, or with the number of bytes of memory that were moved.
    pub fn outcome(&self) -> Option<Result<usize>> {
        self.outcome.get().cloned()
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Jobs that are done in order, by a thread that lives only while there are any.
#[derive(Default)]
pub struct Queue {
    /// `None` while there is no thread.
    jobs: Mutex<Option<VecDeque<Job>>>,
    emptied: Condvar,
}

impl Queue {
    pub fn push(
        self: &Arc<Self>,
        worker: &Arc<Worker>,
        access: impl FnOnce() -> Result<usize> + Send + 'static,
    ) -> Pending {
        let promise = worker.promise();
        let pending = Pending { request: promise, outcome: Arc::default() };
        // A rank that waits for its disk is in no deadlock.
        let (outside, worker, outcome) =
            (worker.open_to_outside(), Arc::clone(worker), Arc::clone(&pending.outcome));
        let job = Box::new(move || {
            let panicked = |_| Err(Error::new(ErrorKind::System(libc::EIO), "an access to a file panicked"));
            outcome.get_or_init(|| catch_unwind(AssertUnwindSafe(access)).unwrap_or_else(panicked));
            worker.fulfil(promise);
            drop(outside);
        });
        let mut jobs = lock(&self.jobs);
        let has_thread = jobs.is_some();
        jobs.get_or_insert_default().push_back(job);
        drop(jobs);
        if !has_thread && self.start_thread().is_err() {
            // Other ranks may be waiting for our part.
            self.work();
        }
        pending
    }

    fn start_thread(self: &Arc<Self>) -> std::io::Result<()> {
        // The thread inherits a full mask, so that the program's signals go to its own threads.
        let (queue, mask) = (Arc::clone(self), SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?);
        let started = std::thread::Builder::new().name("rankwire-io".into()).spawn(move || queue.work());
        let _ = mask.thread_set_mask();
        started.map(drop)
    }

    fn work(&self) {
        while let Some(job) = self.next() {
            job();
        }
        self.emptied.notify_all();
    }

    fn next(&self) -> Option<Job> {
        let mut jobs = lock(&self.jobs);
        let job = jobs.as_mut()?.pop_front();
        if job.is_none() {
            *jobs = None;
        }
        job
    }

    /// Waits until all jobs are done.
    pub fn drain(&self) {
        drop(
            self.emptied
                .wait_while(lock(&self.jobs), |jobs| jobs.is_some())
                .unwrap_or_else(PoisonError::into_inner),
        );
    }
}
