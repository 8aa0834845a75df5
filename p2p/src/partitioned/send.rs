//! The rounds of a partitioned send.

use std::ops::Range;

use rankwire_pml::{Buffer, Failure, Port, RequestId};
use rankwire_ptl::Token;

use super::wire::{Header, Key, mismatch};
use crate::error::{Error, ErrorKind};

/// A peer's receive.
pub struct Offer {
    pub receive: u64,
    pub len: u64,
    /// The rounds that it has started, and we have not ended.
    pub clears: u64,
    pub is_withdrawn: bool,
}

pub struct Sending {
    pub key: Key,
    buffer: Buffer,
    is_ready: Vec<bool>,
    /// Those that are ready, and wait for the receiver.
    waiting: Vec<Range<usize>>,
    /// How many have not been handed over, and how many messages have not left.
    remaining: usize,
    loans: usize,
    pub promise: Option<RequestId>,
    pub failure: Option<Failure>,
}

impl Sending {
    pub fn new(key: Key, buffer: Buffer, partitions: usize) -> Self {
        let is_ready = vec![false; partitions];
        Self {
            key,
            buffer,
            is_ready,
            waiting: Vec::new(),
            remaining: 0,
            loans: 0,
            promise: None,
            failure: None,
        }
    }

    pub fn start(&mut self, port: &mut Port<'_>) -> RequestId {
        self.is_ready.fill(false);
        (self.remaining, self.failure) = (self.is_ready.len(), port.standing(self.key.0));
        *self.promise.insert(port.promise())
    }

    pub fn mark(&mut self, partitions: Range<usize>) -> Result<(), &'static str> {
        if self.promise.is_none() {
            // A round that has failed may end before its program has marked all.
            return if self.failure.is_some() { Ok(()) } else { Err("the request is not started") };
        } else if self.is_ready[partitions.clone()].contains(&true) {
            return Err("a partition is ready already");
        }
        self.is_ready[partitions.clone()].fill(true);
        match self.waiting.last_mut() {
            Some(last) if last.end == partitions.start => last.end = partitions.end,
            _ => self.waiting.extend(Some(partitions).filter(|partitions| !partitions.is_empty())),
        }
        Ok(())
    }

    pub fn returned(&mut self, outcome: Result<(), Failure>) {
        (self.loans, self.failure) = (self.loans - 1, self.failure.take().or(outcome.err()));
    }

    /// Sends what may leave, and ends the round if it is over.
    pub fn advance(&mut self, mut offer: Option<&mut Offer>, token: Token, port: &mut Port<'_>) {
        let Some(promise) = self.promise else { return };
        let (peer, len, partitions) = (self.key.0, self.buffer.len as u64, self.is_ready.len());
        match offer.as_deref() {
            _ if self.failure.is_some() => {}
            Some(Offer { clears: 0, is_withdrawn: true, .. }) => {
                let error = Error::new(ErrorKind::Closed, "the partitioned receive was freed");
                self.failure = Some(error.into_failure());
            }
            None | Some(Offer { clears: 0, .. }) => {}
            Some(&Offer { receive, len: expected, .. }) if expected != len => {
                Header::Mismatch { receive, len }.send(peer, port);
                self.failure = Some(mismatch(len, expected));
            }
            Some(&Offer { receive, .. }) => {
                for run in self.waiting.drain(..) {
                    let (each, first, count) =
                        (self.buffer.len / partitions, run.start as u32, run.len() as u32);
                    let data = self.buffer.part(run.start * each, run.len() * each);
                    self.remaining -= run.len();
                    // SAFETY: the partitions are ready, and the round does not end while it counts a loan.
                    Header::Data { receive, first, count, partitions: partitions as u32 }.address(
                        peer,
                        |message| unsafe {
                            if !port.try_send(message, &data) {
                                self.loans += 1;
                                port.lend(message, data, token);
                            }
                        },
                    );
                }
            }
        }
        if self.loans == 0 && (self.remaining == 0 || self.failure.is_some()) {
            offer.iter_mut().for_each(|offer| offer.clears = offer.clears.saturating_sub(1));
            self.waiting.clear();
            self.promise = None;
            port.fulfil(promise, self.failure.clone());
        }
    }

    /// Whether bytes of it are yet to be handed over.
    pub fn has_more(&self) -> bool {
        self.remaining != 0
    }
}
