//! Collectives whose blocks differ in length. The lengths go first, and the receivers allocate.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rankwire_runtime::{self as runtime, Call, Input, Output, counted};

use super::packed::read;
use crate::{Communicator, Error, ErrorKind, Result, SendBuffer};

impl Communicator {
    /// Replaces `data` with that of `root`, of any length.
    ///
    /// If that is past any rank's [limit](Communicator::with_limit), all ranks get an error.
    #[track_caller]
    pub fn broadcast_vec<T: Pod>(&self, root: usize, data: &mut Vec<T>) -> Result<()> {
        self.broadcast_any_length(root, data, &Call::here("broadcast_vec"))
    }

    pub(super) fn broadcast_any_length<T: Pod>(
        &self,
        root: usize,
        data: &mut Vec<T>,
        call: &Call,
    ) -> Result<()> {
        let (is_root, root, collectives) = (root == self.rank(), self.root(root)?, self.raw.collectives());
        let mut len = [size_of_val(&data[..]) as u64];
        collectives.broadcast(cast_slice_mut(&mut len), root, call)?;
        let room = if is_root { Ok(None) } else { self.allocate_block(len[0], call).map(Some) };
        // A rank with no room cannot pass the data on, so all must know of it.
        let refuser = collectives.largest(if room.is_ok() { 0 } else { self.rank() as u32 + 1 }, call);
        let room = room?;
        if let Some(rank) = refuser?.checked_sub(1) {
            let message = format!("{}: rank {rank} cannot take {}", call.name, counted(len[0], "byte"));
            return Err(Error::new(ErrorKind::Truncated, message));
        } else if let Some(room) = room {
            *data = room;
        }
        Ok(collectives.broadcast(cast_slice_mut(data), root, call)?)
    }

    /// Gives `root` every rank's `data`, of any length, in rank order. The other ranks get no vectors.
    ///
    /// Here and in the other `_vecs` collectives, the [limit](Communicator::with_limit) applies to
    /// each block.
    #[track_caller]
    pub fn gather_vecs<B: SendBuffer + ?Sized>(&self, root: usize, data: &B) -> Result<Vec<Vec<B::Element>>> {
        self.gather_any_lengths(root, data, &Call::here("gather_vecs"))
    }

    pub(super) fn gather_any_lengths<B: SendBuffer + ?Sized>(
        &self,
        root: usize,
        data: &B,
        call: &Call,
    ) -> Result<Vec<Vec<B::Element>>> {
        let data = read(data);
        let (mut lens, root) =
            (vec![0_u64; if root == self.rank() { self.size() } else { 0 }], self.root(root)?);
        self.raw.collectives().gather(
            Some(cast_slice(&[data.len() as u64])),
            cast_slice_mut(&mut lens),
            root,
            call,
        )?;
        self.fill(&lens, call, |blocks| {
            self.raw.collectives().gatherv(Some((*data).into()), blocks, root, call)
        })
    }

    /// As [`Communicator::gather_vecs`], to every rank.
    #[track_caller]
    pub fn all_gather_vecs<B: SendBuffer + ?Sized>(&self, data: &B) -> Result<Vec<Vec<B::Element>>> {
        self.all_gather_any_lengths(data, &Call::here("all_gather_vecs"))
    }

    pub(super) fn all_gather_any_lengths<B: SendBuffer + ?Sized>(
        &self,
        data: &B,
        call: &Call,
    ) -> Result<Vec<Vec<B::Element>>> {
        let (data, mut lens) = (read(data), vec![0_u64; self.size()]);
        self.raw.collectives().allgather(
            Some(cast_slice(&[data.len() as u64])),
            cast_slice_mut(&mut lens),
            call,
        )?;
        self.fill(&lens, call, |blocks| self.raw.collectives().allgatherv(Some((*data).into()), blocks, call))
    }

    /// Gives rank `i` block `i`, of any length, of `root`. On the other ranks `blocks` is not used,
    /// and may be empty.
    #[track_caller]
    pub fn scatter_vecs<B: SendBuffer>(&self, root: usize, blocks: &[B]) -> Result<Vec<B::Element>> {
        let (call, mut len) = (Call::here("scatter_vecs"), [0_u64]);
        let (lens, blocks) = if root == self.rank() { self.lend(blocks, &call)? } else { Default::default() };
        let root = self.root(root)?;
        self.raw.collectives().scatter(cast_slice(&lens), Some(cast_slice_mut(&mut len)), root, &call)?;
        Ok(self
            .fill(&len, &call, |own| self.raw.collectives().scatterv(&blocks, own.pop(), root, &call))?
            .remove(0))
    }

    /// Sends block `i`, of any length, to rank `i`, and gives what each rank sent to this one.
    #[track_caller]
    pub fn all_to_all_vecs<B: SendBuffer>(&self, blocks: &[B]) -> Result<Vec<Vec<B::Element>>> {
        let (call, mut lens) = (Call::here("all_to_all_vecs"), vec![0_u64; self.size()]);
        let (own_lens, blocks) = self.lend(blocks, &call)?;
        self.raw.collectives().alltoall(Some(cast_slice(&own_lens)), cast_slice_mut(&mut lens), &call)?;
        self.fill(&lens, &call, |received| self.raw.collectives().alltoallv(Some(&blocks), received, &call))
    }

    /// A block for each rank, and their lengths in bytes.
    fn lend<'a, B: SendBuffer>(&self, blocks: &'a [B], call: &Call) -> Result<(Vec<u64>, Vec<Input<'a>>)> {
        if blocks.len() != self.size() {
            let (name, size, count) = (call.name, self.size(), blocks.len());
            return Err(Error::invalid_argument(format!(
                "{name}: {size} ranks need a block each, and there are {count}"
            )));
        }
        // SAFETY: each block is borrowed for as long as its input lives.
        Ok(blocks
            .iter()
            .map(B::readable)
            .map(|block| (block.len as u64, unsafe { Input::from_buffer(block) }))
            .unzip())
    }

    fn allocate_block<T: Pod>(&self, len: u64, call: &Call) -> Result<Vec<T>> {
        self.allocate(usize::try_from(len).unwrap_or(usize::MAX)).map_err(|(kind, problem)| {
            Error::new(kind, format!("{}: a block of {} {problem}", call.name, counted(len, "byte")))
        })
    }

    /// Allocates blocks of `lens` bytes for `receive` to fill.
    fn fill<T: Pod>(
        &self,
        lens: &[u64],
        call: &Call,
        receive: impl FnOnce(&mut Vec<Output<'_>>) -> Result<(), runtime::Error>,
    ) -> Result<Vec<Vec<T>>> {
        self.receive_blocks(lens, call, |blocks| {
            Ok(receive(&mut blocks.iter_mut().map(|block| cast_slice_mut::<T, u8>(block).into()).collect())?)
        })
    }

    /// The same, for a `receive` that takes the vectors themselves.
    pub(super) fn receive_blocks<T: Pod>(
        &self,
        lens: &[u64],
        call: &Call,
        receive: impl FnOnce(&mut [Vec<T>]) -> Result<()>,
    ) -> Result<Vec<Vec<T>>> {
        let mut refusal = None;
        // A rank that refuses a block still takes part, so that the others do not wait for it.
        let allocate = |&len: &u64| {
            self.allocate_block(len, call).unwrap_or_else(|error| {
                refusal.get_or_insert(error);
                Vec::new()
            })
        };
        let mut blocks: Vec<Vec<T>> = lens.iter().map(allocate).collect();
        let received = receive(&mut blocks);
        refusal.map_or(received, Err).map(|()| blocks)
    }
}
