//! Trees whose subtrees are runs of ranks. The root heads each run that it is in, and the first rank any other, so
//! blocks and operands stay in the order of their ranks.

use std::ops::Range;

use super::fold::{Fold, parts, path};
use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::Seat;

/// As `levels`, makes every rank a child of the root.
pub const FLAT: u32 = u32::BITS;

#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub seat: Seat<'a>,
    pub root: usize,
    /// How many halvings one step covers. With 1 the tree is binomial.
    pub levels: u32,
}

impl Tree<'_> {
    fn head(self, ranks: &Range<usize>) -> usize {
        if ranks.contains(&self.root) { self.root } else { ranks.start }
    }

    /// The runs that we head, the longest first, and the place of our parent.
    fn position(self) -> (Vec<Range<usize>>, Option<usize>) {
        let mut above = path(self.seat.size, self.seat.rank, self.levels);
        let ours = above.split_off(above.partition_point(|ranks| self.head(ranks) != self.seat.rank));
        (ours, above.last().map(|ranks| self.seat.place(self.head(ranks))))
    }

    /// The ranks under us, with our own.
    pub fn subtree(self) -> Range<usize> {
        self.position().0.first().cloned().unwrap_or(self.seat.rank..self.seat.rank + 1)
    }

    /// Each child's place and subtree, the largest first.
    fn children(self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        let subtrees = self.position().0.into_iter().flat_map(move |ranks| parts(ranks, self.levels));
        let others = subtrees.filter(move |ranks| !ranks.contains(&self.seat.rank));
        others.map(move |ranks| (self.seat.place(self.head(&ranks)), ranks))
    }

    /// Gives each subtree its `bytes`, from the root down.
    pub fn descend(self, builder: &mut Builder<'_>, bytes: impl Fn(Range<usize>) -> Span) {
        if let Some(parent) = self.position().1 {
            builder.take(parent, bytes(self.subtree()));
        }
        self.children().for_each(|(child, ranks)| builder.send(child, bytes(ranks)));
        builder.wait();
    }

    /// Collects each subtree's `bytes`, from the leaves up.
    pub fn ascend(self, builder: &mut Builder<'_>, bytes: impl Fn(Range<usize>) -> Span) {
        self.children().rev().for_each(|(child, ranks)| builder.receive(child, bytes(ranks)));
        builder.wait();
        if let Some(parent) = self.position().1 {
            builder.send(parent, bytes(self.subtree()));
        }
        builder.wait();
    }

    pub fn broadcast(self, builder: &mut Builder<'_>, data: Span) {
        self.descend(builder, |_| data);
    }

    /// Only the root's `result` is used.
    pub fn reduce(self, builder: &mut Builder<'_>, operand: Span, result: Span) {
        let ((runs, parent), mut own) = (self.position(), operand);
        builder.scoped(|builder| {
            let mut spare = [None; 2];
            for (depth, ranks) in runs.into_iter().enumerate().rev() {
                let target = match parent {
                    None if depth == 0 => result,
                    _ => *spare[depth % 2].get_or_insert_with(|| builder.temporary(operand.len)),
                };
                let sender = |ranks: &Range<usize>| self.seat.place(self.head(ranks));
                Fold { rank: self.seat.rank, own, sender }.write(builder, ranks, self.levels, target);
                own = target;
            }
            match parent {
                Some(parent) => builder.send(parent, own),
                None => builder.copy(own, result),
            }
            builder.wait();
        });
    }

    /// The root has `all` blocks. Rank `i` has the one from `offset(i)` to `offset(i + 1)`, and gets it in `own`.
    pub fn scatter(self, builder: &mut Builder<'_>, all: Span, own: Span, offset: impl Fn(usize) -> usize) {
        let bytes = self.staging(builder, all, own, offset);
        self.descend(builder, &bytes);
        builder.copy(bytes(self.seat.rank..self.seat.rank + 1), own);
    }

    /// The reverse.
    pub fn gather(self, builder: &mut Builder<'_>, own: Span, all: Span, offset: impl Fn(usize) -> usize) {
        let bytes = self.staging(builder, all, own, offset);
        builder.copy(own, bytes(self.seat.rank..self.seat.rank + 1));
        self.ascend(builder, bytes);
    }

    /// Where the blocks of our subtree are kept.
    fn staging<F: Fn(usize) -> usize>(
        self,
        builder: &mut Builder<'_>,
        all: Span,
        own: Span,
        offset: F,
    ) -> impl Fn(Range<usize>) -> Span + use<F> {
        let subtree = self.subtree();
        let first = offset(subtree.start);
        let kept = match subtree.len() {
            _ if self.seat.rank == self.root => all,
            1 => own,
            _ => builder.temporary(offset(subtree.end) - first),
        };
        move |ranks| kept.part(offset(ranks.start) - first..offset(ranks.end) - first)
    }
}
