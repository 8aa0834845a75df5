//! All-gather and all-to-all. Without `send`, a rank works in place: it sends from `recv`.

use rankwire_p2p::{Call, Error};

use crate::collectives::{Collectives, block_len, not_in_place, require_blocks};
use crate::memory::{Input, Output, Scratch, inputs, outputs};
use crate::plan::{Seat, distances};
use crate::run::Run;
use crate::tag::Kind;

/// Bruck's all-to-all sends fewer messages and more bytes. It pays from this many ranks...
const BRUCK_RANKS: usize = 8;
/// ...and up to this length of a block.
const BRUCK_BLOCK: usize = 256;
/// The most that a hub takes of all ranks' blocks together.
const HUB_BLOCKS: usize = 64 << 10;
/// Up to this mean length, blocks of an all-gather are packed so that they travel together.
const PACKED_BLOCK: usize = 32 << 10;

impl Collectives {
    /// Gives every rank each rank's `send`, as equal blocks of `recv`.
    pub fn allgather(&self, send: Option<&[u8]>, recv: &mut [u8], call: &Call) -> Result<(), Error> {
        let count = self.partners().size;
        let len = block_len(call.name, recv.len(), count)?;
        if self.is_inter() {
            return self.allgatherv(send.map(Input::from), &mut outputs(recv, count), call);
        }
        let (mut run, seat) = (self.run(Kind::Allgather, call), self.seat());
        if let Some(send) = send {
            run.copy(&send.into(), (&mut recv[seat.rank * len..][..len]).into());
        }
        seat.allgather(|rank| rank * len, &mut run.moving(recv))?;
        run.finish()
    }

    /// Gives every rank each rank's `send`, in that rank's block.
    pub fn allgatherv(
        &self,
        send: Option<Input<'_>>,
        blocks: &mut [Output<'_>],
        call: &Call,
    ) -> Result<(), Error> {
        let (mut run, seat) = (self.run(Kind::Allgather, call), self.seat());
        require_blocks(call.name, blocks.len(), self.partners())?;
        if self.is_inter() {
            let send = send.ok_or_else(|| not_in_place(call.name))?;
            run.transfer(
                self.others(std::iter::repeat(send)),
                self.others(blocks.iter_mut().map(Output::reborrow)),
            )?;
            return run.finish();
        }
        if let Some(send) = send {
            run.copy(&send, blocks[seat.rank].reborrow());
        }
        let mut offsets = vec![0usize];
        blocks.iter().for_each(|block| offsets.push(offsets[offsets.len() - 1].saturating_add(block.len())));
        let (total, range) = (offsets[blocks.len()], |rank: usize| offsets[rank]..offsets[rank + 1]);
        if total > blocks.len() * PACKED_BLOCK {
            run.ring(seat, blocks)?;
            return run.finish();
        }
        let mut scratch = Scratch::new();
        let packed = scratch.bytes(total)?;
        blocks[seat.rank].as_input().copy_to((&mut packed[range(seat.rank)]).into());
        seat.allgather(|rank| offsets[rank], &mut run.moving(packed))?;
        run.finish()?;
        for (rank, block) in blocks.iter_mut().enumerate().filter(|(rank, _)| *rank != seat.rank) {
            Input::from(&packed[range(rank)]).copy_to(block.reborrow());
        }
        Ok(())
    }

    /// Gives each rank its equal block of every rank's `send`.
    pub fn alltoall(&self, send: Option<&[u8]>, recv: &mut [u8], call: &Call) -> Result<(), Error> {
        let count = self.partners().size;
        let len = block_len(call.name, recv.len(), count)?;
        block_len(call.name, send.map_or(0, <[u8]>::len), count)?;
        let by_hub = self.has_hub && recv.len() <= HUB_BLOCKS / count;
        if self.is_inter() || !(by_hub || (count >= BRUCK_RANKS && len <= BRUCK_BLOCK)) {
            let blocks = send.map(|send| inputs(send, count));
            return self.alltoallv(blocks.as_deref(), &mut outputs(recv, count), call);
        }
        let mut run = self.run(Kind::Alltoall, call);
        if let Some(send) = send {
            run.copy(&send.into(), (&mut *recv).into());
        }
        if by_hub {
            run.transpose_at_hub(self.seat(), recv, len)?;
        } else {
            run.bruck(self.seat(), recv, len)?;
        }
        run.finish()
    }

    /// Gives each rank its block of every rank's `send`. Blocks may have any lengths and layouts.
    pub fn alltoallv(
        &self,
        send: Option<&[Input<'_>]>,
        recv: &mut [Output<'_>],
        call: &Call,
    ) -> Result<(), Error> {
        let (mut run, seat) = (self.run(Kind::Alltoall, call), self.seat());
        require_blocks(call.name, recv.len(), self.partners())?;
        match send {
            Some(send) => {
                require_blocks(call.name, send.len(), self.partners())?;
                if !self.is_inter() {
                    run.copy(&send[seat.rank], recv[seat.rank].reborrow());
                }
                run.transfer(
                    self.others(send.iter().cloned()),
                    self.others(recv.iter_mut().map(Output::reborrow)),
                )?;
            }
            None if self.is_inter() => return Err(not_in_place(call.name)),
            None => run.swap_blocks(seat, recv)?,
        }
        run.finish()
    }

    /// Every member's `ours`, from both groups, by place.
    pub fn swap<const N: usize>(&self, ours: [u8; N], call: &Call) -> Result<Vec<[u8; N]>, Error> {
        let (mut run, seat) = (self.run(Kind::Construct, call), self.seat_among_all());
        let mut all = vec![ours; seat.team.size];
        seat.allgather(|rank| rank * N, &mut run.moving(all.as_flattened_mut()))?;
        run.finish().map(|()| all)
    }
}

impl Run<'_> {
    /// An all-gather that passes each block around the team.
    fn ring(&mut self, seat: Seat, blocks: &mut [Output<'_>]) -> Result<(), Error> {
        let (size, (after, before)) = (seat.team.size, seat.around(1));
        for round in 1..size {
            let newest = (seat.rank + size - round) % size;
            let [sent, received] =
                blocks.get_disjoint_mut([(newest + 1) % size, newest]).expect("two ranks have two blocks");
            self.exchange(Some((after, sent.as_input())), Some((before, received.reborrow())))?;
        }
        Ok(())
    }

    /// An all-to-all in place, which needs room for only one more block.
    fn swap_blocks(&mut self, seat: Seat, blocks: &mut [Output<'_>]) -> Result<(), Error> {
        let (size, mut scratch) = (seat.team.size, Scratch::new());
        // In each round, the ranks of a pair add up to the same number.
        for partner in (0..size).map(|sum| (sum + size - seat.rank) % size).filter(|&rank| rank != seat.rank)
        {
            let (place, block) = (seat.place(partner), &mut blocks[partner]);
            let copy = scratch.bytes(block.len())?;
            block.as_input().copy_to((&mut *copy).into());
            self.exchange(Some((place, (&*copy).into())), Some((place, block.reborrow())))?;
        }
        Ok(())
    }

    /// Bruck's all-to-all, in place. A block that must go `i` ranks on moves by each bit of `i`.
    fn bruck(&mut self, seat: Seat, blocks: &mut [u8], len: usize) -> Result<(), Error> {
        let (size, mut scratch) = (seat.team.size, Scratch::new());
        let (sent, received) = scratch.bytes(size * len)?.split_at_mut(size / 2 * len);
        blocks.rotate_left(seat.rank * len);
        for distance in distances(size) {
            let moving =
                || (0..size).filter(|index| index & distance != 0).map(|index| index * len).enumerate();
            for (slot, start) in moving() {
                sent[slot * len..][..len].copy_from_slice(&blocks[start..][..len]);
            }
            let (total, (after, before)) = (moving().count() * len, seat.around(distance));
            self.exchange(
                Some((after, sent[..total].into())),
                Some((before, (&mut received[..total]).into())),
            )?;
            for (slot, start) in moving() {
                blocks[start..][..len].copy_from_slice(&received[slot * len..][..len]);
            }
        }
        // Block `i` is now from `i` ranks before us.
        blocks.reverse();
        (0..size).for_each(|index| blocks[index * len..][..len].reverse());
        blocks.rotate_right((seat.rank + 1) * len);
        Ok(())
    }
}
