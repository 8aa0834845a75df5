//! The grouping of operands: a run of ranks is the reduction of its two halves.

use std::ops::Range;

use crate::builder::Builder;
use crate::schedule::{Side, Span};

/// The first is the longer, if they differ.
pub fn halves(ranks: &Range<usize>) -> [Range<usize>; 2] {
    let middle = ranks.start + ranks.len().div_ceil(2);
    [ranks.start..middle, middle..ranks.end]
}

/// What `ranks` falls into when it is halved so many times, or until single ranks are left.
pub fn parts(ranks: Range<usize>, levels: u32) -> Vec<Range<usize>> {
    if levels == 0 || ranks.len() == 1 {
        return vec![ranks];
    }
    halves(&ranks).into_iter().flat_map(|half| parts(half, levels - 1)).collect()
}

/// The runs that hold `rank`, from all `size` ranks down to the last that is more than itself.
pub fn path(size: usize, rank: usize, levels: u32) -> Vec<Range<usize>> {
    let next =
        |ranks: &Range<usize>| parts(ranks.clone(), levels).into_iter().find(|part| part.contains(&rank));
    std::iter::successors(Some(0..size), next).take_while(|ranks| ranks.len() > 1).collect()
}

#[derive(Clone, Copy)]
enum Operand {
    Here(Span),
    At(usize),
}

/// Reduces one operand for each of the [`parts`] of a run.
pub struct Fold<F> {
    pub rank: usize,
    /// The operand of the part that holds `rank`.
    pub own: Span,
    /// The place from which that of another part comes.
    pub sender: F,
}

impl<F: Fn(&Range<usize>) -> usize> Fold<F> {
    pub fn write(&self, builder: &mut Builder<'_>, ranks: Range<usize>, levels: u32, result: Span) {
        if ranks.len() == 1 {
            return builder.copy(self.own, result);
        }
        builder.scoped(|builder| {
            let [left, right] = halves(&ranks);
            let left = self.operand(builder, left, levels - 1, None);
            let right = self.operand(builder, right, levels - 1, (result != self.own).then_some(result));
            match (left, right) {
                (Operand::Here(left), Operand::Here(right)) => builder.reduce(left, right, result),
                (Operand::At(place), Operand::Here(right)) => {
                    builder.combine(place, Side::Left, right, result)
                }
                (Operand::Here(left), Operand::At(place)) => {
                    builder.combine(place, Side::Right, left, result)
                }
                (Operand::At(first), Operand::At(second)) => {
                    let left = builder.temporary(result.len);
                    builder.take(first, left);
                    builder.combine(second, Side::Right, left, result);
                }
            }
        });
    }

    fn operand(
        &self,
        builder: &mut Builder<'_>,
        ranks: Range<usize>,
        levels: u32,
        room: Option<Span>,
    ) -> Operand {
        if levels != 0 && ranks.len() > 1 {
            let result = room.unwrap_or_else(|| builder.temporary(self.own.len));
            self.write(builder, ranks, levels, result);
            Operand::Here(result)
        } else if ranks.contains(&self.rank) {
            Operand::Here(self.own)
        } else {
            Operand::At((self.sender)(&ranks))
        }
    }
}
