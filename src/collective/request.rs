//! A collective that is under way.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use rankwire_runtime::{
    self as runtime, Call, Collective, Comm, Completion, OwnedReduction, Threads, Worker,
};

use crate::wait::{self, Seal, Waitable};
use crate::{Communicator, Result, Status};

/// A collective that is under way, and owns its buffers `B` until it is done.
///
/// It advances while the program does other things. [Wait](CollectiveRequest::wait) for it, or `.await` it on any
/// executor, to get the buffers back.
///
/// A collective cannot be cancelled, as the other ranks rely on it. Dropping this never blocks: the collective goes
/// on, and its result is lost.
#[must_use = "a dropped collective goes on, but its result and its errors are lost"]
pub struct CollectiveRequest<B: Send + 'static> {
    comm: Arc<Comm>,
    raw: runtime::Request,
    /// Lent to the engine, so they are only ever moved. `None` once the request has ended.
    buffers: Option<B>,
}

impl<B: Send + 'static> CollectiveRequest<B> {
    /// # Safety
    /// The collective's memory is on the heap and belongs to `buffers`, which have the only access to what it writes.
    pub(super) unsafe fn start(
        communicator: &Communicator,
        name: &'static str,
        collective: &Collective<'_>,
        reduction: Option<OwnedReduction>,
        buffers: B,
    ) -> Result<Self> {
        let comm = Arc::clone(&communicator.raw);
        comm.worker().make_room()?;
        // SAFETY: the request keeps the buffers until the collective has ended, and leaks them if it is leaked.
        let raw = unsafe { comm.collectives().start(collective, reduction, Threads::Any, name) }?;
        Ok(Self { comm, raw, buffers: Some(buffers) })
    }

    /// Waits until the collective is done at this rank, and gives the buffers back.
    #[track_caller]
    pub fn wait(mut self) -> Result<B> {
        let ending = self.comm.worker().wait(self.raw, &Call::here("wait"));
        self.end(ending)
    }

    /// Waits until it is done or `deadline` passes, and says whether it is done. If not, it goes on.
    #[must_use]
    #[track_caller]
    pub fn wait_until(&self, deadline: Instant) -> bool {
        wait::until(self, deadline)
    }

    /// Whether it is done, so that a wait would return at once.
    #[must_use]
    pub fn test(&self) -> bool {
        wait::test_all(std::slice::from_ref(self))
    }

    fn end(&mut self, ending: Result<Completion, runtime::Error>) -> Result<B> {
        self.raw = runtime::Request::DONE;
        let buffers = self.buffers.take().expect("a request that was awaited to its end is not used again");
        Ok(ending.map(|_| buffers)?)
    }
}

// The elements are pinned by the heap, and nothing points at the request itself.
impl<B: Send + 'static> Unpin for CollectiveRequest<B> {}

impl<B: Send + 'static> Future for CollectiveRequest<B> {
    type Output = Result<B>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<B>> {
        let ending = ready!(self.comm.worker().poll(self.raw, context));
        Poll::Ready(self.end(ending))
    }
}

impl<B: Send + 'static> Waitable for CollectiveRequest<B> {
    type Buffer = B;
}

impl<B: Send + 'static> wait::Sealed<B> for CollectiveRequest<B> {
    fn raw(&self, _: Seal) -> (&Worker, runtime::Request) {
        (self.comm.worker(), self.raw)
    }

    fn wait_among(mut self, call: &Call, _: Seal) -> Result<(B, Status)> {
        let ending = self.comm.worker().wait_among(self.raw, call);
        Ok((self.end(ending)?, Status::NULL))
    }
}

impl<B: Send + 'static> Drop for CollectiveRequest<B> {
    fn drop(&mut self) {
        if self.raw != runtime::Request::DONE {
            self.comm.worker().detach(self.raw, Some(Box::new(self.buffers.take())));
        }
    }
}

impl<B: Send + 'static> fmt::Debug for CollectiveRequest<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectiveRequest").finish_non_exhaustive()
    }
}
