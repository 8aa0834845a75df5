//! A rank's dealings with the other ranks that aggregate.

use std::collections::VecDeque;
use std::ops::Range;

use rankwire_runtime::{Buffer, Call, Channel, Request};

use super::plan::Plan;
use super::wire;
use crate::error::{Error, Result};
use crate::mode::Direction;
use crate::piece::Piece;
use crate::transfer::Transfer;

/// A message that is on its way.
struct Flight {
    round: u64,
    request: Request,
    /// What it is sent from, if it describes a piece.
    _message: Vec<u8>,
    /// What it fills, if it is a receive.
    positions: Option<Range<u64>>,
}

pub struct Client<'a> {
    channel: &'a Channel,
    plan: &'a Plan<'a>,
    transfer: &'a Transfer<'a>,
    call: &'a Call,
    next_round: Option<u64>,
    flights: VecDeque<Flight>,
    /// The first position that the file turned out not to have.
    reached: u64,
    failure: Option<Error>,
}

impl<'a> Client<'a> {
    pub fn new(channel: &'a Channel, plan: &'a Plan, transfer: &'a Transfer, call: &'a Call) -> Self {
        let (next_round, reached) = (plan.first_rounds[channel.rank() as usize], transfer.positions.end);
        Self { channel, plan, transfer, call, next_round, flights: VecDeque::new(), reached, failure: None }
    }

    /// The first round with data whose messages have not been started.
    pub fn next_round(&self) -> Option<u64> {
        self.next_round
    }

    /// Starts the messages of all rounds up to `last`.
    pub fn start_through(&mut self, last: u64) {
        while let Some(round) = self.next_round.filter(|round| *round <= last) {
            self.next_round = self.plan.round_after(round, self.transfer);
            for (index, &aggregator) in self.plan.aggregators.iter().enumerate() {
                if aggregator != self.channel.rank()
                    && let Err(error) = self.start(round, aggregator, self.plan.offsets(round, index))
                {
                    self.failure.get_or_insert(error);
                }
            }
        }
        self.channel.worker().flush();
    }

    fn start(&mut self, round: u64, aggregator: i32, window: Range<u64>) -> Result {
        let positions = self.transfer.positions_in(window.clone());
        // No round comes after another and is the first, so zero can stand for none.
        let mut message = self.next_round.unwrap_or(0).to_le_bytes().to_vec();
        Piece::of(self.transfer.view, positions.clone(), window.start).encode(&mut message);
        // SAFETY: the flight owns the message, and is dropped only after its request has ended.
        let request = unsafe { self.channel.isend(aggregator, wire::PIECE, Buffer::of(&message)) }?;
        self.flights.push_back(Flight { round, request, _message: message, positions: None });
        if positions.is_empty() {
            return Ok(());
        }
        let data = self.transfer.part(positions.clone());
        // SAFETY: the transfer lends its memory for its direction, and outlives all flights. Windows are apart.
        let (request, positions) = unsafe {
            match self.transfer.direction {
                Direction::Write => (self.channel.isend(aggregator, wire::DATA, data)?, None),
                Direction::Read => (self.channel.irecv(aggregator, wire::DATA, data)?, Some(positions)),
            }
        };
        self.flights.push_back(Flight { round, request, _message: Vec::new(), positions });
        Ok(())
    }

    /// Waits for the messages of the rounds before this one.
    pub fn finish_before(&mut self, round: u64) {
        while let Some(flight) = self.flights.front().filter(|flight| flight.round < round) {
            match (wire::finish(self.channel, flight.request, self.call), &flight.positions) {
                (Err(error), _) => _ = self.failure.get_or_insert(error.into()),
                (Ok(received), Some(Range { start, end })) if (received.len as u64) < end - start => {
                    self.reached = self.reached.min(start + received.len as u64);
                }
                _ => {}
            }
            self.flights.pop_front();
        }
    }

    /// Waits for all messages, and gives the position up to which other aggregators have moved our data.
    pub fn finish(mut self) -> Result<u64> {
        self.finish_before(u64::MAX);
        self.failure.take().map_or(Ok(self.reached), Err)
    }
}

impl Drop for Client<'_> {
    /// Only a panic leaves flights. Their memory must not be freed under them.
    fn drop(&mut self) {
        self.flights.iter().for_each(|flight| self.channel.worker().cancel(flight.request));
        self.finish_before(u64::MAX);
    }
}
