//! Barrier, all-reduce and all-to-all through one rank, for hosts where several ranks share each core.
//!
//! There a step costs a switch between processes, which is worth about ten messages. Through a hub, every other rank
//! needs its core once. The hub groups the operands as recursive doubling does, so the result has the same bits.

use std::ops::Range;

use rankwire_p2p::Error;

use crate::memory::Scratch;
use crate::plan::{Merge, Seat};
use crate::reduction::AnyReduction;
use crate::run::Run;

impl Run<'_> {
    /// An all-reduce in place. The last rank is the hub, as its operand is where a reduction puts its result.
    pub(crate) fn through_hub(
        &mut self,
        seat: Seat,
        data: &mut [u8],
        reduction: &AnyReduction<'_>,
    ) -> Result<(), Error> {
        let hub = seat.team.size - 1;
        if seat.rank != hub {
            self.send(seat.place(hub), (&*data).into())?;
            return self.receive(seat.place(hub), data.into());
        }
        self.collect(seat, 0..seat.team.size, data, reduction)?;
        (0..hub).try_for_each(|rank| self.send(seat.place(rank), (&*data).into()))
    }

    /// An all-to-all in place, of blocks of `len` bytes.
    pub(crate) fn transpose_at_hub(
        &mut self,
        seat: Seat,
        blocks: &mut [u8],
        len: usize,
    ) -> Result<(), Error> {
        let (size, row, mut scratch) = (seat.team.size, blocks.len(), Scratch::new());
        let hub = size - 1;
        if seat.rank != hub {
            self.send(seat.place(hub), (&*blocks).into())?;
            return self.receive(seat.place(hub), blocks.into());
        }
        let rows = scratch.bytes(size * row)?;
        rows[hub * row..].copy_from_slice(blocks);
        for from in 0..hub {
            self.receive(seat.place(from), (&mut rows[from * row..][..row]).into())?;
        }
        for to in 0..size {
            for from in 0..size {
                blocks[from * len..][..len].copy_from_slice(&rows[from * row + to * len..][..len]);
            }
            if to != hub {
                self.send(seat.place(to), (&*blocks).into())?;
            }
        }
        Ok(())
    }

    /// Reduces the operands of `ranks` into `result`, which holds ours if we are among them.
    fn collect(
        &mut self,
        seat: Seat,
        ranks: Range<usize>,
        result: &mut [u8],
        reduction: &AnyReduction<'_>,
    ) -> Result<(), Error> {
        if ranks.len() == 1 {
            return if ranks.start == seat.rank {
                Ok(())
            } else {
                self.receive(seat.place(ranks.start), result.into())
            };
        }
        let (middle, mut scratch) = (seat.middle(ranks.clone()), Scratch::new());
        let left = scratch.bytes(result.len())?;
        self.collect(seat, ranks.start..middle, left, reduction)?;
        self.collect(seat, middle..ranks.end, result, reduction)?;
        if !self.fault.is_set() {
            Merge::Left.apply(result, left, reduction);
        }
        Ok(())
    }
}
