//! The calls that end requests.

use std::future::Future;
use std::task::{Context, Poll};

use rankwire_pml::{Buffer, Failure, Outcome, Pml, RequestId};
use rankwire_progress::{Call, Paused, Threads};

use crate::error::{Error, ErrorKind};
use crate::request::{Completion, Message, Request};
use crate::worker::Worker;

/// The requests, as [`Worker::survey`] shows them.
pub struct Survey<'a>(&'a Pml);

impl Survey<'_> {
    /// As [`Worker::is_done`].
    #[inline]
    pub fn is_done(&self, request: Request) -> bool {
        self.0.is_done(request.0) != Some(false)
    }
}

#[cold]
fn timed_out(call: &Call) -> Error {
    Error::new(ErrorKind::TimedOut, format!("the deadline of {} passed", call.name))
}

#[cold]
fn no_such(what: &str) -> Error {
    Error::new(
        ErrorKind::InvalidHandle,
        format!("the handle names no {what}; it may have been used up already"),
    )
}

impl Worker {
    /// Sends what was held back for batching.
    #[inline]
    pub fn flush(&self) {
        self.with(|pml| pml.flush());
    }

    /// Fails unless another request can be started. Calls that wait for their own need not ask: some room is kept
    /// for them.
    pub fn make_room(&self) -> Result<(), Error> {
        self.with(Pml::make_room).map_err(|open| {
            let message =
                format!("there is no room for more than {open} open requests; wait for some, or free them");
            Error::new(ErrorKind::OutOfMemory, message)
        })
    }

    /// Waits for a request, and takes it. If the deadline passes first, the request goes on.
    #[inline]
    pub fn wait(&self, request: Request, call: &Call) -> Result<Completion, Error> {
        self.wait_with(request, Some(request.0), call)
    }

    /// Takes the requests of `items` in order, for as long as they have ended well and that is quick to
    /// see. `taken` gets each one's place, item and completion. Both functions run inside the engine.
    /// Returns how many were taken.
    #[inline(always)]
    pub fn take_run<T>(
        &self,
        items: &mut [T],
        request_of: impl Fn(&T) -> Request,
        mut taken: impl FnMut(usize, &mut T, Completion),
    ) -> usize {
        if self.traced {
            return 0;
        }
        self.with(|pml| {
            pml.flush();
            for (place, item) in items.iter_mut().enumerate() {
                let request = request_of(item);
                match request.inborn().or_else(|| pml.take_found(request.0).map(Completion::from)) {
                    Some(completion) => taken(place, item, completion),
                    None => return place,
                }
            }
            items.len()
        })
    }

    /// As [`Worker::wait`], for a caller that will wait for more requests right after this one.
    #[inline]
    pub fn wait_among(&self, request: Request, call: &Call) -> Result<Completion, Error> {
        self.wait_with(request, None, call)
    }

    fn wait_with(
        &self,
        request: Request,
        awaited: Option<RequestId>,
        call: &Call,
    ) -> Result<Completion, Error> {
        if self.traces() {
            return self.traced_wait(request, awaited.is_none(), call);
        }
        self.engine.finish_if_paused(request.0, call);
        let found = self.engine.with(|state| {
            state.pml.flush();
            request.inborn().or_else(|| state.take_soon(request.0, awaited).map(Completion::from))
        });
        found.map_or_else(|| self.wait_longer(request.0, awaited, call), Ok)
    }

    #[inline(never)]
    fn wait_longer(
        &self,
        id: RequestId,
        awaited: Option<RequestId>,
        call: &Call,
    ) -> Result<Completion, Error> {
        let outcome = self.engine.wait(&[id], awaited, call, |pml| pml.try_take(id));
        self.conclude(outcome.ok_or_else(|| timed_out(call))?)
    }

    /// [`Worker::finish`], for a request that a spin has not ended.
    #[inline(never)]
    pub(crate) fn finish_late(&self, id: RequestId, call: &Call) -> Result<Completion, Error> {
        self.wait_longer(id, Some(id), call).or_else(|error| self.recall(Request(id), call, error))
    }

    /// Waits for a request that cannot outlive the call. The deadline holds until the match: once
    /// that has been made, the request is waited for to its end.
    #[inline]
    pub fn finish(&self, request: Request, call: &Call) -> Result<Completion, Error> {
        self.wait(request, call).or_else(|error| self.recall(request, call, error))
    }

    #[cold]
    fn recall(&self, request: Request, call: &Call, error: Error) -> Result<Completion, Error> {
        if error.kind() != ErrorKind::TimedOut {
            return Err(error);
        }
        self.cancel(request);
        let completion = self.wait(request, &call.until(None))?;
        if completion.cancelled { Err(error) } else { Ok(completion) }
    }

    /// Waits until one of `requests` is done or invalid, and gives its index. It takes none.
    pub fn wait_any(&self, requests: &[Request], call: &Call) -> Result<usize, Error> {
        if self.traces() {
            return self.traced_wait_any(requests, call);
        }
        if requests.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("{} has no request to wait for", call.name),
            ));
        }
        if let [only] = requests {
            self.engine.finish_if_paused(only.0, call);
        }
        // SAFETY: `Request` is a transparent wrapper of `RequestId`.
        let ids =
            unsafe { std::slice::from_raw_parts(requests.as_ptr().cast::<RequestId>(), requests.len()) };
        let first = |pml: &mut Pml| ids.iter().position(|&id| pml.is_done(id) != Some(false));
        let found = self.with(|pml| {
            pml.flush();
            first(pml)
        });
        found.or_else(|| self.engine.wait(ids, None, call, first)).ok_or_else(|| timed_out(call))
    }

    /// Takes a request if it is done, after a turn of the engine if it needs one.
    #[inline]
    pub fn test(&self, request: Request) -> Result<Option<Completion>, Error> {
        if self.traces() {
            return self.traced_test(request);
        }
        if let Some(completion) = request.inborn() {
            self.flush();
            return Ok(Some(completion));
        }
        self.engine.test(|pml| pml.try_take(request.0)).map(|outcome| self.conclude(outcome)).transpose()
    }

    /// Takes one turn of the engine, for a caller that goes on to [`Worker::is_done`].
    pub fn advance(&self) {
        if self.traces() {
            return self.traced_advance();
        }
        self.engine.test(|_| None::<()>);
    }

    /// As [`Worker::advance`], for a caller that goes on to look at `requests` requests. It takes more turns in
    /// proportion to that, so that a loop of such calls finds many requests done each time, and stays linear.
    pub fn catch_up(&self, requests: usize) {
        /// A turn that finds nothing costs no more than a look at this many requests.
        const LOOKS_PER_IDLE_TURN: usize = 256;
        /// Bounds the call's length under traffic that has nothing to do with its requests.
        const LOOKS_PER_TURN: usize = 16;
        self.advance();
        let mut patience = requests / LOOKS_PER_IDLE_TURN;
        for _ in 0..requests / LOOKS_PER_TURN {
            if patience == 0 {
                return;
            }
            match self.engine.with(|state| state.pml.has_work().then(|| state.turn(None))) {
                None => return,
                Some(true) => {}
                Some(false) => {
                    patience -= 1;
                    self.engine.test(|_| None::<()>);
                }
            }
        }
    }

    /// Lets `look` ask about many requests, at the cost of one. It runs inside the engine.
    #[inline]
    pub fn survey<R>(&self, look: impl FnOnce(Survey<'_>) -> R) -> R {
        self.with(|pml| look(Survey(pml)))
    }

    /// Whether a wait for the request would return at once. This does not advance it.
    #[inline]
    pub fn is_done(&self, request: Request) -> bool {
        self.with(|pml| pml.is_done(request.0) != Some(false))
    }

    /// What a test would give, without advancing the request or taking it.
    pub fn peek(&self, request: Request) -> Result<Option<Completion>, Error> {
        if let Some(completion) = request.inborn() {
            return Ok(Some(completion));
        }
        let found = self.with(|pml| (pml.is_done(request.0) != Some(false)).then(|| pml.outcome(request.0)));
        found.map(|outcome| self.conclude(outcome)).transpose()
    }

    /// Takes a request if it is done. If not, the progress thread drives the engine from now on, and wakes the
    /// task when it is.
    pub fn poll(&self, request: Request, context: &mut Context<'_>) -> Poll<Result<Completion, Error>> {
        if self.traces() {
            return self.traced_poll(request, context);
        }
        if let Some(completion) = request.inborn() {
            self.flush();
            return Poll::Ready(Ok(completion));
        }
        self.engine.poll(request.0, context).map(|outcome| self.conclude(outcome))
    }

    /// As [`Worker::poll`], for the futures given to [`Worker::spawn`].
    pub fn poll_step(&self, request: Request, context: &mut Context<'_>) -> Poll<Result<Completion, Error>> {
        match request.inborn() {
            Some(completion) => Poll::Ready(Ok(completion)),
            None => self.engine.poll_step(request.0, context).map(|outcome| self.conclude(outcome)),
        }
    }

    /// Runs `work` in the background on `threads`, and gives a request that ends with it. It must not block.
    pub fn spawn(
        &self,
        threads: Threads,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Request {
        Request(self.engine.spawn(threads, async { work.await.err().map(Error::into_failure) }))
    }

    /// A request that is done once any thread gives it to [`Worker::fulfil`].
    pub fn promise(&self) -> Request {
        Request(self.with(Pml::promise))
    }

    /// Ends a promise well, and wakes whoever waits for it.
    pub fn fulfil(&self, promise: Request) {
        self.with(|pml| pml.fulfil(promise.0, None));
    }

    /// As [`Worker::spawn`], for [`Paused::resume`].
    pub fn spawn_for(
        &self,
        promise: RequestId,
        threads: Threads,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) {
        self.engine.spawn_for(promise, threads, async { work.await.err().map(Error::into_failure) });
    }

    /// Gives a request that ends with `work`, which a wait for that request does itself.
    pub fn pause(&self, work: Box<dyn Paused>) -> Request {
        Request(self.engine.pause(work))
    }

    /// Drives the engine until `done`, for as long as a wait would poll. Gives whether that came about. `done` must not
    /// block, or call user code.
    #[inline]
    pub fn poll_until(&self, done: impl FnMut() -> bool) -> bool {
        self.engine.poll_until(done)
    }

    /// Asks that a request end without a match. It still has to be waited for, and its completion
    /// says which came first.
    pub fn cancel(&self, request: Request) {
        self.with(|pml| pml.cancel(request.0));
    }

    /// Lets a request run on with nobody waiting for it. `keep` owns its buffer, and is dropped
    /// inside the engine, so its drop must not call the library.
    pub fn detach(&self, request: Request, keep: Option<Box<dyn Send>>) {
        self.with(|pml| pml.detach(request.0, keep));
    }

    /// Undoes a receive or a probe. A message that it has matched waits again in its old place, and
    /// so is not lost. `keep` is as for [`Worker::detach`], and a receive needs it.
    pub fn forsake(&self, request: Request, keep: Option<Box<dyn Send>>) {
        self.with(|pml| pml.forsake(request.0, keep));
    }

    /// Starts to receive a message that a matched probe has set aside.
    ///
    /// # Safety
    /// The buffer stays writable, and nothing else touches it, until the request is done.
    pub unsafe fn irecv_message(&self, message: Message, buffer: Buffer) -> Result<Request, Error> {
        // SAFETY: the caller's promise.
        let id = self.with(|pml| unsafe { pml.receive_claimed(message.0, buffer) });
        id.map(Request).ok_or_else(|| no_such("message"))
    }

    /// Lets a message that was set aside wait again, in its old place.
    pub fn put_back(&self, message: Message) {
        self.with(|pml| pml.unclaim(message.0));
    }

    #[inline(always)]
    pub(crate) fn conclude(&self, outcome: Option<Outcome>) -> Result<Completion, Error> {
        let Some(Outcome { source, tag, len, cancelled, message, failure }) = outcome else {
            return Err(no_such("request"));
        };
        let completion =
            Completion { source: source.0, tag: tag.0, len, cancelled, message: message.map(Message) };
        match failure {
            None => Ok(completion),
            Some(failure) => Err(self.explain(*failure, Some(completion))),
        }
    }

    #[cold]
    pub(crate) fn explain(&self, failure: Failure, completion: Option<Completion>) -> Error {
        if let Failure::Lost { peer, .. } = failure {
            self.await_verdict(peer);
        }
        let (me, name) = (self.roster.me(), |peer| self.roster.name(peer));
        let origin =
            completion.map(|it| format!(" from rank {} with tag {}", it.source, it.tag)).unwrap_or_default();
        let (kind, peer, message) = match failure {
            Failure::Mistyped { sent, expected, .. } => {
                let message =
                    format!("{} got a message of {sent}{origin} for a buffer of {expected}", name(me));
                (ErrorKind::Mistyped, None, message)
            }
            Failure::Truncated { len, capacity } => {
                let len = rankwire_diagnose::text::counted(len, "byte");
                let message =
                    format!("{} got a message of {len}{origin} for a buffer of {capacity}", name(me));
                (ErrorKind::Truncated, None, message)
            }
            Failure::Own(ref reason) => {
                let error = reason.0.downcast_ref::<Error>().expect("only `into_failure` makes reasons");
                (error.kind(), None, error.to_string())
            }
            Failure::Lost { peer, ref cause } => (
                ErrorKind::PeerLost,
                Some(peer),
                format!("{} cannot reach {}: {cause}", name(me), name(peer)),
            ),
            Failure::Closed(peer) if peer == me => {
                (ErrorKind::Closed, None, format!("{} has finalized", name(me)))
            }
            Failure::Closed(peer) => {
                let ending = match peer.0 < self.roster.facts().size {
                    true if self.strict => "it has finalized, and never received this message (--strict)",
                    true => "one of them has finalized",
                    false => "the connection is closed",
                };
                (
                    ErrorKind::Closed,
                    Some(peer),
                    format!("{} cannot talk to {}: {ending}", name(me), name(peer)),
                )
            }
        };
        let world_rank = peer.filter(|peer| peer.0 < self.roster.facts().size).map(|peer| peer.index());
        let error = Error::new(kind, message).caused_by(failure, world_rank);
        match completion {
            Some(completion) => error.after(completion),
            None => error,
        }
    }
}
