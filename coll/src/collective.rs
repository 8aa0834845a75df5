//! The description of one call.

use rankwire_p2p::Buffer;

use crate::kind::Kind;

/// As the root on an intercommunicator, says that this rank is it. The rest of its group gives
/// [`NULL_RANK`](rankwire_p2p::NULL_RANK), and the other group gives its rank. This is the standard ABI's value.
pub const ROOT: i32 = -4;

/// A collective's arguments at one rank.
///
/// `send` and `recv` each hold one buffer, of equal blocks where there are blocks. In a kind that ends in `v`, a side
/// with blocks has a buffer for each. A side that does not count at this rank is empty, and so is the one that a rank
/// leaves out to work in place: `recv` in a scatter, and otherwise `send`. A broadcast has only `recv`.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    /// Which one it is.
    pub kind: Kind,
    /// Its root, if it has one.
    pub root: i32,
    /// What it reads.
    pub send: &'a [Buffer],
    /// What it writes.
    pub recv: &'a [Buffer],
    /// In [`Kind::ReduceScatter`], how many bytes each rank of our group gets.
    pub lens: &'a [usize],
    /// For the collectives among neighbours.
    pub neighbors: Neighbors<'a>,
}

/// The ranks whose blocks we get, and those that get ours. A rank may be there several times, or be the null rank.
#[derive(Clone, Copy, Default)]
pub struct Neighbors<'a> {
    /// One for each block that is received.
    pub sources: &'a [i32],
    /// One for each block that is sent.
    pub destinations: &'a [i32],
    /// Whether both lists have the rank below and then the rank above, for each dimension of a grid.
    pub is_grid: bool,
}

impl Collective<'_> {
    /// One with no arguments yet.
    #[inline(always)]
    pub fn new(kind: Kind) -> Self {
        Self { kind, root: 0, send: &[], recv: &[], lens: &[], neighbors: Neighbors::default() }
    }

    /// One with only its root.
    #[inline(always)]
    pub fn rooted(kind: Kind, root: i32) -> Self {
        Self { root, ..Self::new(kind) }
    }
}
