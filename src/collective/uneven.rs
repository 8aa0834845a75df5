//! Collectives whose blocks differ in length. The lengths go first, and the receivers allocate.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rankwire_runtime::{self as runtime, Call, Input, Output};

use super::packed::read;
use crate::{Communicator, Error, Result, SendBuffer};

impl Communicator {
    /// Gives `root` every rank's `data`, of any length, in rank order. The other ranks get no vectors.
    ///
    /// Here and in the other `_vecs` collectives, the [limit](Communicator::with_limit) applies to
    /// each block.
    #[track_caller]
    pub fn gather_vecs<B: SendBuffer + ?Sized>(&self, root: usize, data: &B) -> Result<Vec<Vec<B::Element>>> {
        let (call, data) = (Call::here("gather_vecs"), read(data));
        let (mut lens, root) =
            (vec![0_u64; if root == self.rank() { self.size() } else { 0 }], self.root(root)?);
        self.raw.collectives().gather(
            Some(cast_slice(&[data.len() as u64])),
            cast_slice_mut(&mut lens),
            root,
            &call,
        )?;
        self.fill(&lens, &call, |blocks| {
            self.raw.collectives().gatherv(Some((*data).into()), blocks, root, &call)
        })
    }

    /// As [`Communicator::gather_vecs`], to every rank.
    #[track_caller]
    pub fn all_gather_vecs<B: SendBuffer + ?Sized>(&self, data: &B) -> Result<Vec<Vec<B::Element>>> {
        let (call, data, mut lens) = (Call::here("all_gather_vecs"), read(data), vec![0_u64; self.size()]);
        self.raw.collectives().allgather(
            Some(cast_slice(&[data.len() as u64])),
            cast_slice_mut(&mut lens),
            &call,
        )?;
        self.fill(&lens, &call, |blocks| {
            self.raw.collectives().allgatherv(Some((*data).into()), blocks, &call)
        })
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

    /// Allocates blocks of `lens` bytes for `receive` to fill.
    fn fill<T: Pod>(
        &self,
        lens: &[u64],
        call: &Call,
        receive: impl FnOnce(&mut Vec<Output<'_>>) -> Result<(), runtime::Error>,
    ) -> Result<Vec<Vec<T>>> {
        let mut refusal = None;
        // A rank that refuses a block still takes part, so that the others do not wait for it.
        let allocate = |&len: &u64| {
            self.allocate(usize::try_from(len).unwrap_or(usize::MAX)).unwrap_or_else(|(kind, problem)| {
                refusal.get_or_insert(Error::new(
                    kind,
                    format!("{}: a block of {} {problem}", call.name, rankwire_runtime::counted(len, "byte")),
                ));
                Vec::new()
            })
        };
        let mut blocks: Vec<Vec<T>> = lens.iter().map(allocate).collect();
        let received =
            receive(&mut blocks.iter_mut().map(|block| cast_slice_mut::<T, u8>(block).into()).collect());
        refusal.map_or(received.map_err(Error::from), Err).map(|()| blocks)
    }
}
