//! The rounds of a partitioned receive.
//!
//! The two ends may cut the buffer differently. So it is counted in *shares*: as many as the product of their numbers
//! of partitions.

use std::ops::Range;

use rankwire_pml::{Breach, Buffer, Failure, Port, RequestId};

use super::wire::{Header, Key};

/// Some of the sender's partitions, and how many it has.
#[derive(Clone)]
pub struct Run(Range<u64>, u64);

pub struct Receiving {
    pub key: Key,
    pub buffer: Buffer,
    /// The shares that each partition has got.
    shares: Vec<u64>,
    /// The sender's partitions: how many there are, once that is known, and how many have begun to come.
    senders: Option<u64>,
    announced: u64,
    loans: usize,
    pub promise: Option<RequestId>,
    pub failure: Option<Failure>,
}

impl Receiving {
    pub fn new(key: Key, buffer: Buffer, partitions: usize) -> Self {
        let shares = vec![0; partitions];
        Self { key, buffer, shares, senders: None, announced: 0, loans: 0, promise: None, failure: None }
    }

    pub fn start(&mut self, id: u64, port: &mut Port<'_>) -> RequestId {
        self.shares.fill(0);
        (self.announced, self.failure) = (0, port.standing(self.key.0));
        Header::Clear { receive: id }.send(self.key.0, port);
        *self.promise.insert(port.promise())
    }

    /// Checks the header of `len` bytes of data, and gives their place. They are on loan until they have `landed`.
    pub fn accept(&mut self, [first, count, senders]: [u64; 3], len: usize) -> Result<(Buffer, Run), Breach> {
        let each = (self.buffer.len as u64)
            .checked_div(senders)
            .filter(|each| each * senders == self.buffer.len as u64);
        let fits = self.promise.is_some()
            && *self.senders.get_or_insert(senders) == senders
            && count != 0
            && first.max(self.announced) + count <= senders;
        let each = each
            .filter(|each| fits && each * count == len as u64)
            .ok_or("a partition does not fit its receive")?;
        (self.announced, self.loans) = (self.announced + count, self.loans + 1);
        Ok((self.buffer.part((first * each) as usize, len), Run(first..first + count, senders)))
    }

    pub fn landed(&mut self, Run(theirs, senders): Run, outcome: Result<(), Failure>) {
        self.loans -= 1;
        if let Err(failure) = outcome {
            return self.failure = Some(failure);
        }
        let ours = self.shares.len() as u64;
        let (start, end) = (theirs.start * ours, theirs.end * ours);
        for partition in start / senders..end.div_ceil(senders) {
            self.shares[partition as usize] +=
                end.min((partition + 1) * senders) - start.max(partition * senders);
        }
    }

    /// Whether bytes of it have not begun to come.
    pub fn has_more(&self) -> bool {
        self.senders != Some(self.announced)
    }

    /// Ends the round if it is over.
    pub fn advance(&mut self, port: &mut Port<'_>) {
        let is_over = self.loans == 0 && (!self.has_more() || self.failure.is_some());
        if let Some(promise) = self.promise.take_if(|_| is_over) {
            port.fulfil(promise, self.failure.clone());
        }
    }

    pub fn has_arrived(&self, partition: usize) -> Result<bool, Failure> {
        match &self.failure {
            _ if self.senders == Some(self.shares[partition]) => Ok(true),
            Some(failure) => Err(failure.clone()),
            None => Ok(self.promise.is_none()),
        }
    }
}
