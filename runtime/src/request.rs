//! Requests, and the calls that end them.

use rankwire_pml::{Failure, Found, MessageId, Outcome, Pml, RequestId};

use crate::engine::State;
use crate::{ANY_TAG, Buffer, Call, Engine, Error, ErrorKind, NULL_RANK};

/// Names an operation that was started, until a wait or a test takes it.
///
/// It is a plain number: one that is stale or made up gives an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Request(RequestId);

/// Names a message that a matched probe has set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message(MessageId);

/// How a request ended, or what a probe saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// The sender's rank in the communicator, or [`NULL_RANK`].
    pub source: i32,
    /// The message's tag.
    pub tag: i32,
    /// The bytes that were received, or for a probe the message's length.
    pub len: usize,
    /// Whether the request was cancelled before any match.
    pub cancelled: bool,
    /// What a matched probe has set aside. A probe of the null rank sets nothing aside.
    pub message: Option<Message>,
}

impl Completion {
    /// What a receive from the null rank gives.
    pub const NULL: Self = Self { source: NULL_RANK, tag: ANY_TAG, len: 0, cancelled: false, message: None };
}

impl From<Found> for Completion {
    #[inline(always)]
    fn from(Found { source, tag, len }: Found) -> Self {
        Self { source: source.0, tag: tag.0, len, ..Self::NULL }
    }
}

impl Message {
    /// The message as a number: at least 2^32, and below 2^47.
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// A message from any number.
    pub fn from_bits(bits: u64) -> Self {
        Self(MessageId::from_bits(bits))
    }
}

impl Request {
    /// Stands for every operation that was complete as it started: most short sends, and all that
    /// name the null rank. It is never used up, and ends with [`Completion::NULL`]. Waiting for it
    /// still matters, as that flushes batched sends.
    pub const DONE: Self = Self(RequestId::from_bits((1 << 33) - 1));

    /// The request as a number: at least 2^32, and below 2^47.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// A request from any number.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(RequestId::from_bits(bits))
    }

    #[inline]
    pub(crate) fn from_id(id: RequestId) -> Self {
        Self(id)
    }

    #[inline]
    pub(crate) fn id(self) -> RequestId {
        self.0
    }

    #[inline]
    pub(crate) fn inborn(self) -> Option<Completion> {
        (self == Self::DONE).then_some(Completion::NULL)
    }
}

/// The requests, as [`Engine::survey`] shows them.
pub struct Survey<'a>(&'a Pml);

impl Survey<'_> {
    /// As [`Engine::is_done`].
    #[inline]
    pub fn is_done(&self, request: Request) -> bool {
        self.0.is_done(request.0) != Some(false)
    }
}

/// Takes a request unless it is still under way. The inner `None` says that `id` names none.
#[inline(always)]
pub(crate) fn take(state: &mut State, id: RequestId) -> Option<Option<Outcome>> {
    match state.pml.is_done(id) {
        Some(false) => None,
        _ => Some(state.pml.take(id)),
    }
}

#[cold]
pub(crate) fn timed_out(call: &Call) -> Error {
    Error::new(ErrorKind::TimedOut, format!("the deadline of {} passed", call.name))
}

#[cold]
fn no_such(what: &str) -> Error {
    Error::new(
        ErrorKind::InvalidHandle,
        format!("the handle names no {what}; it may have been used up already"),
    )
}

impl Engine {
    /// Sends what was held back for batching.
    #[inline]
    pub fn flush(&self) {
        self.with(|state| state.pml.flush());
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
        request_of: impl Fn(&T) -> Request + Copy,
        mut taken: impl FnMut(usize, &mut T, Completion),
    ) -> usize {
        #[inline(never)]
        fn take_each<T>(
            pml: &mut Pml,
            items: &mut [T],
            request_of: impl Fn(&T) -> Request,
            taken: &mut impl FnMut(usize, &mut T, Completion),
        ) -> usize {
            pml.flush();
            pml.taking(|taker| {
                for (place, item) in items.iter_mut().enumerate() {
                    let request = request_of(item);
                    let mut found = || taker.take(request.0).or_else(|| taker.take_with_layout(request.0));
                    match request.inborn().or_else(|| found().map(Completion::from)) {
                        Some(completion) => taken(place, item, completion),
                        None => return place,
                    }
                }
                items.len()
            })
        }
        if self.policy.traced {
            return 0;
        }
        self.with(
            #[inline(always)]
            |state| take_each(&mut state.pml, items, request_of, &mut taken),
        )
    }

    /// As [`Engine::wait`], for a caller that will wait for more requests right after this one.
    #[inline]
    pub fn wait_among(&self, request: Request, call: &Call) -> Result<Completion, Error> {
        self.wait_with(request, None, call)
    }

    #[inline(always)]
    fn wait_with(
        &self,
        request: Request,
        awaited: Option<RequestId>,
        call: &Call,
    ) -> Result<Completion, Error> {
        let completion = self.express(
            true,
            #[inline(always)]
            |pml| {
                pml.flush();
                pml.take_express(request.0).map(Completion::from).or(request.inborn())
            },
        );
        completion.map_or_else(|| self.wait_in_full(request, awaited, call), Ok)
    }

    #[inline(never)]
    fn wait_in_full(
        &self,
        request: Request,
        awaited: Option<RequestId>,
        call: &Call,
    ) -> Result<Completion, Error> {
        if self.traces() {
            return self.traced_wait(request, awaited.is_none(), call);
        }
        if let Some(completion) = request.inborn() {
            self.flush();
            return Ok(completion);
        }
        let found = self.with(|state| {
            state.pml.flush();
            take(state, request.0)
        });
        match found {
            Some(outcome) => self.conclude(outcome),
            None => self.wait_longer(request.0, awaited, call),
        }
    }

    #[inline(never)]
    pub(crate) fn wait_longer(
        &self,
        id: RequestId,
        awaited: Option<RequestId>,
        call: &Call,
    ) -> Result<Completion, Error> {
        self.spin_express(id, awaited)
            .map_or_else(|| self.wait_at_length(id, awaited, call), |found| Ok(found.into()))
    }

    #[inline(never)]
    fn wait_at_length(
        &self,
        id: RequestId,
        awaited: Option<RequestId>,
        call: &Call,
    ) -> Result<Completion, Error> {
        match self.block(&[id], awaited, call, |state| take(state, id)) {
            Some(outcome) => self.conclude(outcome),
            None => Err(timed_out(call)),
        }
    }

    /// Waits for a request that cannot outlive the call. The deadline holds until the match: once
    /// that has been made, the request is waited for to its end.
    #[inline]
    pub fn finish(&self, request: Request, call: &Call) -> Result<Completion, Error> {
        self.wait(request, call).or_else(|error| self.recall(request, call, error))
    }

    #[cold]
    pub(crate) fn recall(&self, request: Request, call: &Call, error: Error) -> Result<Completion, Error> {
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
        // SAFETY: `Request` is a transparent wrapper of `RequestId`.
        let ids =
            unsafe { std::slice::from_raw_parts(requests.as_ptr().cast::<RequestId>(), requests.len()) };
        let first = |state: &mut State| ids.iter().position(|&id| state.pml.is_done(id) != Some(false));
        let found = self.with(|state| {
            state.pml.flush();
            first(state)
        });
        found.or_else(|| self.block(ids, None, call, first)).ok_or_else(|| timed_out(call))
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
        self.attempt(|state| take(state, request.0)).map(|outcome| self.conclude(outcome)).transpose()
    }

    /// Takes one turn of the engine, for a caller that goes on to [`Engine::is_done`].
    pub fn advance(&self) {
        if self.traces() {
            return self.traced_advance();
        }
        self.attempt(|_| None::<()>);
    }

    /// As [`Engine::advance`], for a caller that goes on to look at `requests` requests. It takes more turns in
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
            match self.with(|state| state.pml.has_work().then(|| state.turn(None))) {
                None => return,
                Some(true) => {}
                Some(false) => {
                    patience -= 1;
                    self.attempt(|_| None::<()>);
                }
            }
        }
    }

    /// Lets `look` ask about many requests, at the cost of one. It runs inside the engine.
    #[inline]
    pub fn survey<R>(&self, look: impl FnOnce(Survey<'_>) -> R) -> R {
        self.with(|state| look(Survey(&state.pml)))
    }

    /// Whether a wait for the request would return at once. This does not advance it.
    #[inline]
    pub fn is_done(&self, request: Request) -> bool {
        self.with(|state| state.pml.is_done(request.0) != Some(false))
    }

    /// What a test would give, without advancing the request or taking it.
    pub fn peek(&self, request: Request) -> Result<Option<Completion>, Error> {
        if let Some(completion) = request.inborn() {
            return Ok(Some(completion));
        }
        let found = self.with(|state| {
            (state.pml.is_done(request.0) != Some(false)).then(|| state.pml.outcome(request.0))
        });
        found.map(|outcome| self.conclude(outcome)).transpose()
    }

    /// Asks that a request end without a match. It still has to be waited for, and its completion
    /// says which came first.
    pub fn cancel(&self, request: Request) {
        self.with(|state| state.pml.cancel(request.0));
    }

    /// Lets a request run on with nobody waiting for it. `keep` owns its buffer, and is dropped
    /// inside the engine, so its drop must not call the library.
    pub fn detach(&self, request: Request, keep: Option<Box<dyn Send>>) {
        self.with(|state| state.pml.detach(request.0, keep));
    }

    /// Undoes a receive or a probe. A message that it has matched waits again in its old place, and
    /// so is not lost. `keep` is as for [`Engine::detach`], and a receive needs it.
    pub fn forsake(&self, request: Request, keep: Option<Box<dyn Send>>) {
        self.with(|state| state.pml.forsake(request.0, keep));
    }

    /// Starts to receive a message that a matched probe has set aside.
    ///
    /// # Safety
    /// The buffer stays writable, and nothing else touches it, until the request is done.
    pub unsafe fn irecv_message(&self, message: Message, buffer: Buffer) -> Result<Request, Error> {
        // SAFETY: the caller's promise.
        let id = self.with(|state| unsafe { state.pml.receive_claimed(message.0, buffer) });
        id.map(Request).ok_or_else(|| no_such("message"))
    }

    /// Lets a message that was set aside wait again, in its old place.
    pub fn put_back(&self, message: Message) {
        self.with(|state| state.pml.unclaim(message.0));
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
        let (kind, peer, message) = match failure {
            Failure::Truncated { len, capacity } => {
                let origin = completion.map(|it| format!(" from rank {} with tag {}", it.source, it.tag));
                let origin = origin.unwrap_or_default();
                let message =
                    format!("{} got a message of {len} bytes{origin} for a buffer of {capacity}", name(me));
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
                    true if self.policy.strict => {
                        "it has finalized, and never received this message (--strict)"
                    }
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
