//! The traced twins of the calls that start and end messages.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use rankwire_diagnose::trace::{Message, Side};
use rankwire_pml::Buffer;
use rankwire_progress::Call;

use super::log::Started;
use super::span::Span;
use crate::channel::Channel;
use crate::error::{Error, ErrorKind};
use crate::request::{Completion, Request};
use crate::worker::Worker;

impl Started {
    fn ended(self, worker: &Worker, outcome: Result<&Completion, &Error>) -> Option<Message> {
        // A truncated message was received all the same.
        let completion = outcome.map_or_else(|error| error.completion(), |completion| Some(*completion))?;
        match self {
            Self::Send(message) => {
                completion.cancelled.then_some(Message { side: Side::Cancelled, ..message })
            }
            Self::Receive { group, context, order } => {
                let peer =
                    worker.job_rank(group.peer(completion.source).filter(|_| !completion.cancelled)?)?;
                let (tag, bytes) = (completion.tag, completion.len as u64);
                Some(Message { side: Side::Received, peer, context, tag, bytes, order })
            }
        }
    }
}

impl Worker {
    fn open_nameless(&self, rust: &'static str, c: &'static str) -> Span<'_> {
        self.open_span(&Call::named(if self.tracer.c_names.load(Relaxed) { c } else { rust }))
    }

    fn remember(&self, request: &Result<Request, Error>, started: Option<Started>) {
        let mut log = self.tracer.log();
        if let (&Ok(request), Some(started)) = (request, started)
            && request != Request::DONE
            && log.room != 0
        {
            log.started.insert(request, started);
        }
    }

    fn recall_message(&self, request: Request, outcome: Result<&Completion, &Error>) -> Option<Message> {
        if outcome.is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            return None;
        }
        let started = self.tracer.log().started.remove(&request)?;
        started.ended(self, outcome)
    }

    #[cold]
    pub(crate) fn traced_wait(
        &self,
        request: Request,
        among: bool,
        call: &Call,
    ) -> Result<Completion, Error> {
        let mut span = self.open_span(call);
        let outcome = if among { self.wait_among(request, call) } else { self.wait(request, call) };
        span.event.goes_on = among;
        span.event.message = self.recall_message(request, outcome.as_ref());
        outcome
    }

    #[cold]
    pub(crate) fn traced_wait_any(&self, requests: &[Request], call: &Call) -> Result<usize, Error> {
        let mut span = self.open_span(call);
        span.event.goes_on = true;
        self.wait_any(requests, call)
    }

    #[cold]
    pub(crate) fn traced_test(&self, request: Request) -> Result<Option<Completion>, Error> {
        let mut span = self.open_nameless("test", "MPI_Test");
        let outcome = self.test(request).transpose();
        span.event.goes_on = outcome.is_none();
        span.event.message = outcome.as_ref().and_then(|it| self.recall_message(request, it.as_ref()));
        outcome.transpose()
    }

    #[cold]
    pub(crate) fn traced_advance(&self) {
        let mut span = self.open_nameless("test", "MPI_Test");
        span.event.goes_on = true;
        self.advance();
    }

    #[cold]
    pub(crate) fn traced_poll(
        &self,
        request: Request,
        context: &mut Context<'_>,
    ) -> Poll<Result<Completion, Error>> {
        let mut span = self.open_span(&Call::named("await"));
        let outcome = self.poll(request, context);
        match &outcome {
            Poll::Ready(outcome) => span.event.message = self.recall_message(request, outcome.as_ref()),
            Poll::Pending => span.event.goes_on = true,
        }
        outcome
    }
}

impl Channel {
    fn sending(&self, to: i32, tag: i32, buffer: &Buffer) -> Option<Message> {
        let peer = self.worker().job_rank(self.partners().peer(to).filter(|_| tag >= 0)?)?;
        let (bytes, order) = (buffer.len as u64, self.worker().tracer.order.fetch_add(1, Relaxed));
        Some(Message { side: Side::Sent, peer, context: self.context().0, tag, bytes, order })
    }

    fn receiving(&self) -> Started {
        let order = self.worker().tracer.order.fetch_add(1, Relaxed);
        Started::Receive { group: self.partners().clone(), context: self.context().0, order }
    }

    /// # Safety
    /// As for [`Channel::send`].
    #[cold]
    pub(crate) unsafe fn traced_send(
        &self,
        to: i32,
        tag: i32,
        buffer: Buffer,
        call: &Call,
    ) -> Result<(), Error> {
        let mut span = self.worker().open_span(call);
        let message = self.sending(to, tag, &buffer);
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.send(to, tag, buffer, call) };
        span.event.message = message.filter(|_| outcome.is_ok());
        outcome
    }

    /// # Safety
    /// As for [`Channel::isend`].
    #[cold]
    pub(crate) unsafe fn traced_isend(
        &self,
        (to, tag, buffer): (i32, i32, Buffer),
        synchronous: bool,
    ) -> Result<Request, Error> {
        let (rust, c) = if synchronous { ("issend", "MPI_Issend") } else { ("isend", "MPI_Isend") };
        let mut span = self.worker().open_nameless(rust, c);
        span.event.message = self.sending(to, tag, &buffer);
        // SAFETY: the caller's promise.
        let request =
            unsafe { if synchronous { self.issend(to, tag, buffer) } else { self.isend(to, tag, buffer) } };
        self.worker().remember(&request, span.event.message.map(Started::Send));
        request
    }

    /// # Safety
    /// As for [`Channel::recv`].
    #[cold]
    pub(crate) unsafe fn traced_recv(
        &self,
        (from, tag, buffer): (i32, i32, Buffer),
        call: &Call,
    ) -> Result<Completion, Error> {
        let (mut span, started) = (self.worker().open_span(call), self.receiving());
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.recv(from, tag, buffer, call) };
        span.event.message = started.ended(self.worker(), outcome.as_ref());
        outcome
    }

    /// # Safety
    /// As for [`Channel::irecv`].
    #[cold]
    pub(crate) unsafe fn traced_irecv(&self, from: i32, tag: i32, buffer: Buffer) -> Result<Request, Error> {
        let (_span, started) = (self.worker().open_nameless("irecv", "MPI_Irecv"), self.receiving());
        // SAFETY: the caller's promise.
        let request = unsafe { self.irecv(from, tag, buffer) };
        self.worker().remember(&request, Some(started));
        request
    }

    /// An event has one message, so this makes two, of which the first goes on.
    ///
    /// # Safety
    /// As for [`Channel::sendrecv`].
    #[cold]
    pub(crate) unsafe fn traced_sendrecv(
        &self,
        send: (i32, i32, Buffer),
        receive: (i32, i32, Buffer),
        call: &Call,
    ) -> Result<Completion, Error> {
        let mut first = self.worker().open_span(call);
        (first.event.goes_on, first.event.message) = (true, self.sending(send.0, send.1, &send.2));
        drop(first);
        let (mut span, started) = (self.worker().open_span(call), self.receiving());
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.sendrecv(send, receive, call) };
        span.event.message = started.ended(self.worker(), outcome.as_ref());
        outcome
    }

    /// A matched probe is where its message is received, as far as the order of matches goes.
    #[cold]
    pub(crate) fn note_claim(&self, request: Request) {
        self.worker().remember(&Ok(request), Some(self.receiving()));
    }

    #[cold]
    pub(crate) fn traced_iprobe(
        &self,
        from: i32,
        tag: i32,
        claims: bool,
    ) -> Result<Option<Completion>, Error> {
        let (rust, c) = if claims { ("try_recv", "MPI_Improbe") } else { ("try_probe", "MPI_Iprobe") };
        let (mut span, started) = (self.worker().open_nameless(rust, c), self.receiving());
        let outcome = if claims { self.improbe(from, tag) } else { self.iprobe(from, tag) }.transpose();
        span.event.goes_on = outcome.is_none();
        span.event.message =
            outcome.as_ref().filter(|_| claims).and_then(|it| started.ended(self.worker(), it.as_ref()));
        outcome.transpose()
    }
}
