//! Which algorithm suits a call, by its ranks, hosts and bytes.

use crate::kind::Kind::*;
use crate::parameters::Algorithm::{self, *};
use crate::problem::Problem;
use crate::slots::POOL;

/// Up to this many ranks that share slots, all write to all in one round. Beyond, log p rounds cost less.
const FEW_MATES: usize = 16;
/// Up to this many ranks, a tree saves the root too few messages to pay for its copies.
const FEW_RANKS: usize = 6;
/// From about this length, the bytes of a message cost more than the message.
const LONG: usize = 32 << 10;
/// The same for a block that Bruck's all-to-all sends log p times, or that passes two leaders.
const BRUCK_BLOCK: usize = 256;
const LEADERS_BLOCK: usize = 2 << 10;
/// Transports send about this much without asking the receiver.
const EAGER: usize = 64 << 10;
/// The most blocks that one leader sorts.
const LEADERS_BLOCKS: usize = 16 << 10;
/// The most that an algorithm may stage in one piece of scratch.
const STAGED: usize = 1 << 20;
/// Shorter pieces would spend more on their slots than on their bytes.
const SHORTEST_PIECE: usize = 1 << 10;

/// As a segment, leaves the data in one piece.
const WHOLE: usize = usize::MAX;

/// An algorithm, and how it is cut.
#[derive(Clone, Copy)]
pub struct Choice {
    pub algorithm: Algorithm,
    pub segment: usize,
    /// See [`Tree::levels`](crate::algorithm::tree::Tree::levels).
    pub levels: u32,
}

impl Problem<'_> {
    /// Whether all ranks share slots.
    pub fn is_near(&self) -> bool {
        self.shape.outline.has_slots && self.site.hosts.as_ref().is_some_and(|hosts| hosts.count() == 1)
    }

    /// Whether there are several hosts, of which one has several ranks.
    fn is_layered(&self) -> bool {
        self.site.hosts.as_ref().is_some_and(|hosts| hosts.count() > 1 && hosts.widest > 1)
    }

    /// Whether an algorithm is defined for this call.
    pub fn allows(&self, algorithm: Algorithm) -> bool {
        let (has_hosts, is_ordered) =
            self.site.hosts.as_ref().map_or((false, false), |it| (true, it.is_ordered));
        let may_group = is_ordered || has_hosts && self.shape.outline.commutative;
        match (self.kind, algorithm) {
            (Broadcast | Reduce | Barrier | Allreduce, Hosts | LargeHosts) => may_group,
            (ReduceScatter | ReduceScatterBlock, Hosts) => may_group,
            (Allgather | Allgatherv, Hosts) => is_ordered,
            (Alltoall, Hosts) => has_hosts,
            (Alltoall | Alltoallv, Pairwise) => self.is_in_place,
            (Alltoallv, Direct) => !self.is_in_place,
            (Broadcast, Tree | Pipeline)
            | (Reduce, Tree | Blocks)
            | (Barrier | Allreduce, Direct | Tree | Doubling | Halving | Blocks)
            | (ReduceScatter | ReduceScatterBlock | Gather | Scatter, Direct | Tree)
            | (Scan | Exscan, Doubling)
            | (Gatherv | Scatterv, Direct)
            | (Allgather | Allgatherv, Direct | Tree | Bruck | Ring)
            | (Alltoall, Direct | Bruck) => true,
            _ => false,
        }
    }

    /// The choice for this call if it had this [`Problem::len`].
    pub fn choose(&self, len: usize) -> Choice {
        let forced = self.site.tuning.forced.filter(|&forced| self.allows(forced));
        let algorithm = forced.unwrap_or_else(|| self.algorithm(len));
        let has_cheap_fan_out =
            self.shape.outline.has_slots && (self.is_near() || matches!(algorithm, Hosts | LargeHosts));
        // A parent takes its children's data one after the other. Where each must wait to be asked, many parents pay.
        let wants_few_messages = self.site.is_oversubscribed && !(self.kind == Reduce && len > EAGER);
        let levels = if has_cheap_fan_out || wants_few_messages { FEW_MATES.ilog2() } else { 1 };
        Choice { algorithm, segment: self.segment(algorithm), levels }
    }

    fn algorithm(&self, len: usize) -> Algorithm {
        let (size, segment) = (self.site.local.size, self.site.tuning.segment);
        let (is_near, is_crowded) = (self.is_near(), self.site.is_oversubscribed && size > 2);
        let (is_few, by_hosts) = (is_near && size <= FEW_MATES, self.is_layered() && self.allows(Hosts));
        let is_long = len >= LONG && len / self.shape.outline.element >= size;
        // What all ranks give together, and one on average.
        let (total, mean) =
            if self.kind == Allgatherv { (len, len / size) } else { (len.saturating_mul(size), len) };
        match self.kind {
            Broadcast if by_hosts && len > segment / 4 => LargeHosts,
            Reduce | Allreduce if by_hosts && is_long && self.shape.outline.has_slots => LargeHosts,
            Broadcast | Reduce | Barrier | Allreduce if by_hosts => Hosts,

            Broadcast if len > segment / 4 && size > 3 && !is_near && !is_crowded => Pipeline,
            Reduce if is_near && is_long && size > 2 && !is_crowded => Blocks,
            Broadcast | Reduce => Tree,

            Barrier | Allreduce if is_few && (size == 2 || total <= LONG) => Direct,
            Allreduce if is_few || is_near && is_long => Blocks,
            Barrier | Allreduce if is_crowded => Tree,
            Allreduce if is_long && (size > 2 || len >= segment) => Halving,
            Barrier | Allreduce | Scan | Exscan => Doubling,

            ReduceScatter | ReduceScatterBlock
                if is_few || size <= 3 || len / size >= LONG || len > segment =>
            {
                Direct
            }
            ReduceScatter | ReduceScatterBlock if by_hosts => Hosts,
            ReduceScatter | ReduceScatterBlock => Tree,

            Gather | Scatter
                if size > FEW_RANKS && !is_near && !is_crowded && mean < LONG && total <= STAGED =>
            {
                Tree
            }

            Allgather | Allgatherv if is_few || size <= 3 || is_near && mean >= LONG => Direct,
            Allgatherv if total > STAGED => Ring,
            Allgather | Allgatherv if by_hosts => Hosts,
            Allgather | Allgatherv if mean > LONG => Ring,
            Allgather | Allgatherv if is_crowded => Tree,
            Allgather | Allgatherv => Bruck,

            Alltoall if self.is_in_place && total > STAGED => Pairwise,
            Alltoall if is_few || size <= 3 || total > STAGED => Direct,
            Alltoall if (by_hosts || is_crowded && !is_near) && self.suits_leaders(len) => Hosts,
            Alltoall if size > FEW_RANKS && len <= BRUCK_BLOCK => Bruck,
            Alltoallv if self.is_in_place => Pairwise,
            _ => Direct,
        }
    }

    fn suits_leaders(&self, len: usize) -> bool {
        let blocks = self.site.hosts.as_ref().map_or(usize::MAX, |hosts| hosts.widest * self.site.local.size);
        blocks <= LEADERS_BLOCKS && len <= LEADERS_BLOCK && blocks * len <= STAGED
    }

    fn segment(&self, algorithm: Algorithm) -> usize {
        let (size, tuning) = (self.site.local.size, self.site.tuning);
        // Through slots, the pieces that a rank writes in one pass fill half of its pool at most.
        let piece = |count: usize| {
            Some(tuning.slot_limit.min(POOL / 2 / count).min(tuning.segment))
                .filter(|&piece| self.is_near() && piece >= SHORTEST_PIECE.min(tuning.segment))
        };
        match (self.kind, algorithm) {
            // One copy into the pool serves many readers. A single reader does better to copy from the buffer itself.
            (Broadcast, Tree) | (Allgather | Allgatherv, Direct) => {
                piece(1).filter(|_| size > 2).unwrap_or(WHOLE)
            }
            (Broadcast, Hosts) => WHOLE,
            (Broadcast, _) => tuning.segment / 4,
            (_, Halving) => tuning.segment * 4,
            (_, Blocks) => piece(size).map_or(tuning.segment, |piece| piece * size),
            (ReduceScatter | ReduceScatterBlock, Direct) => piece(size).unwrap_or(tuning.segment / 2),
            _ => piece(1).unwrap_or(tuning.segment),
        }
    }
}
