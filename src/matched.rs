//! Receives that match a message first, and then allocate for it.

use std::future::poll_fn;

use bytemuck::Pod;
use rankwire_runtime::{self as runtime, Buffer, Call, Completion, Worker};

use crate::buffer::{element_size, typed};
use crate::envelope::envelope;
use crate::status::partial_element;
use crate::{Communicator, Error, ErrorKind, Request, Result, Source, Status, TagPattern};

impl Communicator {
    /// Receives a message of any length up to the [limit](Communicator::with_limit).
    ///
    /// A message that is past the limit, or that ends inside an element, is dropped with an error.
    #[track_caller]
    pub fn recv_vec<T: Pod>(&self, from: impl Source, tag: impl TagPattern) -> Result<(Vec<T>, Status)> {
        self.recv_matched(envelope(from, tag)?, &self.call("recv_vec"))
    }

    pub(crate) fn recv_matched<T: Pod>(
        &self,
        (from, tag): (i32, i32),
        call: &Call,
    ) -> Result<(Vec<T>, Status)> {
        let (worker, matched) = (self.raw.worker(), self.raw.mprobe(from, tag, call)?);
        let (values, request) = self.start_matched(matched)?;
        let completion = worker.wait(request, &call.until(None))?;
        Ok((values, Status::new(completion)))
    }

    /// As [`Communicator::recv_vec`], as a future that starts when it is first polled. Dropping it
    /// loses no message.
    pub async fn recv_vec_async<T: Pod + Send>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<(Vec<T>, Status)> {
        let ((from, tag), worker) = (envelope(from, tag)?, self.raw.worker());
        let mut claim = Claim { worker, request: self.raw.start_mprobe(from, tag)? };
        let matched = poll_fn(|context| worker.poll(claim.request, context)).await;
        claim.request = runtime::Request::DONE;
        let (values, request) = self.start_matched(matched?)?;
        Request::receiving(self, request, values).await
    }

    /// Starts to receive what a matched probe has set aside, or else drops it. The caller must keep
    /// the vector untouched until the request is done.
    fn start_matched<T: Pod>(&self, matched: Completion) -> Result<(Vec<T>, runtime::Request)> {
        let Some(message) = matched.message else { return Ok((Vec::new(), runtime::Request::DONE)) };
        let worker = self.raw.worker();
        match self.allocate(matched.len) {
            Ok(mut values) => {
                let buffer = typed::<T>(Buffer::of_mut(bytemuck::cast_slice_mut(&mut values)));
                // SAFETY: the elements stay in place as the vector moves, and both callers keep it.
                Ok((values, unsafe { worker.irecv_message(message, buffer) }?))
            }
            Err((kind, problem)) => {
                // SAFETY: the buffer is empty.
                let dropping = unsafe { worker.irecv_message(message, typed::<T>(Buffer::EMPTY)) }?;
                let mistyped =
                    worker.peek(dropping).err().filter(|it| it.kind() == runtime::ErrorKind::Mistyped);
                worker.detach(dropping, None);
                Err(mistyped
                    .map_or_else(|| Error::refusing(kind, Status::new(matched), &problem), Error::from))
            }
        }
    }

    /// Room for as many bytes as a peer has announced. The error ends a sentence about them.
    pub(crate) fn allocate<T: Pod>(&self, bytes: usize) -> Result<Vec<T>, (ErrorKind, String)> {
        let (size, limit) = (element_size::<T>(), self.limit);
        if !bytes.is_multiple_of(size) {
            return Err((ErrorKind::InvalidData, partial_element(size)));
        }
        if bytes > limit {
            return Err((
                ErrorKind::Truncated,
                format!("is past the limit of {limit}; raise that with `with_limit`"),
            ));
        }
        bytemuck::try_zeroed_vec(bytes / size)
            .map_err(|()| (ErrorKind::System, "does not fit in memory".into()))
    }
}

/// A matched probe that puts its message back if it is dropped before it is done.
struct Claim<'a> {
    worker: &'a Worker,
    request: runtime::Request,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if self.request != runtime::Request::DONE {
            self.worker.forsake(self.request, None);
        }
    }
}
