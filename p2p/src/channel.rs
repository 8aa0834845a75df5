//! Sends, receives and probes among the members of one context.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_pml::{Buffer, Context, Envelope, Mode, Rank, Tag};
use rankwire_progress::{Call, Engine};
use rankwire_ptl::PeerId;

use crate::context::{ANNEX, PER_COMMUNICATOR, Purpose};
use crate::error::{Error, ErrorKind};
use crate::group::Group;
use crate::request::{ANY_SOURCE, ANY_TAG, Completion, NULL_RANK, Request};
use crate::worker::Worker;

/// The only peer that can match a receive, if there is one, and its pattern.
type Pattern = (Option<PeerId>, Envelope);

/// One context, and the ranks that can be addressed in it.
pub struct Channel {
    worker: Arc<Worker>,
    /// The worker's, one load closer.
    engine: Arc<Engine>,
    group: Group,
    rank: Rank,
    /// That of the messages that it receives, and of those that it sends.
    context: Context,
    outgoing: Context,
    /// Its standard sends are synchronous.
    strict: bool,
    /// Its calls are recorded for `--trace`. The steps of collectives never are.
    traced: bool,
    /// It is neither.
    is_plain: bool,
}

#[cold]
fn declined<T>() -> Option<T> {
    None
}

impl Channel {
    /// A channel on which we are `rank`, and address `group`: our own, or the other one of an intercommunicator.
    /// `context` is the communicator's first.
    pub fn new(worker: &Arc<Worker>, context: Context, rank: i32, group: Group, purpose: Purpose) -> Self {
        assert!(rank >= 0, "ranks are from 0 to i32::MAX");
        let (context, is_programs) = (Context(context.0 + purpose as u32), purpose == Purpose::Messages);
        if !worker.is_forked() {
            worker.notes().channels.insert(context, group.clone());
        }
        let (strict, traced) = (worker.strict && is_programs, worker.traced && is_programs);
        let (worker, engine) = (Arc::clone(worker), Arc::clone(&worker.engine));
        Self {
            worker,
            engine,
            group,
            rank: Rank(rank),
            context,
            outgoing: context,
            strict,
            traced,
            is_plain: !strict && !traced,
        }
    }

    /// Makes it send in the contexts from `first`, which differ from those in which it receives.
    pub fn send_in(&mut self, first: Context) {
        self.outgoing = Context(first.0 - first.0 % PER_COMMUNICATOR + self.context.0 % PER_COMMUNICATOR);
    }

    /// Its twin, for the library's messages that carry a tag of the program's. Those tags take all 31 bits, so none
    /// is left to keep such messages apart from others. A channel has one at a time.
    pub fn annex(&self) -> Self {
        let purpose = Purpose::of(self.context);
        let first = Context(self.context.0 - purpose as u32 + ANNEX);
        let mut annex = Self::new(&self.worker, first, self.rank.0, self.group.clone(), purpose);
        annex.send_in(self.outgoing);
        annex
    }

    #[inline(always)]
    fn traces(&self) -> bool {
        self.traced && self.worker.traces()
    }

    /// The worker, which ends the requests that are started here.
    #[inline]
    pub fn worker(&self) -> &Arc<Worker> {
        &self.worker
    }

    /// Our rank in our own group.
    #[inline]
    pub fn rank(&self) -> i32 {
        self.rank.0
    }

    /// The ranks that can be addressed.
    #[inline]
    pub fn partners(&self) -> &Group {
        &self.group
    }

    /// The context that its messages carry.
    pub fn context(&self) -> Context {
        self.context
    }

    /// On a channel for collectives, the loss of a member by which all its receives fail, if we have heard of one.
    #[inline(always)]
    pub fn loss(&self) -> Option<Error> {
        #[cold]
        fn look_up(channel: &Channel) -> Option<Error> {
            let failure = channel.worker.with(|pml| pml.breakage(channel.context))?;
            Some(channel.worker.explain(failure, None))
        }
        self.worker.has_losses.load(Relaxed).then(|| look_up(self))?
    }

    /// Sends, and returns when the buffer is free again.
    ///
    /// # Safety
    /// The buffer is readable.
    #[inline(always)]
    pub unsafe fn send(&self, to: i32, tag: i32, buffer: Buffer, call: &Call) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_send(to, tag, &buffer, false) {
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
        match unsafe { self.start(to, tag, buffer, Mode::Prompt) }? {
            Request::DONE => Ok(()),
            request => self.worker.finish(request, call).map(drop),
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
            if self.try_send(to, tag, &buffer, true) {
                Ok(Request::DONE)
            } else {
                self.isend_in_full(to, tag, buffer)
            }
        }
    }

    #[inline(never)]
    unsafe fn isend_in_full(&self, to: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        self.worker.make_room()?;
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_isend((to, tag, buffer), false) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.start(to, tag, buffer, Mode::Batched) }
    }

    /// Starts a send that ends only after its match.
    ///
    /// # Safety
    /// As for [`Channel::isend`].
    pub unsafe fn issend(&self, to: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        self.worker.make_room()?;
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
        let Some(peer) = self.group.peer(to).filter(|_| tag >= 0 && self.is_plain).or_else(declined) else {
            return false;
        };
        let (envelope, mode) = (self.envelope(tag), if batched { Mode::Batched } else { Mode::Prompt });
        let sent = self.engine.try_with(
            #[inline(always)]
            // SAFETY: the caller's promise.
            |pml| unsafe { pml.try_send(peer, envelope, buffer, mode) }.then_some(()),
        );
        sent.is_some()
    }

    #[inline(always)]
    pub(crate) fn envelope(&self, tag: i32) -> Envelope {
        Envelope { context: self.outgoing, source: self.rank, tag: Tag(tag) }
    }

    unsafe fn start(&self, to: i32, tag: i32, buffer: Buffer, mode: Mode) -> Result<Request, Error> {
        let Some(peer) = self.group.peer(to).filter(|_| tag >= 0) else {
            return self.refuse(to, tag, tag >= 0).map(|()| Request::DONE);
        };
        let mode = if self.strict { Mode::Synchronous } else { mode };
        // SAFETY: the caller vouches for the buffer.
        let id = self.worker.with(|pml| unsafe { pml.send(peer, self.envelope(tag), buffer, mode) });
        Ok(id.map_or(Request::DONE, Request::from_id))
    }

    /// Receives. A deadline holds until the match.
    ///
    /// # Safety
    /// The buffer is writable, and nothing else touches it.
    #[inline(always)]
    pub unsafe fn recv(&self, from: i32, tag: i32, buffer: Buffer, call: &Call) -> Result<Completion, Error> {
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_recv((from, tag, buffer), call) };
        }
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Completion::NULL) };
        // SAFETY: the caller's promise, which lasts until the request is finished here.
        unsafe { self.recv_soon(pattern, buffer) }.or_else(|request| self.worker.finish_late(request.0, call))
    }

    /// The start of [`Channel::recv`], unless it declines as [`Channel::try_send`] does. A receive that has not ended
    /// well within a spin is given back, for [`Worker::finish`].
    ///
    /// # Safety
    /// As for [`Channel::irecv`].
    #[inline(always)]
    pub unsafe fn try_recv(
        &self,
        from: i32,
        tag: i32,
        buffer: Buffer,
    ) -> Option<Result<Completion, Request>> {
        let pattern = self.valid_pattern(from, tag).filter(|_| self.is_plain).or_else(declined)?;
        // SAFETY: the caller's promise.
        Some(unsafe { self.recv_soon(pattern, buffer) })
    }

    #[inline(always)]
    unsafe fn recv_soon(&self, (peer, pattern): Pattern, buffer: Buffer) -> Result<Completion, Request> {
        self.engine.with(
            #[inline(always)]
            |state| {
                state.pml.flush();
                // SAFETY: the caller vouches for the buffer.
                let id = unsafe { state.pml.receive(peer, pattern, buffer) };
                state.count_receive(id);
                state.take_soon(id, Some(id)).map(Completion::from).ok_or(Request::from_id(id))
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
        unsafe {
            self.try_irecv(from, tag, &buffer).map_or_else(|| self.irecv_in_full(from, tag, buffer), Ok)
        }
    }

    #[inline(never)]
    unsafe fn irecv_in_full(&self, from: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        self.worker.make_room()?;
        if self.traces() {
            // SAFETY: the caller's promise.
            return unsafe { self.traced_irecv(from, tag, buffer) };
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Request::DONE) };
        Ok(Request::from_id(self.engine.with(|state| {
            // SAFETY: the caller vouches for the buffer.
            let id = unsafe { state.pml.receive(peer, pattern, buffer) };
            state.count_receive(id);
            id
        })))
    }

    /// [`Channel::irecv`], unless it declines as [`Channel::try_send`] does.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn try_irecv(&self, from: i32, tag: i32, buffer: &Buffer) -> Option<Request> {
        let (peer, pattern) = self.valid_pattern(from, tag).filter(|_| self.is_plain).or_else(declined)?;
        let id = self.engine.try_with(
            #[inline(always)]
            // SAFETY: the caller's promise.
            |pml| unsafe { pml.try_receive(peer, pattern, buffer) },
        );
        id.map(Request::from_id)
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
            let left = self.try_send(to, send_tag, &sent, false);
            let send = if left { Request::DONE } else { self.start(to, send_tag, sent, Mode::Prompt)? };
            (send, self.recv(from, tag, into, call))
        };
        if send == Request::DONE {
            return received;
        }
        if received
            .as_ref()
            .is_err_and(|error| !matches!(error.kind(), ErrorKind::Truncated | ErrorKind::Mistyped))
        {
            self.worker.cancel(send);
        }
        let sent = self.worker.finish(send, call);
        received.and_then(|completion| sent.map(|_| completion))
    }

    /// Starts a request that ends when a message could be received, and says what it is.
    pub fn start_probe(&self, from: i32, tag: i32) -> Result<Request, Error> {
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Request::DONE) };
        Ok(Request::from_id(self.worker.with(|pml| pml.probe(peer, pattern))))
    }

    /// Starts a request that matches a message as a receive would, and sets it aside.
    pub fn start_mprobe(&self, from: i32, tag: i32) -> Result<Request, Error> {
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Request::DONE) };
        let request = Request::from_id(self.worker.with(|pml| pml.claim(peer, pattern)));
        if self.traces() {
            self.note_claim(request);
        }
        Ok(request)
    }

    /// Waits until a message could be received.
    pub fn probe(&self, from: i32, tag: i32, call: &Call) -> Result<Completion, Error> {
        self.worker.finish(self.start_probe(from, tag)?, call)
    }

    /// Waits for a message, and sets it aside for [`Worker::irecv_message`].
    pub fn mprobe(&self, from: i32, tag: i32, call: &Call) -> Result<Completion, Error> {
        self.worker.finish(self.start_mprobe(from, tag)?, call)
    }

    /// The message that a receive would match now, if any.
    pub fn iprobe(&self, from: i32, tag: i32) -> Result<Option<Completion>, Error> {
        if self.traces() {
            return self.traced_iprobe(from, tag, false);
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Some(Completion::NULL)) };
        let found = self.engine.test(|pml| pml.peek(peer, pattern).transpose());
        found
            .map(|found| found.map(Completion::from).map_err(|failure| self.worker.explain(failure, None)))
            .transpose()
    }

    /// Sets aside the message that a receive would match now, if any.
    pub fn improbe(&self, from: i32, tag: i32) -> Result<Option<Completion>, Error> {
        if self.traces() {
            return self.traced_iprobe(from, tag, true);
        }
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Some(Completion::NULL)) };
        let found = self
            .engine
            .test(|pml| Some(pml.peek(peer, pattern).transpose()?.map(|_| pml.claim(peer, pattern))));
        match found {
            None => Ok(None),
            Some(Ok(id)) => self.worker.test(Request::from_id(id)),
            Some(Err(failure)) => Err(self.worker.explain(failure, None)),
        }
    }

    /// `None` is for the null rank.
    #[inline(always)]
    fn pattern(&self, from: i32, tag: i32) -> Result<Option<Pattern>, Error> {
        match self.valid_pattern(from, tag) {
            None => self.refuse(from, tag, tag >= 0 || tag == ANY_TAG).map(|()| None),
            valid => Ok(valid),
        }
    }

    #[inline(always)]
    fn valid_pattern(&self, from: i32, tag: i32) -> Option<Pattern> {
        if tag < 0 && tag != ANY_TAG {
            return declined();
        }
        let peer = match self.group.peer(from) {
            None if from == ANY_SOURCE => self.group.peer(0).filter(|_| self.group.size() == 1),
            peer => Some(peer?),
        };
        Some((peer, Envelope { context: self.context, source: Rank(from), tag: Tag(tag) }))
    }

    /// Says what is wrong with a rank or a tag, unless it is only that the rank is the null one.
    #[cold]
    pub(crate) fn refuse(&self, rank: i32, tag: i32, good_tag: bool) -> Result<(), Error> {
        if !good_tag {
            Err(Error::new(ErrorKind::InvalidTag, format!("tag {tag} is not from 0 to {}", i32::MAX)))
        } else if rank != NULL_RANK {
            let size = self.group.size();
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
        if !self.worker.is_forked() {
            self.worker.notes().channels.remove(&self.context);
            self.worker.with(|pml| pml.retire(self.context));
        }
    }
}
