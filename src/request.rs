//! Requests that own their buffers.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use rankwire_runtime::{self as runtime, Call, Comm, Completion, Worker};

use crate::buffer::element_size;
use crate::envelope::envelope;
use crate::wait::{self, Effect, Seal, Waitable};
use crate::{Communicator, Destination, OwnedBuffer, RecvBuffer, Result, Source, Status, Tag, TagPattern};

/// A send or a receive that is under way, and owns its buffer until it is done.
///
/// It advances while the program does other things. [Wait](Request::wait) for it, or `.await` it on
/// any executor, to get the buffer back with the message's [`Status`].
///
/// Dropping a request never blocks. A dropped send goes on. A dropped receive is undone: a message
/// that it had matched waits for the next receive, in its old place.
#[must_use = "a dropped receive is undone, and a dropped send reports no error"]
pub struct Request<B: OwnedBuffer> {
    comm: Arc<Comm>,
    raw: runtime::Request,
    effect: Effect,
    /// Lent to the engine, so it is only ever moved. `None` once the request has ended.
    buffer: Option<B>,
}

impl Communicator {
    /// Starts to send `data`.
    ///
    /// In a burst, a short message may be held back until the next wait, test or probe, or for about
    /// a millisecond.
    #[inline]
    pub fn isend<B: OwnedBuffer>(&self, to: impl Destination, tag: Tag, data: B) -> Result<Request<B>> {
        let (to, tag) = envelope(to, tag)?;
        // SAFETY: the elements are on the heap, and the request keeps them until the send has ended.
        let raw = unsafe { self.raw.isend(to, tag, B::readable(&data)) }?;
        Ok(Request::new(self, raw, Effect::SEND, data))
    }

    /// Starts a send that is done only when a receive has matched it.
    pub fn issend<B: OwnedBuffer>(&self, to: impl Destination, tag: Tag, data: B) -> Result<Request<B>> {
        let (to, tag) = envelope(to, tag)?;
        // SAFETY: as in `isend`.
        let raw = unsafe { self.raw.issend(to, tag, B::readable(&data)) }?;
        Ok(Request::new(self, raw, Effect::SEND, data))
    }

    /// Starts to receive into the start of `buffer`, a `Vec` whose length does not change.
    #[inline]
    pub fn irecv<B: OwnedBuffer + RecvBuffer>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
        mut buffer: B,
    ) -> Result<Request<B>> {
        let (from, tag) = envelope(from, tag)?;
        // SAFETY: the elements are on the heap, and the request keeps them until the receive has ended.
        let raw = unsafe { self.raw.irecv(from, tag, B::writable(&mut buffer)) }?;
        Ok(Request::receiving(self, raw, buffer))
    }
}

impl<B: OwnedBuffer> Request<B> {
    #[inline]
    fn new(communicator: &Communicator, raw: runtime::Request, effect: Effect, buffer: B) -> Self {
        Self { comm: Arc::clone(&communicator.raw), raw, effect, buffer: Some(buffer) }
    }

    #[inline]
    pub(crate) fn receiving(communicator: &Communicator, raw: runtime::Request, buffer: B) -> Self {
        Self::new(communicator, raw, Effect::receive(element_size::<B::Element>()), buffer)
    }

    /// Waits until the request is done, and gives the buffer back.
    #[inline]
    #[track_caller]
    pub fn wait(mut self) -> Result<(B, Status)> {
        let ending = self.comm.worker().wait(self.raw, &Call::here("wait"));
        self.end(ending)
    }

    /// Waits until the request is done or `deadline` passes, and says whether it is done. If not, it
    /// goes on.
    #[must_use]
    #[track_caller]
    pub fn wait_until(&self, deadline: Instant) -> bool {
        wait::until(self, deadline)
    }

    /// Whether the request is done, so that a wait would return at once.
    #[must_use]
    pub fn test(&self) -> bool {
        wait::test_all(std::slice::from_ref(self))
    }

    /// Ends the request, and gives the buffer back. The status is `None` if no message moved, and
    /// otherwise the match came first and the request has run to its end.
    #[track_caller]
    pub fn cancel(mut self) -> Result<(B, Option<Status>)> {
        let worker = self.comm.worker();
        worker.cancel(self.raw);
        let ending = worker.wait(self.raw, &Call::here("cancel"));
        let cancelled = ending.as_ref().is_ok_and(|completion| completion.cancelled);
        let (buffer, status) = self.end(if cancelled { Ok(Completion::NULL) } else { ending })?;
        Ok((buffer, (!cancelled).then_some(status)))
    }

    /// Takes the buffer, now that the engine has let go of it.
    #[inline]
    fn end(&mut self, ending: Result<Completion, runtime::Error>) -> Result<(B, Status)> {
        self.raw = runtime::Request::DONE;
        let buffer = self.buffer.take().expect("a request that was awaited to its end is not used again");
        Ok((buffer, self.effect.status(ending?)?))
    }
}

// The buffer's elements are pinned by the heap, and nothing points at the request itself.
impl<B: OwnedBuffer> Unpin for Request<B> {}

impl<B: OwnedBuffer> Future for Request<B> {
    type Output = Result<(B, Status)>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let ending = ready!(self.comm.worker().poll(self.raw, context));
        Poll::Ready(self.end(ending))
    }
}

impl<B: OwnedBuffer> Waitable for Request<B> {
    type Buffer = B;
}

impl<B: OwnedBuffer> wait::Sealed<B> for Request<B> {
    #[inline]
    fn raw(&self, _: Seal) -> (&Worker, runtime::Request) {
        (self.comm.worker(), self.raw)
    }

    #[inline]
    fn wait_among(mut self, call: &Call, _: Seal) -> Result<(B, Status)> {
        let ending = self.comm.worker().wait_among(self.raw, call);
        self.end(ending)
    }
}

impl<B: OwnedBuffer> Drop for Request<B> {
    #[inline]
    fn drop(&mut self) {
        if self.raw == runtime::Request::DONE {
            return;
        }
        let keep = Some(Box::new(self.buffer.take()) as Box<dyn Send>);
        match self.effect {
            Effect::SEND => self.comm.worker().detach(self.raw, keep),
            _ => self.comm.worker().forsake(self.raw, keep),
        }
    }
}

impl<B: OwnedBuffer> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("is_send", &(self.effect == Effect::SEND)).finish_non_exhaustive()
    }
}
