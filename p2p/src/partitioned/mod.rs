//! Partitioned sends and receives, as active messages.
//!
//! A receive is *offered* to its sender when it is made, and the sender pairs offers with its own sends in the order
//! of both. Each start of the receive *clears* one round. From then on a partition leaves as soon as it is ready, and
//! lands in its place.

mod exchange;
mod receive;
mod send;
mod wire;

use std::ops::Range;
use std::sync::Arc;

use rankwire_pml::{Buffer, Pml, Port};

use self::exchange::Exchange;
use crate::channel::Channel;
use crate::error::{Error, ErrorKind};
use crate::request::{Completion, NULL_RANK, Request};
use crate::worker::Worker;

/// The number of the handler.
const NUMBER: u8 = 0;

/// Makes a PML ready for offers, which may come before this rank makes any call.
pub(crate) fn listen(pml: &mut Pml) {
    pml.with_handler(NUMBER, |_: &mut Exchange, _| ());
}

/// A partitioned send or receive, which can be started again and again.
pub struct Partitioned {
    worker: Arc<Worker>,
    /// `None` with the null rank.
    id: Option<u64>,
    is_send: bool,
    partitions: usize,
    completion: Completion,
}

impl Channel {
    /// Prepares to send `buffer` to `rank` in equal `partitions`, or to receive it from there.
    ///
    /// # Safety
    /// The buffer is valid from each start until that request is done. A partition of a send stays unchanged once it
    /// is ready, and nothing touches one of a receive until it has arrived.
    pub unsafe fn partitioned(
        &self,
        (rank, tag, is_send): (i32, i32, bool),
        buffer: Buffer,
        partitions: u32,
    ) -> Result<Partitioned, Error> {
        let (peer, partitions) = (self.partners().peer(rank), partitions as usize);
        if tag < 0 || peer.is_none() {
            self.refuse(rank, tag, tag >= 0)?;
        }
        if partitions == 0 || !buffer.len.is_multiple_of(partitions) {
            let message = format!("{} bytes do not make {partitions} equal partitions", buffer.len);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let completion = match rank {
            NULL_RANK => Completion::NULL,
            source => Completion { source, tag, len: buffer.len, ..Completion::NULL },
        };
        let context = if is_send { self.envelope(tag).context } else { self.context() };
        let mut made =
            Partitioned { worker: self.worker().clone(), id: None, is_send, partitions, completion };
        made.id = peer.map(|peer| {
            let key = (peer, context.0, tag);
            made.with(|exchange, port| exchange.add(key, (buffer, partitions), is_send, port))
        });
        Ok(made)
    }
}

impl Partitioned {
    fn with<R>(&self, work: impl FnOnce(&mut Exchange, &mut Port<'_>) -> R) -> R {
        self.worker.with(|pml| pml.with_handler(NUMBER, work))
    }

    /// What a round that ends well has moved.
    pub fn completion(&self) -> Completion {
        self.completion
    }

    /// Starts a round, once the last has ended.
    pub fn start(&self) -> Result<Request, Error> {
        let Some(id) = self.id else { return Ok(Request::DONE) };
        self.worker.make_room()?;
        self.with(|exchange, port| exchange.start(id, port)).map(Request::from_id).map_err(misuse)
    }

    fn check(&self, partitions: &Range<usize>, is_send: bool) -> Result<(), Error> {
        if self.is_send != is_send {
            return Err(misuse(if is_send { "the request is a receive" } else { "the request is a send" }));
        } else if partitions.end > self.partitions {
            let message = format!("partition {} is not one of {}", partitions.end - 1, self.partitions);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }

    /// Lets partitions of a send leave. Any threads may call this at once.
    pub fn ready(&self, partitions: Range<usize>) -> Result<(), Error> {
        self.check(&partitions, true)?;
        self.id.map_or(Ok(()), |id| {
            self.with(|exchange, port| exchange.ready(id, partitions, port)).map_err(misuse)
        })
    }

    /// Whether a partition of a receive is there, after a turn of the engine if it needs one. All are when no round
    /// is under way.
    pub fn has_arrived(&self, partition: usize) -> Result<bool, Error> {
        self.check(&(partition..partition + 1), false)?;
        let Some(id) = self.id else { return Ok(true) };
        let look =
            |pml: &mut Pml| pml.with_handler(NUMBER, |it: &mut Exchange, _| it.has_arrived(id, partition));
        let found =
            self.worker.engine.test(|pml| look(pml).map(|is_there| is_there.then_some(())).transpose());
        found.transpose().map(|found| found.is_some()).map_err(|failure| self.worker.explain(failure, None))
    }
}

fn misuse(what: &str) -> Error {
    Error::new(ErrorKind::InvalidState, what)
}

impl Drop for Partitioned {
    /// A round that is under way goes on to its end.
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.with(|exchange, port| exchange.free(id, port));
        }
    }
}
