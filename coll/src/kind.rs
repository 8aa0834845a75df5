//! The collectives that there are.

/// Which collective a call is. Those that end in `v` have a buffer for each block, of any length and layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are MPI's")]
pub enum Kind {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Exscan,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    NeighborAllgather,
    NeighborAllgatherv,
    NeighborAlltoall,
    NeighborAlltoallv,
}

use Kind::*;

impl Kind {
    pub(crate) fn has_root(self) -> bool {
        matches!(self, Broadcast | Reduce | Gather | Gatherv | Scatter | Scatterv)
    }

    #[inline]
    pub(crate) fn is_uneven(self) -> bool {
        matches!(self, Gatherv | Scatterv | Allgatherv | Alltoallv | NeighborAllgatherv | NeighborAlltoallv)
    }

    #[inline]
    pub(crate) fn is_among_neighbors(self) -> bool {
        matches!(self, NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv)
    }
}
