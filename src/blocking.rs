//! Sends, receives and probes that return when they are done.

use crate::buffer::element_size;
use crate::envelope::envelope;
use crate::{Communicator, Destination, RecvBuffer, Result, SendBuffer, Source, Status, Tag, TagPattern};

impl Communicator {
    /// Sends `data`, and returns when its memory is free again.
    ///
    /// A short message usually leaves at once, and a long one waits for its receive. So two ranks
    /// that send to each other should use [`Communicator::send_recv`] or a request.
    #[inline]
    #[track_caller]
    pub fn send<B: SendBuffer + ?Sized>(&self, to: impl Destination, tag: Tag, data: &B) -> Result<()> {
        let (to, tag) = envelope(to, tag)?;
        // SAFETY: `data` is borrowed until the send has ended.
        Ok(unsafe { self.raw.send(to, tag, B::readable(data), &self.call("send")) }?)
    }

    /// Sends `data`, and returns only when a receive has matched it.
    #[track_caller]
    pub fn ssend<B: SendBuffer + ?Sized>(&self, to: impl Destination, tag: Tag, data: &B) -> Result<()> {
        let (to, tag) = envelope(to, tag)?;
        // SAFETY: `data` is borrowed until `finish` has ended the request.
        let request = unsafe { self.raw.issend(to, tag, B::readable(data)) }?;
        self.raw.worker().finish(request, &self.call("ssend"))?;
        Ok(())
    }

    /// Receives a message into the start of `buffer`, whose length does not change.
    ///
    /// A message that is longer than the buffer, or that ends inside an element, is an error.
    #[inline]
    #[track_caller]
    pub fn recv<B: RecvBuffer + ?Sized>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
        buffer: &mut B,
    ) -> Result<Status> {
        let (from, tag) = envelope(from, tag)?;
        // SAFETY: `buffer` is borrowed until the receive has ended.
        let completion = unsafe { self.raw.recv(from, tag, B::writable(buffer), &self.call("recv")) }?;
        Status::of_elements(completion, element_size::<B::Element>())
    }

    /// Sends and receives at once, so that neither waits for the other. When a deadline passes, one
    /// of the two may have happened.
    #[inline]
    #[track_caller]
    pub fn send_recv<S: SendBuffer + ?Sized, R: RecvBuffer + ?Sized>(
        &self,
        to: impl Destination,
        send_tag: Tag,
        data: &S,
        from: impl Source,
        recv_tag: impl TagPattern,
        buffer: &mut R,
    ) -> Result<Status> {
        let ((to, send_tag), (from, recv_tag)) = (envelope(to, send_tag)?, envelope(from, recv_tag)?);
        let (send, receive) = ((to, send_tag, S::readable(data)), (from, recv_tag, R::writable(buffer)));
        // SAFETY: both are borrowed until both have ended, and an exclusive borrow overlaps no other.
        let completion = unsafe { self.raw.sendrecv(send, receive, &self.call("send_recv")) }?;
        Status::of_elements(completion, element_size::<R::Element>())
    }

    /// Waits until a message could be received, and describes it.
    ///
    /// Another thread may take that message first. [`Communicator::recv_vec`] has no such race.
    #[track_caller]
    pub fn probe(&self, from: impl Source, tag: impl TagPattern) -> Result<Status> {
        let (from, tag) = envelope(from, tag)?;
        Ok(Status::new(self.raw.probe(from, tag, &self.call("probe"))?))
    }

    /// Describes the message that a receive would match now, if there is one.
    pub fn try_probe(&self, from: impl Source, tag: impl TagPattern) -> Result<Option<Status>> {
        let (from, tag) = envelope(from, tag)?;
        Ok(self.raw.iprobe(from, tag)?.map(Status::new))
    }
}
