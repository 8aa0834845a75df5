//! An exchange with the neighbours in a topology. Edges between the same two ranks meet in their order.

use std::collections::BTreeMap;

use rankwire_p2p::NULL_RANK;

use crate::builder::Builder;
use crate::problem::Problem;
use crate::schedule::Span;

/// A pair of ranks has only so many slots. Its edges beyond this number go as messages.
const SLOTTED_EDGES: usize = 8;

/// Gives the lengths of a block for ourselves that does not fit.
pub fn exchange(builder: &mut Builder<'_>, problem: &Problem<'_>) -> Option<(usize, usize)> {
    let (shape, me) = (problem.shape, problem.site.rank as i32);
    let sent = shape.destinations.iter().enumerate().map(|(index, &to)| (to, problem.given.block(index)));
    // What a rank sends down a dimension comes to its neighbour from above. That matters where both are one rank.
    let is_paired = shape.outline.is_grid && shape.sources.len().is_multiple_of(2);
    let order = (0..shape.sources.len()).map(|index| index ^ usize::from(is_paired));
    let received = order.map(|index| (shape.sources[index], problem.wanted.block(index)));

    write_edges(builder, me, sent.clone(), Builder::send);
    let (is_own, mut misfit) = (|&(rank, _): &(i32, Span)| rank == me, None);
    for ((_, from), (_, to)) in sent.filter(is_own).zip(received.clone().filter(is_own)) {
        misfit = misfit.or((from.len != to.len).then_some((from.len, to.len)));
        builder.copy(from, to);
    }
    write_edges(builder, me, received, Builder::receive);
    misfit
}

fn write_edges<'a>(
    builder: &mut Builder<'a>,
    me: i32,
    edges: impl Iterator<Item = (i32, Span)>,
    write: fn(&mut Builder<'a>, usize, Span),
) {
    let mut counts = BTreeMap::<_, usize>::new();
    for (rank, block) in edges.filter(|&(rank, _)| rank != me && rank != NULL_RANK) {
        if *counts.entry(rank).and_modify(|count| *count += 1).or_default() < SLOTTED_EDGES {
            write(builder, rank as usize, block);
        } else {
            builder.by_message(|builder| write(builder, rank as usize, block));
        }
    }
}
