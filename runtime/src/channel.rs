//! Sends, receives and probes among the members of one context.

use std::sync::Arc;

use rankwire_pml::{Context, Envelope, Found, Mode, Pml, Rank, RequestId, Tag};
use rankwire_ptl::{PeerId, rarely};

use crate::{Buffer, Call, Completion, Engine, Error, ErrorKind, Request};

/// As a source, matches every sender. This and the next two are the standard ABI's values.
pub const ANY_SOURCE: i32 = Rank::ANY.0;
/// As a receive's tag, matches every tag.
pub const ANY_TAG: i32 = Tag::ANY.0;
/// The rank that takes every message and sends empty ones, at once.
pub const NULL_RANK: i32 = -3;

/// The longest message for [`Channel::send_short`].
const SHORT_SEND: usize = rankwire_ptl::Outlet::LONGEST;

/// The longest buffer for [`Channel::catch`]. A longer message is copied while it is written, into a posted receive.
const SHORT_RECEIVE: usize = 4 << 10;

/// Lets a closure that is kept in a variable have an attribute.
#[inline(always)]
fn inlined<R, F: Fn(&mut Pml) -> R>(work: F) -> F {
    work
}

/// Where messages for one rank go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The process. In a job, this is its rank in the world.
    pub peer: PeerId,
    /// The first of the two contexts that it picked for the communicator.
    pub context: Context,
}

/// What a channel carries, and so which of a communicator's two contexts it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The program's messages. When a member is lost, a receive from any source fails once.
    Messages = 0,
    /// The steps of collectives. When a member is lost, every receive fails from then on.
    Collectives = 1,
}

/// One context, and the ranks that can be addressed in it.
pub struct Channel {
    engine: Arc<Engine>,
    routes: Arc<[Route]>,
    rank: Rank,
    context: Context,
    purpose: Purpose,
    /// The modes of a standard blocking and non-blocking send.
    modes: (Mode, Mode),
    /// Its calls are recorded for `--trace`. The steps of collectives never are.
    traced: bool,
}

impl Channel {
    /// A channel on which we are `rank`, and the ranks that we address are `routes`: our own group,
    /// or the other one of an intercommunicator. `context` is from [`Engine::new_context`].
    pub fn new(
        engine: Arc<Engine>,
        context: Context,
        rank: i32,
        routes: Arc<[Route]>,
        purpose: Purpose,
    ) -> Self {
        assert!(rank >= 0 && i32::try_from(routes.len()).is_ok(), "ranks are from 0 to i32::MAX");
        let context = Context(context.0.wrapping_add(purpose as u32));
        engine.with(|state| state.channels.insert(context, (Arc::clone(&routes), purpose)));
        let strict = engine.policy.strict && purpose == Purpose::Messages;
        let modes =
            if strict { (Mode::Synchronous, Mode::Synchronous) } else { (Mode::Prompt, Mode::Batched) };
        let traced = engine.policy.traced && purpose == Purpose::Messages;
        Self { engine, routes, rank: Rank(rank), context, purpose, modes, traced }
    }

    #[inline(always)]
    fn traces(&self) -> bool {
        self.traced && crate::trace::is_outermost()
    }

    /// The engine, which ends the requests that are started here.
    #[inline]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Our rank in our own group.
    #[inline]
    pub fn rank(&self) -> i32 {
        self.rank.0
    }

    /// Where each rank that can be addressed is.
    #[inline]
    pub fn routes(&self) -> &Arc<[Route]> {
        &self.routes
    }

    /// The context that messages to us carry.
    pub fn context(&self) -> Context {
        self.context
    }

    /// Sends, and returns when the buffer is free again.
    ///
    /// # Safety
    /// The buffer is readable.
    #[inline(always)]
    pub unsafe fn send(&self, to: i32, tag: i32, buffer: Buffer, call: &Call) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.send_short(to, tag, &buffer) || self.send_express(to, tag, &buffer, Mode::Prompt) {
                Ok(())
            } else {
                self.send_in_full(to, tag, buffer, call)
            }
        }
    }

    #[inline(never)]
    unsafe fn send_in_full(&self, to: i32, tag: i32, buffer: Buffer, call: &Call) -> Result<(), Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_send(to, tag, buffer, call) };
        }
        // SAFETY: the caller's promise, which lasts until the request is finished here.
        match unsafe { self.start(to, tag, buffer, self.modes.0) }? {
            Request::DONE => Ok(()),
            request => self.engine.finish(request, call).map(drop),
        }
    }

    /// Starts a send. In a burst it may be held back until the next wait, test or probe, or for
    /// about a millisecond.
    ///
    /// # Safety
    /// The buffer stays readable and unchanged until the request is done.
    #[inline(always)]
    pub unsafe fn isend(&self, to: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.send_short(to, tag, &buffer) || self.send_express(to, tag, &buffer, Mode::Batched) {
                Ok(Request::DONE)
            } else {
                self.isend_in_full(to, tag, buffer)
            }
        }
    }

    #[inline(never)]
    unsafe fn isend_in_full(&self, to: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_isend((to, tag, buffer), false) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.start(to, tag, buffer, self.modes.1) }
    }

    /// Starts a send that ends only after its match.
    ///
    /// # Safety
    /// As for [`Channel::isend`].
    pub unsafe fn issend(&self, to: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_isend((to, tag, buffer), true) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.start(to, tag, buffer, Mode::Synchronous) }
    }

    /// [`Channel::send`], or with `batched` [`Channel::isend`], if the send can complete at once. It declines
    /// wrong arguments too, so a caller may try it before its own checks.
    ///
    /// # Safety
    /// The buffer is readable.
    #[inline(always)]
    pub unsafe fn try_send(&self, to: i32, tag: i32, buffer: &Buffer, batched: bool) -> bool {
        let mode = if batched { Mode::Batched } else { Mode::Prompt };
        if buffer.layout.is_none() {
            // SAFETY: the caller's promise.
            return unsafe { self.send_express(to, tag, buffer, mode) };
        }
        let Some(route) = self.standard_route(to, tag) else { return false };
        let envelope = self.envelope(route, tag);
        // SAFETY: the caller's promise.
        let send = |pml: &mut Pml| unsafe { pml.try_send(route.peer, envelope, buffer, mode) }.then_some(());
        self.engine.express(true, send).is_some()
    }

    /// [`Channel::irecv`], if the receive only has to be queued. It declines as [`Channel::try_send`] does.
    ///
    /// # Safety
    /// As for [`Channel::irecv`].
    #[inline(always)]
    pub unsafe fn try_irecv(&self, from: i32, tag: i32, buffer: &Buffer) -> Option<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.post_express(from, tag, buffer, false) }.map(Request::from_id)
    }

    /// [`Channel::try_send`] for the shortest messages on shared memory, with no call in its straight path.
    ///
    /// # Safety
    /// The buffer is readable.
    #[inline(always)]
    pub unsafe fn send_short(&self, to: i32, tag: i32, buffer: &Buffer) -> bool {
        #[cold]
        #[inline(never)]
        fn attend(engine: &Engine, peer: PeerId) {
            engine.with(|state| state.pml.attend(peer));
        }
        let is_short = buffer.len <= SHORT_SEND && buffer.layout.is_none();
        let Some(route) = self.standard_route(to, tag).filter(|_| is_short) else { return false };
        // SAFETY: the buffer is contiguous, and the caller vouches for it.
        let (envelope, bytes) = (self.envelope(route, tag), unsafe { buffer.slice(0, buffer.len) });
        // It leaves no work behind that was not there before.
        let sent = self.engine.express(
            false,
            #[inline(always)]
            |pml| pml.send_short(route.peer, envelope, bytes),
        );
        if sent == Some(true) {
            attend(&self.engine, route.peer);
        }
        sent.is_some()
    }

    /// The route of a send, if that needs no match to end.
    #[inline(always)]
    fn standard_route(&self, to: i32, tag: i32) -> Option<&Route> {
        let is_standard = tag >= 0 && self.modes.0 != Mode::Synchronous;
        self.routes.get(to as usize).filter(|_| is_standard)
    }

    /// Sends, if that takes nothing but handing the bytes to a module.
    #[inline(always)]
    unsafe fn send_express(&self, to: i32, tag: i32, buffer: &Buffer, mode: Mode) -> bool {
        let Some(route) = self.standard_route(to, tag).filter(|_| buffer.layout.is_none()) else {
            rarely();
            return false;
        };
        // SAFETY: the buffer is contiguous, and the caller vouches for it.
        let (envelope, bytes) = (self.envelope(route, tag), unsafe { buffer.slice(0, buffer.len) });
        let sent = self.engine.express(
            true,
            #[inline(always)]
            |pml| pml.send_express(route.peer, envelope, bytes, mode).then_some(()),
        );
        sent.is_some()
    }

    #[inline(always)]
    fn envelope(&self, route: &Route, tag: i32) -> Envelope {
        let context = Context(route.context.0.wrapping_add(self.purpose as u32));
        Envelope { context, source: self.rank, tag: Tag(tag) }
    }

    unsafe fn start(&self, to: i32, tag: i32, buffer: Buffer, mode: Mode) -> Result<Request, Error> {
        let Some(route) = self.routes.get(to as usize).filter(|_| tag >= 0) else {
            return self.refuse(to, tag, tag >= 0).map(|()| Request::DONE);
        };
        let envelope = self.envelope(route, tag);
        // SAFETY: the caller vouches for the buffer.
        let id = self.engine.with(|state| unsafe { state.pml.send(route.peer, envelope, buffer, mode) });
        Ok(id.map_or(Request::DONE, Request::from_id))
    }

    /// Receives. A deadline holds until the match.
    ///
    /// # Safety
    /// The buffer is writable, and nothing else touches it.
    #[inline(always)]
    pub unsafe fn recv(&self, from: i32, tag: i32, buffer: Buffer, call: &Call) -> Result<Completion, Error> {
        // SAFETY: the caller's promise.
        if let Some(found) = unsafe { self.catch(from, tag, &buffer) } {
            return Ok(found.into());
        }
        // SAFETY: the caller's promise, which lasts until the request is finished here.
        match unsafe { self.post_express(from, tag, &buffer, true) } {
            Some(id) => self.finish_recv(id, call),
            // SAFETY: as above.
            None => unsafe { self.recv_in_full(from, tag, buffer, call) },
        }
    }

    /// Receives a short message with no request, if its one sender is about to send it or any has done so.
    #[inline(always)]
    unsafe fn catch(&self, from: i32, tag: i32, buffer: &Buffer) -> Option<Found> {
        let is_short = buffer.len <= SHORT_RECEIVE && buffer.layout.is_none();
        let (peer, pattern) = self.valid_pattern(from, tag).filter(|_| is_short)?;
        self.engine.catch(
            peer.is_some(),
            #[inline(always)]
            // SAFETY: the buffer is contiguous, and the caller vouches for it.
            |pml| unsafe {
                match peer {
                    Some(peer) => pml.catch(peer, pattern, buffer.ptr, buffer.len),
                    None => pml.catch_any(pattern, buffer.ptr, buffer.len),
                }
            },
        )
    }

    #[inline(never)]
    unsafe fn recv_in_full(
        &self,
        from: i32,
        tag: i32,
        buffer: Buffer,
        call: &Call,
    ) -> Result<Completion, Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_recv((from, tag, buffer), call) };
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Completion::NULL) };
        let engine = &*self.engine;
        let (id, found, has_work) = engine.within_wait(|state| {
            state.pml.flush();
            // SAFETY: the caller's promise, which lasts until the request is finished here.
            let id = unsafe { state.pml.receive(peer, pattern, buffer) };
            (id, state.pml.take(id), state.pml.has_work())
        });
        if found.is_some() {
            engine.leave_work(has_work);
            return engine.conclude(found);
        }
        self.finish_recv(id, call)
    }

    #[inline(always)]
    fn finish_recv(&self, id: RequestId, call: &Call) -> Result<Completion, Error> {
        let waited = self.engine.wait_longer(id, Some(id), call);
        waited.or_else(|error| self.engine.recall(Request::from_id(id), call, error))
    }

    /// Posts a receive, if that takes nothing but queueing it. With `waits`, a wait follows at once.
    #[inline(always)]
    unsafe fn post_express(&self, from: i32, tag: i32, buffer: &Buffer, waits: bool) -> Option<RequestId> {
        let (peer, pattern) = self.valid_pattern(from, tag).filter(|_| buffer.layout.is_none())?;
        // SAFETY: the buffer is contiguous, and the caller vouches for it.
        let post = inlined(
            #[inline(always)]
            |pml| unsafe { pml.receive_express(peer, pattern, buffer.ptr, buffer.len) },
        );
        if !waits {
            return self.engine.express_leaving(post);
        }
        self.engine.express(
            false,
            #[inline(always)]
            |pml| {
                pml.flush();
                post(pml)
            },
        )
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// The buffer stays writable, and nothing else touches it, until the request is done.
    #[inline(always)]
    pub unsafe fn irecv(&self, from: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        // SAFETY: the caller's promise.
        match unsafe { self.post_express(from, tag, &buffer, false) } {
            Some(id) => Ok(Request::from_id(id)),
            // SAFETY: as above.
            None => unsafe { self.irecv_in_full(from, tag, buffer) },
        }
    }

    #[inline(never)]
    unsafe fn irecv_in_full(&self, from: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_irecv(from, tag, buffer) };
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Request::DONE) };
        // SAFETY: the caller's promise.
        Ok(Request::from_id(self.engine.with(|state| unsafe { state.pml.receive(peer, pattern, buffer) })))
    }

    /// Sends and receives at once, so that neither waits for the other.
    ///
    /// # Safety
    /// `sent` is readable, and `into` is writable and apart from it.
    pub unsafe fn sendrecv(
        &self,
        (to, send_tag, sent): (i32, i32, Buffer),
        (from, tag, into): (i32, i32, Buffer),
        call: &Call,
    ) -> Result<Completion, Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_sendrecv((to, send_tag, sent), (from, tag, into), call) };
        }
        self.pattern(from, tag)?;
        // SAFETY: the caller's promise, which lasts until both requests are finished here.
        let (send, received) = unsafe {
            let left =
                self.send_short(to, send_tag, &sent) || self.send_express(to, send_tag, &sent, Mode::Prompt);
            let send = if left { Request::DONE } else { self.start(to, send_tag, sent, self.modes.0)? };
            (send, self.recv(from, tag, into, call))
        };
        if send == Request::DONE {
            return received;
        }
        if received.as_ref().is_err_and(|error| error.kind() != ErrorKind::Truncated) {
            self.engine.cancel(send);
        }
        let sent = self.engine.finish(send, call);
        received.and_then(|completion| sent.map(|_| completion))
    }

    /// Starts a request that ends when a message could be received, and says what it is.
    pub fn start_probe(&self, from: i32, tag: i32) -> Result<Request, Error> {
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Request::DONE) };
        Ok(Request::from_id(self.engine.with(|state| state.pml.probe(peer, pattern))))
    }

    /// Starts a request that matches a message as a receive would, and sets it aside.
    pub fn start_mprobe(&self, from: i32, tag: i32) -> Result<Request, Error> {
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Request::DONE) };
        let request = Request::from_id(self.engine.with(|state| state.pml.claim(peer, pattern)));
        if self.traces() {
            self.note_claim(request);
        }
        Ok(request)
    }

    /// Waits until a message could be received.
    pub fn probe(&self, from: i32, tag: i32, call: &Call) -> Result<Completion, Error> {
        self.engine.finish(self.start_probe(from, tag)?, call)
    }

    /// Waits for a message, and sets it aside for [`Engine::irecv_message`].
    pub fn mprobe(&self, from: i32, tag: i32, call: &Call) -> Result<Completion, Error> {
        self.engine.finish(self.start_mprobe(from, tag)?, call)
    }

    /// The message that a receive would match now, if any.
    pub fn iprobe(&self, from: i32, tag: i32) -> Result<Option<Completion>, Error> {
        if self.traces() {
            return self.traced_iprobe(from, tag, false);
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Some(Completion::NULL)) };
        match self.engine.attempt(|state| state.pml.peek(peer, pattern).transpose()) {
            None => Ok(None),
            Some(Ok(found)) => Ok(Some(found.into())),
            Some(Err(failure)) => Err(self.engine.explain(failure, None)),
        }
    }

    /// Sets aside the message that a receive would match now, if any.
    pub fn improbe(&self, from: i32, tag: i32) -> Result<Option<Completion>, Error> {
        if self.traces() {
            return self.traced_iprobe(from, tag, true);
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Some(Completion::NULL)) };
        let found = self.engine.attempt(|state| {
            let found = state.pml.peek(peer, pattern).transpose()?;
            Some(found.map(|_| state.pml.claim(peer, pattern)))
        });
        match found {
            None => Ok(None),
            Some(Ok(id)) => self.engine.test(Request::from_id(id)),
            Some(Err(failure)) => Err(self.engine.explain(failure, None)),
        }
    }

    /// The only peer that can match, if there is one, and the pattern; or `None` for the null rank.
    fn pattern(&self, from: i32, tag: i32) -> Result<Option<(Option<PeerId>, Envelope)>, Error> {
        match self.valid_pattern(from, tag) {
            None => self.refuse(from, tag, tag >= 0 || tag == ANY_TAG).map(|()| None),
            valid => Ok(valid),
        }
    }

    #[inline(always)]
    fn valid_pattern(&self, from: i32, tag: i32) -> Option<(Option<PeerId>, Envelope)> {
        let peer = match self.routes.get(from as usize) {
            Some(route) if tag >= 0 => Some(route.peer),
            route => {
                rarely();
                match route {
                    _ if tag < 0 && tag != ANY_TAG => return None,
                    Some(route) => Some(route.peer),
                    None if from == ANY_SOURCE => (self.routes.len() == 1).then(|| self.routes[0].peer),
                    None => return None,
                }
            }
        };
        Some((peer, Envelope { context: self.context, source: Rank(from), tag: Tag(tag) }))
    }

    /// Says what is wrong with a rank or a tag, unless it is only that the rank is the null one.
    #[cold]
    fn refuse(&self, rank: i32, tag: i32, good_tag: bool) -> Result<(), Error> {
        if !good_tag {
            Err(Error::new(ErrorKind::InvalidTag, format!("tag {tag} is not from 0 to {}", i32::MAX)))
        } else if rank != NULL_RANK {
            let size = self.routes.len();
            Err(Error::new(
                ErrorKind::InvalidRank,
                format!("rank {rank} is not in a communicator of size {size}"),
            ))
        } else {
            Ok(())
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.engine.with(|state| {
            state.channels.remove(&self.context);
            state.pml.retire(self.context);
        });
    }
}
