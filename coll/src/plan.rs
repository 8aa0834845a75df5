//! The algorithms, as the steps that one rank takes on one buffer.
//!
//! A plan hands each step to a [`Taker`], which takes it at once or notes it for later. Whom a rank
//! talks to never depends on a length, once the algorithm is chosen.

use std::ops::Range;

use rankwire_p2p::Error;

use crate::reduction::AnyReduction;

/// Consecutive ranks of a collectives channel. Such a rank is called a place, to tell it from a
/// rank in one group.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// The first place.
    pub first: usize,
    /// How many there are.
    pub size: usize,
}

impl Team {
    /// All of them.
    pub fn places(self) -> Range<usize> {
        self.first..self.first + self.size
    }
}

/// From this length an all-reduce halves its data. Below it, the extra steps cost more than they save.
const LARGE_ALLREDUCE: usize = 32 << 10;
/// From this length for each rank, a broadcast scatters its data first.
const LARGE_BROADCAST_BLOCK: usize = 32 << 10;

/// What becomes of the bytes that a step receives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merge {
    /// They land in their range, which is apart from the one that is sent.
    Land,
    /// They replace their range after the send.
    Replace,
    /// They are the left operand, and their range is the right one.
    Left,
    /// They are the right operand.
    Right,
}

impl Merge {
    /// Merges bytes that were received aside.
    #[inline(always)]
    pub fn apply(self, ours: &mut [u8], theirs: &mut [u8], reduction: &AnyReduction<'_>) {
        match self {
            _ if ours.is_empty() => {}
            Self::Land | Self::Replace => ours.copy_from_slice(theirs),
            Self::Left => (reduction.combine)(theirs, ours),
            Self::Right => {
                (reduction.combine)(ours, theirs);
                ours.copy_from_slice(theirs);
            }
        }
    }

    /// For bytes from higher ranks, where no other rank computes the same. `Left` saves a copy.
    fn of_higher(commutative: bool) -> Self {
        if commutative { Self::Left } else { Self::Right }
    }
}

/// A place, and the range of our buffer that goes to it or comes from it.
pub(crate) type Leg = Option<(usize, Range<usize>)>;

/// A send and a receive that run together.
pub(crate) struct Step {
    pub to: Leg,
    pub from: Leg,
    pub merge: Merge,
}

impl Step {
    pub fn send(place: usize, range: Range<usize>) -> Self {
        Self { to: Some((place, range)), from: None, merge: Merge::Land }
    }

    pub fn receive(place: usize, range: Range<usize>, merge: Merge) -> Self {
        Self { to: None, from: Some((place, range)), merge }
    }

    #[inline(always)]
    fn swap(place: usize, sent: Range<usize>, received: Range<usize>, merge: Merge) -> Self {
        Self { to: Some((place, sent)), from: Some((place, received)), merge }
    }
}

pub(crate) trait Taker {
    fn take(&mut self, step: Step) -> Result<(), Error>;
}

impl Taker for Vec<Step> {
    fn take(&mut self, step: Step) -> Result<(), Error> {
        self.push(step);
        Ok(())
    }
}

/// A rank in a team.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub team: Team,
    pub rank: usize,
}

/// 1, 2, 4 and so on, below `limit`.
#[inline(always)]
pub(crate) fn distances(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..usize::BITS - limit.saturating_sub(1).leading_zeros()).map(|round| 1 << round)
}

impl Seat {
    /// The place of a rank that is counted around the team, at most once.
    #[inline(always)]
    pub fn place(self, rank: usize) -> usize {
        self.team.first + if rank < self.team.size { rank } else { rank - self.team.size }
    }

    /// The places `distance` after us and before us.
    #[inline(always)]
    pub fn around(self, distance: usize) -> (usize, usize) {
        (self.place(self.rank + distance), self.place(self.rank + self.team.size - distance))
    }

    /// Our node in the binomial tree under `root`.
    pub fn tree(self, root: usize) -> Tree {
        let size = self.team.size;
        let node = self.place(self.rank + size - root) - self.team.first;
        let span = if node == 0 { size } else { (1 << node.trailing_zeros()).min(size - node) };
        Tree { seat: self, root, node, span }
    }

    /// A dissemination barrier.
    #[inline(always)]
    pub fn barrier(self, taker: &mut impl Taker) -> Result<(), Error> {
        for distance in distances(self.team.size) {
            let (to, from) = self.around(distance);
            taker.take(Step { to: Some((to, 0..0)), from: Some((from, 0..0)), merge: Merge::Land })?;
        }
        Ok(())
    }

    /// Bruck's all-gather, on blocks that stay where they belong: a run of them that wraps around
    /// goes as two messages. Rank `i` has the bytes from `offset(i)` to `offset(i + 1)`.
    pub fn allgather(self, offset: impl Fn(usize) -> usize, taker: &mut impl Taker) -> Result<(), Error> {
        let size = self.team.size;
        for distance in distances(size) {
            let legs = |place, first: usize| {
                let end = first + distance.min(size - distance);
                let wrapped = (end > size).then(|| (place, offset(0)..offset(end - size)));
                (Some((place, offset(first)..offset(end.min(size)))), wrapped)
            };
            let (after, before) = self.around(distance);
            let (to, from) = (legs(before, self.rank), legs(after, after - self.team.first));
            taker.take(Step { to: to.0, from: from.0, merge: Merge::Land })?;
            if to.1.is_some() || from.1.is_some() {
                taker.take(Step { to: to.1, from: from.1, merge: Merge::Land })?;
            }
        }
        Ok(())
    }

    /// A tree sends the whole buffer from its root once for each level. That is as good as it gets
    /// for two ranks, and hardly worse for three or four.
    pub fn is_large_broadcast(self, len: usize) -> bool {
        self.team.size > 4 && len >= self.team.size * LARGE_BROADCAST_BLOCK
    }

    /// A scatter and an all-gather, in which no rank sends more than twice `len`.
    pub fn large_broadcast(self, root: usize, len: usize, taker: &mut impl Taker) -> Result<(), Error> {
        let (tree, size) = (self.tree(root), self.team.size);
        let offset = |node: usize| len.min(node * len.div_ceil(size));
        tree.descend(|nodes| offset(nodes.start)..offset(nodes.end), taker)?;
        let nodes = Self { team: Team { first: 0, size }, rank: tree.node };
        nodes.allgather(offset, &mut Renumbered(taker, |node| tree.place(node)))
    }

    /// Whichever broadcast suits `len`.
    pub fn broadcast(self, root: usize, len: usize, taker: &mut impl Taker) -> Result<(), Error> {
        if self.is_large_broadcast(len) {
            self.large_broadcast(root, len, taker)
        } else {
            self.tree(root).descend(|_| 0..len, taker)
        }
    }

    /// Recursive doubling. Partners combine the same operands in the same order, so all ranks end
    /// with the same bits.
    #[inline(always)]
    pub fn allreduce(self, len: usize, taker: &mut impl Taker) -> Result<(), Error> {
        let Some(cube) = self.fold(len, taker)? else { return Ok(()) };
        for distance in distances(cube.size) {
            let merge = if cube.corner & distance == 0 { Merge::Right } else { Merge::Left };
            taker.take(Step::swap(cube.across(distance), 0..len, 0..len, merge))?;
        }
        cube.unfold(len, taker)
    }

    /// Where [`Seat::allreduce`] divides the operands of `ranks`, which are all of them or a part that this gave.
    pub fn middle(self, ranks: Range<usize>) -> usize {
        let pairs = self.team.size - (1 << self.team.size.ilog2());
        let corner_of = |rank: usize| rank - pairs.min(rank.div_ceil(2));
        let corner = (corner_of(ranks.start) + corner_of(ranks.end - 1)).div_ceil(2);
        if ranks.len() == 2 { ranks.start + 1 } else { corner + pairs.min(corner) }
    }

    #[inline(always)]
    pub fn is_large_allreduce(self, len: usize, element: usize) -> bool {
        len >= LARGE_ALLREDUCE && self.team.size > 1 && len / element >= self.team.size
    }

    /// Rabenseifner's all-reduce: recursive halving, and then doubling. Nearest ranks meet first,
    /// which keeps their order, and each element is computed by one rank.
    pub fn large_allreduce(
        self,
        len: usize,
        reduction: &AnyReduction<'_>,
        taker: &mut impl Taker,
    ) -> Result<(), Error> {
        let Some(cube) = self.fold(len, taker)? else { return Ok(()) };
        // The bytes that we keep, and those that we give away, at one distance.
        let halves = |distance: usize| {
            distances(2 * distance).fold((0..len, 0..0), |(kept, _), bit| {
                let middle = kept.start + kept.len() / reduction.element / 2 * reduction.element;
                let (low, high) = (kept.start..middle, middle..kept.end);
                if cube.corner & bit == 0 { (low, high) } else { (high, low) }
            })
        };
        for distance in distances(cube.size) {
            let ((kept, given), is_low) = (halves(distance), cube.corner & distance == 0);
            let merge = if is_low { Merge::of_higher(reduction.commutative) } else { Merge::Left };
            taker.take(Step::swap(cube.across(distance), given, kept, merge))?;
        }
        for distance in distances(cube.size).rev() {
            let (kept, given) = halves(distance);
            taker.take(Step::swap(cube.across(distance), kept, given, Merge::Land))?;
        }
        cube.unfold(len, taker)
    }

    /// An all-reduce that gives each of two groups the other's result, by way of their first ranks.
    pub fn allreduce_across(
        self,
        remote: Team,
        len: usize,
        commutative: bool,
        taker: &mut impl Taker,
    ) -> Result<(), Error> {
        self.tree(0).reduce(len, commutative, taker)?;
        if self.rank == 0 {
            taker.take(Step::swap(remote.first, 0..len, 0..len, Merge::Replace))?;
        }
        self.broadcast(0, len, taker)
    }

    /// An inclusive scan by recursive doubling.
    pub fn scan(self, len: usize, taker: &mut impl Taker) -> Result<(), Error> {
        distances(self.team.size)
            .try_for_each(|distance| taker.take(self.pass_up(distance, len, Merge::Left)))
    }

    /// Sends to the rank `distance` above us and receives from the one below, where they exist.
    pub fn pass_up(self, distance: usize, len: usize, merge: Merge) -> Step {
        let above = Some(self.rank + distance).filter(|&rank| rank < self.team.size);
        let leg = |rank| (self.place(rank), 0..len);
        Step { to: above.map(leg), from: self.rank.checked_sub(distance).map(leg), merge }
    }

    /// Leaves a power of two of ranks: the first few pair up, and the odd one of a pair acts for
    /// both. The even one waits here for the result.
    #[inline(always)]
    fn fold(self, len: usize, taker: &mut impl Taker) -> Result<Option<Cube>, Error> {
        let size = 1 << self.team.size.ilog2();
        let (pairs, first) = (self.team.size - size, self.team.first);
        if self.rank >= 2 * pairs {
            return Ok(Some(Cube { first, pairs, size, corner: self.rank - pairs }));
        }
        self.pair_up(len, taker)?;
        Ok((self.rank % 2 == 1).then_some(Cube { first, pairs, size, corner: self.rank / 2 }))
    }

    #[inline(never)]
    fn pair_up(self, len: usize, taker: &mut impl Taker) -> Result<(), Error> {
        let partner = self.place(self.rank ^ 1);
        if self.rank % 2 == 1 {
            return taker.take(Step::receive(partner, 0..len, Merge::Left));
        }
        taker.take(Step::send(partner, 0..len))?;
        taker.take(Step::receive(partner, 0..len, Merge::Land))
    }
}

/// The ranks that are left after [`Seat::fold`], as the corners of a hypercube.
#[derive(Clone, Copy)]
struct Cube {
    first: usize,
    pairs: usize,
    size: usize,
    corner: usize,
}

impl Cube {
    #[inline(always)]
    fn across(self, distance: usize) -> usize {
        let corner = self.corner ^ distance;
        self.first + corner + self.pairs.min(corner + 1)
    }

    #[inline(always)]
    fn unfold(self, len: usize, taker: &mut impl Taker) -> Result<(), Error> {
        if self.corner < self.pairs { taker.take(Step::send(self.across(0) - 1, 0..len)) } else { Ok(()) }
    }
}

/// A node of a binomial tree. Nodes are ranks counted from the root, and a subtree is a run of them.
#[derive(Clone, Copy)]
pub(crate) struct Tree {
    seat: Seat,
    root: usize,
    pub node: usize,
    /// The nodes in our subtree, with ours.
    pub span: usize,
}

impl Tree {
    fn place(self, node: usize) -> usize {
        self.seat.place(self.root + node)
    }

    pub fn parent(self) -> Option<usize> {
        (self.node != 0).then(|| self.place(self.node & (self.node - 1)))
    }

    /// Each child's place and subtree, the smallest first.
    fn children(self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        distances(self.span).map(move |distance| {
            let child = self.node + distance;
            (self.place(child), child..self.node + self.span.min(2 * distance))
        })
    }

    /// Gives each subtree its `bytes`, from the root down.
    pub fn descend(
        self,
        bytes: impl Fn(Range<usize>) -> Range<usize>,
        taker: &mut impl Taker,
    ) -> Result<(), Error> {
        if let Some(parent) = self.parent() {
            taker.take(Step::receive(parent, bytes(self.node..self.node + self.span), Merge::Land))?;
        }
        self.children().rev().try_for_each(|(child, nodes)| taker.take(Step::send(child, bytes(nodes))))
    }

    /// Merges each subtree's `bytes`, from the leaves up.
    pub fn ascend(
        self,
        bytes: impl Fn(Range<usize>) -> Range<usize>,
        merge: Merge,
        taker: &mut impl Taker,
    ) -> Result<(), Error> {
        self.children()
            .try_for_each(|(child, nodes)| taker.take(Step::receive(child, bytes(nodes), merge)))?;
        let ours = bytes(self.node..self.node + self.span);
        self.parent().map_or(Ok(()), |parent| taker.take(Step::send(parent, ours)))
    }

    /// Reduces to the root, in the order of the nodes.
    pub fn reduce(self, len: usize, commutative: bool, taker: &mut impl Taker) -> Result<(), Error> {
        self.ascend(|_| 0..len, Merge::of_higher(commutative), taker)
    }
}

/// Takes the steps of a plan that numbers the places in its own way.
pub(crate) struct Renumbered<'a, T, F>(pub &'a mut T, pub F);

impl<T: Taker, F: Fn(usize) -> usize> Taker for Renumbered<'_, T, F> {
    fn take(&mut self, Step { to, from, merge }: Step) -> Result<(), Error> {
        let renumber = |leg: Leg| leg.map(|(number, range)| (self.1(number), range));
        let step = Step { to: renumber(to), from: renumber(from), merge };
        self.0.take(step)
    }
}
