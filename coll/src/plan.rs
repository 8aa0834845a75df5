//! From a call to its schedule: hands the call's spans to the algorithm that the table chooses.

use std::ops::Range;

use crate::algorithm::hosts::Layers;
use crate::algorithm::tree::Tree;
use crate::algorithm::{bruck, direct, doubling, halving, inter, neighbors, pairwise, pipeline, ring, scan};
use crate::builder::Builder;
use crate::kind::Kind::*;
use crate::parameters::Algorithm;
use crate::problem::{Blocks, Problem, Role};
use crate::schedule::{Schedule, Span, Terms, Way};
use crate::table::Choice;

impl Problem<'_> {
    pub fn schedule(&self) -> Schedule {
        let (site, outline) = (self.site, self.shape.outline);
        let mates = site.hosts.as_ref().filter(|_| outline.has_slots).map(|hosts| &hosts.mates[..]);
        let (mut builder, mut misfit) =
            (Builder::new(outline.element, mates.unwrap_or_default()), self.misfit);
        if let Some(remote) = site.remote {
            inter::write(&mut builder, self, remote);
        } else if self.kind.is_among_neighbors() {
            misfit = neighbors::exchange(&mut builder, self);
        } else {
            let (choice, shortest) = (self.choose(self.len), self.choose(0));
            self.write(&mut builder, choice);
            if self.needs_notes(choice, shortest, builder.is_segmented) {
                builder.preface(Way::Message, |builder| self.write(builder, shortest));
            }
        }
        if site.is_strict {
            let seat = site.seat_among_all();
            builder.preface(Way::Preface, |builder| {
                doubling::allreduce(builder, seat, Span::EMPTY, Span::EMPTY)
            });
        }
        // The groups of an intercommunicator name the root in different ways, and some ranks know no length.
        let is_intra = site.remote.is_none();
        let terms = Terms {
            kind: self.kind as u8,
            is_blocking: outline.is_blocking,
            root: (is_intra && self.kind.has_root()).then_some(outline.root as u32),
            len: if is_intra { self.len as u64 } else { 0 },
        };
        Schedule { terms, misfit, ..builder.finish() }
    }

    /// Ranks that disagree on a length may choose differently. So a schedule for long data begins with notes, sent as
    /// the shortest data would be. A first round from all to all through slots does as well, as each slot has the length.
    fn needs_notes(&self, chosen: Choice, shortest: Choice, is_segmented: bool) -> bool {
        let meets_all = |choice: Choice| matches!(choice.algorithm, Algorithm::Direct | Algorithm::Blocks);
        let is_checked = self.is_near() && !self.kind.has_root() && meets_all(chosen) && meets_all(shortest);
        let differs = (chosen.algorithm, chosen.levels) != (shortest.algorithm, shortest.levels);
        (differs || is_segmented) && !is_checked && self.kind != Alltoallv && !self.site.is_strict
    }

    fn root(&self) -> usize {
        if let Role::Within(root) = self.role { root } else { 0 }
    }

    fn tree(&self, choice: Choice) -> Tree<'static> {
        Tree { seat: self.site.seat(), root: self.root(), levels: choice.levels }
    }

    fn layers(&self, choice: Choice) -> Layers<'_> {
        let hosts = self.site.hosts.as_ref().expect("the table allows this only where hosts are known");
        Layers::new(
            hosts,
            self.site.rank,
            self.root(),
            choice.levels,
            choice.algorithm == Algorithm::LargeHosts,
        )
    }

    fn write(&self, builder: &mut Builder<'_>, choice: Choice) {
        match self.kind {
            ReduceScatter | ReduceScatterBlock => self.reduce_scatter(builder, choice),
            Gather | Gatherv | Scatter | Scatterv => self.gather_or_scatter(builder, choice),
            Allgather | Allgatherv => self.allgather(builder, choice),
            Alltoall | Alltoallv => self.alltoall(builder, choice),
            _ => builder.segments(&[self.len], choice.segment, |builder, window| {
                self.pass(builder, choice, window.of(self.given.whole()), window.of(self.wanted.whole()));
            }),
        }
    }

    /// One segment of a collective that has no blocks.
    fn pass(&self, builder: &mut Builder<'_>, choice: Choice, operand: Span, result: Span) {
        use Algorithm::{Blocks, Direct, Halving, Hosts, LargeHosts, Pipeline};
        let (seat, tree) = (self.site.seat(), self.tree(choice));
        match (self.kind, choice.algorithm) {
            (Broadcast, Hosts | LargeHosts) => self.layers(choice).broadcast(builder, result),
            (Broadcast, Pipeline) => pipeline::broadcast(builder, seat, tree.root, result),
            (Broadcast, _) => tree.broadcast(builder, result),
            (Reduce, Hosts | LargeHosts) => self.layers(choice).reduce(builder, operand, result),
            (Reduce, Blocks) => direct::by_blocks(builder, seat, Some(tree.root), operand, result),
            (Reduce, _) => tree.reduce(builder, operand, result),
            (Scan, _) => scan::inclusive(builder, seat, operand, result),
            (Exscan, _) => scan::exclusive(builder, seat, operand, result),
            (_, Hosts | LargeHosts) => self.layers(choice).allreduce(builder, operand, result),
            (_, Direct) => direct::allreduce(builder, seat, operand, result),
            (_, Blocks) => direct::by_blocks(builder, seat, None, operand, result),
            (_, Halving) => halving::allreduce(builder, seat, operand, result),
            (_, Algorithm::Tree) => {
                tree.reduce(builder, operand, result);
                tree.broadcast(builder, result);
            }
            _ => doubling::allreduce(builder, seat, operand, result),
        }
    }

    fn block_lens(&self) -> Vec<usize> {
        self.offsets.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    fn reduce_scatter(&self, builder: &mut Builder<'_>, choice: Choice) {
        let (seat, operand, offsets) = (self.site.seat(), self.given.whole(), &self.offsets);
        let block = |rank: usize| operand.part(offsets[rank]..offsets[rank + 1]);
        let result = self.wanted.whole().part(0..block(seat.rank).len);
        if choice.algorithm == Algorithm::Direct {
            return builder.segments(&self.block_lens(), choice.segment, |builder, window| {
                // In place, the result covers blocks that are still being sent.
                let result = window.of(result);
                let target = if self.is_in_place { builder.temporary(result.len) } else { result };
                direct::reduce_scatter(builder, seat, |rank| window.of(block(rank)), target);
                builder.copy(target, result);
            });
        }
        let all = builder.temporary(if seat.rank == 0 { operand.len } else { 0 });
        builder.scoped(|builder| match choice.algorithm {
            Algorithm::Hosts => self.layers(choice).reduce(builder, operand, all),
            _ => self.tree(choice).reduce(builder, operand, all),
        });
        self.tree(choice).scatter(builder, all, result, |rank| offsets[rank]);
    }

    fn gather_or_scatter(&self, builder: &mut Builder<'_>, choice: Choice) {
        let (&Self { given, wanted, len, .. }, tree) = (self, self.tree(choice));
        let (gathers, is_root) = (matches!(self.kind, Gather | Gatherv), tree.seat.rank == tree.root);
        match (choice.algorithm, gathers) {
            (Algorithm::Tree, true) => tree.gather(builder, given.whole(), wanted.whole(), |rank| rank * len),
            (Algorithm::Tree, false) => {
                tree.scatter(builder, given.whole(), wanted.whole(), |rank| rank * len)
            }
            _ => direct::exchange(
                builder,
                tree.seat,
                |to| (if gathers { to == tree.root } else { is_root }).then(|| given.block(to)),
                |from| (if gathers { is_root } else { from == tree.root }).then(|| wanted.block(from)),
            ),
        }
    }

    fn allgather(&self, builder: &mut Builder<'_>, choice: Choice) {
        let (seat, own, wanted, offsets) = (self.site.seat(), self.given.whole(), self.wanted, &self.offsets);
        if choice.algorithm == Algorithm::Direct {
            return builder.segments(&self.block_lens(), choice.segment, |builder, window| {
                direct::exchange(
                    builder,
                    seat,
                    |_| Some(window.of(own)),
                    |from| Some(window.of(wanted.block(from))),
                );
            });
        } else if choice.algorithm == Algorithm::Ring {
            builder.copy(own, wanted.block(seat.rank));
            return ring::allgather(builder, seat, |rank| wanted.block(rank));
        }
        // The others move runs of blocks, which have to lie together.
        let all = if self.kind == Allgatherv { builder.temporary(self.len) } else { wanted.whole() };
        let bytes = |ranks: Range<usize>| all.part(offsets[ranks.start]..offsets[ranks.end]);
        builder.copy(own, bytes(seat.rank..seat.rank + 1));
        match choice.algorithm {
            Algorithm::Hosts => self.layers(choice).allgather(builder, seat.size, bytes),
            Algorithm::Tree => {
                self.tree(choice).ascend(builder, bytes);
                self.tree(choice).broadcast(builder, all);
            }
            _ => bruck::allgather(builder, seat, bytes),
        }
        (0..seat.size).for_each(|rank| builder.copy(bytes(rank..rank + 1), wanted.block(rank)));
    }

    fn alltoall(&self, builder: &mut Builder<'_>, choice: Choice) {
        let (&Self { mut given, wanted, len, .. }, seat) = (self, self.site.seat());
        let wants = |from| self.unless_skipped(wanted.block(from));
        match choice.algorithm {
            Algorithm::Pairwise => pairwise::alltoall(builder, seat, choice.segment, wants),
            Algorithm::Bruck => bruck::alltoall(builder, seat, given.whole(), wanted.whole()),
            Algorithm::Hosts => self.layers(choice).alltoall(builder, given.whole(), wanted.whole(), len),
            _ => {
                if self.is_in_place {
                    given = Blocks::Equal(builder.temporary(wanted.whole().len), len);
                    builder.copy(wanted.whole(), given.whole());
                }
                direct::exchange(builder, seat, |to| self.unless_skipped(given.block(to)), wants);
            }
        }
    }
}
