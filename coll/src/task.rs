//! Collectives that outlive their call: non-blocking and persistent ones.
//!
//! Such a collective takes its first steps as it starts, and then pauses. A wait for it takes the rest as a blocking
//! call would. Anything else that drives the engine first makes a future of it.

use std::borrow::Borrow;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use rankwire_p2p::{Buffer, Call, Channel, Error, Failure, Paused, Request, RequestId, Threads};
use smallvec::SmallVec;

use crate::reduction::{NO_REDUCTION, OwnedReduction};
use crate::run::{Run, Work};
use crate::schedule::Schedule;
use crate::turn::Turns;

/// A [`Work`] that owns its parts, as the communicator may be freed first.
pub struct Job {
    pub schedule: Arc<Schedule>,
    pub channel: Arc<Channel>,
    pub turns: Option<Arc<Turns>>,
    pub send: SmallVec<[Buffer; 1]>,
    pub recv: SmallVec<[Buffer; 1]>,
    pub reduction: Option<OwnedReduction>,
    pub name: &'static str,
    pub threads: Threads,
}

/// A job's copy of one side of a call. Most have one buffer or none, which needs no loop.
#[inline(always)]
pub fn owned(buffers: &[Buffer]) -> SmallVec<[Buffer; 1]> {
    match buffers {
        [] => SmallVec::new(),
        [only] => SmallVec::from_buf([only.clone()]),
        _ => buffers.into(),
    }
}

impl Job {
    #[inline(always)]
    fn work(&self) -> Work<'_> {
        Work {
            schedule: &self.schedule,
            channel: &self.channel,
            turns: self.turns.as_deref(),
            send: &self.send,
            recv: &self.recv,
            reduction: self.reduction.as_deref().map_or(&NO_REDUCTION, |reduction| reduction),
            name: self.name,
        }
    }
}

pub struct Task<J> {
    job: J,
    /// It is only ever finished. If the task is dropped before that, scratch that may be on loan is not freed.
    run: ManuallyDrop<Run>,
}

impl<J: Borrow<Job> + Send + 'static> Task<J> {
    /// # Safety
    /// As for [`Run::advance`].
    #[inline(always)]
    pub unsafe fn new(job: J, tag: i32, turn: u64) -> Self {
        Self { run: ManuallyDrop::new(Run::new(&job.borrow().work(), tag, turn)), job }
    }

    /// An error that shows at once is the request's too, as the other ranks have a request.
    #[inline(always)]
    pub fn start(self, channel: &Channel) -> Request {
        let mut task = Box::new(self);
        let work = task.job.borrow().work();
        let _span = channel.worker().span(&Call::named(work.name));
        // SAFETY: the promise made to `new`.
        if unsafe { task.run.advance_guarded(&work, &mut None) }.is_some() {
            return channel.worker().pause(task);
        }
        match task.run.finish(&work) {
            Ok(()) => Request::DONE,
            Err(error) => channel.worker().spawn(Threads::Any, async { Err(error) }),
        }
    }

    /// For a future of [`Worker::spawn`](rankwire_p2p::Worker::spawn).
    pub async fn complete(mut self) -> Result<(), Error> {
        let mut alarm = None;
        // SAFETY: the promise made to `new`.
        poll_fn(move |context| unsafe { self.run.poll(&self.job.borrow().work(), &mut alarm, context) }).await
    }
}

impl<J: Borrow<Job> + Send + 'static> Paused for Task<J> {
    fn finish(mut self: Box<Self>, call: &Call) -> Option<Failure> {
        // SAFETY: the promise made to `new`.
        unsafe { self.run.block(&self.job.borrow().work(), call, &mut None) }.err().map(Error::into_failure)
    }

    fn resume(self: Box<Self>, promise: RequestId) {
        let job = self.job.borrow();
        Arc::clone(job.channel.worker()).spawn_for(promise, job.threads, self.complete());
    }
}

/// A collective that can be started again and again. It has its own tag and uses no slots, so the members may start
/// several in different orders.
pub struct Persistent {
    pub(crate) job: Arc<Job>,
    pub(crate) tag: i32,
}

impl Persistent {
    /// Starts it, on what its buffers hold now.
    ///
    /// # Safety
    /// As for [`Collectives::start`](crate::Collectives::start), with the buffers that it was prepared for. Its last
    /// request is done.
    pub unsafe fn start(&self) -> Request {
        // SAFETY: the caller's promise.
        unsafe { Task::new(Arc::clone(&self.job), self.tag, 0) }.start(&self.job.channel)
    }
}
