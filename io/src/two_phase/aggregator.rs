//! A rank that reads or writes windows of the file for all.

use std::ops::Range;

use rankwire_runtime::{Buffer, Call, Channel, Request};

use super::coverage::Coverage;
use super::plan::Plan;
use super::verdict::Failures;
use super::wire;
use crate::descriptor::{Descriptor, Fault};
use crate::error::{Error, Result};
use crate::mode::Direction;
use crate::piece::Piece;
use crate::transfer::{Transfer, room};

/// An aggregator's memory, which a file keeps from one call to the next.
#[derive(Default)]
pub struct Workspace {
    window: Vec<u8>,
    /// Pieces without their gaps, as they travel.
    packed: Vec<u8>,
    /// The same for our own piece, if its memory is not contiguous.
    own: Vec<u8>,
    coverage: Coverage,
}

/// What an aggregator has found.
pub struct Report {
    pub failures: Failures,
    /// The first position of our own transfer that the file turned out not to have.
    pub reached: u64,
}

pub struct Aggregator<'a> {
    channel: &'a Channel,
    descriptor: &'a Descriptor,
    plan: &'a Plan<'a>,
    transfer: &'a Transfer<'a>,
    workspace: &'a mut Workspace,
    call: &'a Call,
    /// Our place among the aggregators.
    index: usize,
    /// The round in which each rank speaks next. It is empty if we are no aggregator.
    next_rounds: Vec<Option<u64>>,
    /// The sends from the workspace's `packed`, and the bytes that they take of it.
    sends: (Vec<Request>, usize),
    report: Report,
}

impl<'a> Aggregator<'a> {
    pub fn new(
        (channel, descriptor): (&'a Channel, &'a Descriptor),
        plan: &'a Plan,
        transfer: &'a Transfer,
        workspace: &'a mut Workspace,
        call: &'a Call,
    ) -> Self {
        let index = plan.aggregators.iter().position(|rank| *rank == channel.rank());
        if index.is_some() {
            room(&mut workspace.window, plan.window as usize);
            room(&mut workspace.packed, plan.window as usize);
        }
        let next_rounds = index.map(|_| plan.first_rounds.clone()).unwrap_or_default();
        let report = Report { failures: Failures::new(), reached: transfer.positions.end };
        let (index, sends) = (index.unwrap_or(0), (Vec::new(), 0));
        Self { channel, descriptor, plan, transfer, workspace, call, index, next_rounds, sends, report }
    }

    pub fn next_round(&self) -> Option<u64> {
        self.next_rounds.iter().flatten().copied().min()
    }

    /// Moves all pieces of our window in this round.
    pub fn serve(&mut self, round: u64) {
        let (window, mut pieces) = (self.plan.offsets(round, self.index), Vec::new());
        for rank in 0..self.next_rounds.len() as i32 {
            if self.next_rounds[rank as usize].take_if(|next| *next == round).is_some() {
                match self.hear(rank, round, window.clone()) {
                    Ok(piece) => pieces.extend((piece.len() > 0).then_some((rank, piece))),
                    Err(error) => self.fail(rank, &error),
                }
            }
        }
        let spans = pieces.iter().map(|(_, piece)| piece.span());
        let Some(span) = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else { return };
        match self.transfer.direction {
            Direction::Write => self.write(window, span, pieces),
            Direction::Read => self.read(window, span, pieces),
        }
    }

    /// Learns a rank's piece of the window, and its next round.
    fn hear(&mut self, rank: i32, round: u64, window: Range<u64>) -> Result<Piece> {
        if rank == self.channel.rank() {
            self.next_rounds[rank as usize] = self.plan.round_after(round, self.transfer);
            return Ok(Piece::of(
                self.transfer.view,
                self.transfer.positions_in(window.clone()),
                window.start,
            ));
        }
        // A piece has at most one stretch for each byte.
        let len =
            self.channel.probe(rank, wire::PIECE, self.call)?.len.min(16 * (self.plan.window as usize + 1));
        let mut message = vec![0; len];
        // SAFETY: the message is ours, and outlives the call.
        unsafe { self.channel.recv(rank, wire::PIECE, Buffer::of_mut(&mut message), self.call) }?;
        let (next, piece) = message.split_first_chunk().ok_or_else(Error::garbled)?;
        self.next_rounds[rank as usize] =
            Some(u64::from_le_bytes(*next)).filter(|next| *next > round && self.plan.has_round(*next));
        Piece::decode(piece, self.plan.window as usize).ok_or_else(Error::garbled)
    }

    /// Collects the pieces, which lie in `span` of the window, and writes their bytes and no others.
    fn write(&mut self, window: Range<u64>, span: Range<usize>, pieces: Vec<(i32, Piece)>) {
        self.workspace.coverage.clear();
        for (rank, piece) in &pieces {
            match self.collect(*rank, piece, window.clone()) {
                Ok(()) => self.workspace.coverage.add(piece),
                Err(error) => self.fail(*rank, &error),
            }
        }
        let (descriptor, Workspace { window: bytes, coverage, .. }) = (self.descriptor, &*self.workspace);
        let written = self.locked(window.start, span, || {
            coverage
                .runs()
                .try_for_each(|run| descriptor.write(&bytes[run.clone()], window.start + run.start as u64))
        });
        if let Err(fault) = written {
            self.blame(&fault, window.start, &pieces);
        }
    }

    fn collect(&mut self, rank: i32, piece: &Piece, offsets: Range<u64>) -> Result {
        let Workspace { window, packed, own, .. } = &mut *self.workspace;
        if rank == self.channel.rank() {
            piece.scatter(self.transfer.source(self.transfer.positions_in(offsets), own), window);
            return Ok(());
        }
        let packed = &mut packed[..piece.len()];
        // SAFETY: the bytes are ours, and outlive the call.
        if unsafe { self.channel.recv(rank, wire::DATA, Buffer::of_mut(packed), self.call) }?.len
            != piece.len()
        {
            return Err(Error::garbled());
        }
        piece.scatter(packed, window);
        Ok(())
    }

    /// Reads `span` of the window, and hands out as much of each piece as the file has.
    fn read(&mut self, window: Range<u64>, span: Range<usize>, mut pieces: Vec<(i32, Piece)>) {
        let (descriptor, mut bytes) = (self.descriptor, std::mem::take(&mut self.workspace.window));
        let read = self.locked(window.start, span.clone(), || {
            descriptor.read(&mut bytes[span.clone()], window.start + span.start as u64)
        });
        let found = read.map(|len| span.start + len).unwrap_or_else(|fault| {
            self.blame(&fault, window.start, &pieces);
            (fault.offset - window.start) as usize
        });
        // The others can fetch theirs while we copy our own.
        pieces.sort_by_key(|(rank, _)| *rank == self.channel.rank());
        for (rank, mut piece) in pieces {
            let wanted = piece.len();
            piece.cut_at(found);
            if rank == self.channel.rank() {
                let start = self.transfer.positions_in(window.clone()).start;
                self.transfer.deliver_piece(start, &piece, &bytes, &mut self.workspace.own);
                if piece.len() < wanted {
                    self.report.reached = self.report.reached.min(start + piece.len() as u64);
                }
            } else if let Err(error) = self.hand_out(rank, &piece, &bytes) {
                self.fail(rank, &error);
            }
        }
        self.workspace.window = bytes;
    }

    fn hand_out(&mut self, rank: i32, piece: &Piece, window: &[u8]) -> Result {
        if self.sends.1 + piece.len() > self.plan.window as usize {
            self.finish_sends();
        }
        // SAFETY: the range is within `packed`, which holds a window. It is reached by a pointer, as a reference to
        // the vector's slice would cover the bytes of earlier sends too.
        let packed = unsafe {
            std::slice::from_raw_parts_mut(self.workspace.packed.as_mut_ptr().add(self.sends.1), piece.len())
        };
        piece.gather(window, packed);
        self.sends.1 += piece.len();
        // SAFETY: these bytes are not touched or freed before `finish_sends`, which the drop calls too.
        self.sends.0.push(unsafe { self.channel.isend(rank, wire::DATA, Buffer::of(packed)) }?);
        self.channel.worker().flush();
        Ok(())
    }

    /// A rank that does not get its piece sees that for itself.
    fn finish_sends(&mut self) {
        for send in std::mem::take(&mut self.sends).0 {
            let _ = wire::finish(self.channel, send, self.call);
        }
    }

    /// Does `access` to `span` of the window that begins at `base`, under a lock if the file system needs one.
    fn locked<T>(
        &self,
        base: u64,
        span: Range<usize>,
        access: impl FnOnce() -> std::result::Result<T, Fault>,
    ) -> std::result::Result<T, Fault> {
        let (offset, end) = (base + span.start as u64, base + span.end as u64);
        let lock = self.descriptor.lock_if_cached(offset..end, self.transfer.direction);
        let _lock = lock.map_err(|error| Fault { offset, error })?;
        access()
    }

    /// Fails the ranks that have bytes at or after the fault.
    fn blame(&mut self, fault: &Fault, base: u64, pieces: &[(i32, Piece)]) {
        for (rank, _) in pieces.iter().filter(|(_, piece)| base + piece.span().end as u64 > fault.offset) {
            self.fail(*rank, &fault.error);
        }
    }

    fn fail(&mut self, rank: i32, error: &Error) {
        self.report.failures.entry(rank).or_insert_with(|| error.clone());
    }

    pub fn finish(mut self) -> Report {
        Report { failures: std::mem::take(&mut self.report.failures), reached: self.report.reached }
    }
}

impl Drop for Aggregator<'_> {
    fn drop(&mut self) {
        self.finish_sends();
    }
}
