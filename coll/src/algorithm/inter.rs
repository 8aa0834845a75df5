//! Collectives between two groups. Broadcasts and reductions pass through the first rank of each, and blocks go
//! straight to their ranks.

use super::tree::Tree;
use super::{direct, doubling};
use crate::builder::Builder;
use crate::kind::Kind::*;
use crate::problem::{Problem, Role};
use crate::schedule::Span;
use crate::site::Team;

pub fn write(builder: &mut Builder<'_>, problem: &Problem<'_>, remote: Team) {
    let Problem { site, given, wanted, len, .. } = *problem;
    let (tree, segment) = (Tree { seat: site.seat(), root: 0, levels: 1 }, site.tuning.segment);
    let (is_first, across) = (site.rank == 0, (site.rank, remote));
    let (gives, wants) = (|rank| Some(given.block(rank)), |rank| Some(wanted.block(rank)));
    match (problem.kind, problem.role) {
        (_, Role::Idle) => {}
        (Barrier, _) => doubling::allreduce(builder, site.seat_among_all(), Span::EMPTY, Span::EMPTY),
        (Broadcast, Role::Across(root)) => {
            if is_first {
                builder.take(root, wanted.whole());
            }
            tree.broadcast(builder, wanted.whole());
        }
        (Broadcast, _) => builder.send(remote.first, given.whole()),
        (Reduce, Role::Across(root)) => builder.segments(&[len], segment, |builder, window| {
            reduce_and_send(builder, tree, window.of(given.whole()), root);
        }),
        (Reduce, _) => builder.segments(&[len], segment, |builder, window| {
            builder.take(remote.first, window.of(wanted.whole()));
        }),
        (Allreduce, _) => builder.segments(&[len], segment, |builder, window| {
            reduce_and_send(builder, tree, window.of(given.whole()), remote.first);
            if is_first {
                builder.take(remote.first, window.of(wanted.whole()));
            }
            tree.broadcast(builder, window.of(wanted.whole()));
        }),
        (ReduceScatter | ReduceScatterBlock, _) => reduce_scatter(builder, problem, tree, remote),
        (Gather | Gatherv, Role::Across(root)) => builder.send(root, given.whole()),
        (Gather | Gatherv, _) => direct::exchange_across(builder, across, |_| None, wants),
        (Scatter | Scatterv, Role::Across(root)) => builder.take(root, wanted.whole()),
        (Scatter | Scatterv, _) => direct::exchange_across(builder, across, gives, |_| None),
        _ => direct::exchange_across(
            builder,
            across,
            |rank| problem.unless_skipped(given.block(rank)),
            |rank| problem.unless_skipped(wanted.block(rank)),
        ),
    }
}

fn reduce_and_send(builder: &mut Builder<'_>, tree: Tree<'_>, operand: Span, to: usize) {
    if tree.seat.rank != 0 {
        return tree.reduce(builder, operand, Span::EMPTY);
    }
    let partial = builder.temporary(operand.len);
    tree.reduce(builder, operand, partial);
    builder.send(to, partial);
}

/// The groups cut the result in different places, so each pass scatters what it has of each rank's share.
fn reduce_scatter(builder: &mut Builder<'_>, problem: &Problem<'_>, tree: Tree<'_>, remote: Team) {
    let Problem { site, ref offsets, len, .. } = *problem;
    let segment = (site.tuning.segment / builder.element).max(1) * builder.element;
    for start in (0..len.max(1)).step_by(segment) {
        let end = len.min(start + segment);
        let (first, last) = (offsets[site.rank], offsets[site.rank + 1]);
        let own =
            problem.wanted.whole().part(start.clamp(first, last) - first..end.clamp(first, last) - first);
        builder.scoped(|builder| {
            reduce_and_send(builder, tree, problem.given.whole().part(start..end), remote.first);
            let all = builder.temporary(if site.rank == 0 { end - start } else { 0 });
            if site.rank == 0 {
                builder.take(remote.first, all);
            }
            tree.scatter(builder, all, own, |rank| offsets[rank].clamp(start, end) - start);
            builder.wait();
        });
    }
}
