//! Simulated communicators, and the calls of their ranks.

use std::sync::Arc;

use rankwire_p2p::Placement;
use rankwire_ptl::Values;

use crate::kind::Kind::{self, *};
use crate::parameters::{PARAMETERS, Tuning};
use crate::problem::Problem;
use crate::schedule::Schedule;
use crate::shape::{Outline, Shape};
use crate::site::{Hosts, Site, Team};

/// One collective on all ranks of an intracommunicator.
pub struct Job {
    pub site: Site,
    pub outline: Outline,
    pub in_place: bool,
    /// The elements in a block. In an uneven collective, that is the most.
    pub count: usize,
}

impl Job {
    pub fn new(kind: Kind, hosts: Vec<u32>, count: usize, element: usize) -> Self {
        let site = Site {
            local: Team { first: 0, size: hosts.len() },
            rank: 0,
            remote: None,
            hosts: Some(Arc::new(Hosts::new(Placement::of(hosts), 0))),
            is_oversubscribed: false,
            is_strict: false,
            tuning: Tuning::new(&Values::new("coll", PARAMETERS), false),
        };
        let outline = Outline {
            kind,
            root: 0,
            element,
            commutative: true,
            is_blocking: true,
            has_slots: true,
            is_grid: false,
        };
        Self { site, outline, in_place: false, count }
    }

    pub fn size(&self) -> usize {
        self.site.local.size
    }

    /// The length of the block that goes from one rank to another.
    pub fn block(&self, from: usize, to: usize) -> usize {
        let key = match self.outline.kind {
            Gatherv | Allgatherv => from,
            Scatterv | ReduceScatter => to,
            Alltoallv if self.in_place => from + to,
            Alltoallv => from + 3 * to,
            _ => return self.count * self.outline.element,
        };
        self.count * ((key + 2) % 4) / 3 * self.outline.element
    }

    pub fn works_in_place(&self, rank: usize) -> bool {
        let kind = self.outline.kind;
        self.in_place
            && !matches!(kind, Barrier | Broadcast)
            && (!kind.has_root() || rank == self.outline.root as usize)
    }

    pub fn shape(&self, rank: usize) -> Shape {
        let (kind, root, ranks) = (self.outline.kind, self.outline.root as usize, 0..self.size());
        let side = |len: &dyn Fn(usize) -> usize| match kind.is_uneven() {
            true => ranks.clone().map(len).collect(),
            false => vec![ranks.clone().map(len).sum()],
        };
        let (to_all, from_all) =
            (|| side(&|to| self.block(rank, to)), || side(&|from| self.block(from, rank)));
        let (to_root, from_root) = (vec![self.block(rank, root)], vec![self.block(root, rank)]);
        let (mut send, mut recv) = match kind {
            Barrier => (vec![], vec![]),
            Broadcast => (vec![], from_root),
            Reduce | Gather | Gatherv if rank != root => (to_root, vec![]),
            Scatter | Scatterv if rank != root => (vec![], from_root),
            Reduce | Allreduce | Scan | Exscan => (to_root, from_root),
            ReduceScatter | ReduceScatterBlock => {
                (to_all(), if self.in_place { to_all() } else { from_root })
            }
            Gather | Gatherv | Allgather | Allgatherv => (to_root, from_all()),
            Scatter | Scatterv => (to_all(), from_root),
            _ => (to_all(), from_all()),
        };
        if self.works_in_place(rank) {
            if matches!(kind, Scatter | Scatterv) { &mut recv } else { &mut send }.clear();
        }
        let lens = ranks.take_while(|_| kind == ReduceScatter).map(|to| self.block(rank, to)).collect();
        Shape { outline: self.outline, send, recv, lens, sources: vec![], destinations: vec![] }
    }

    pub fn with_problem<R>(&self, rank: usize, look: impl FnOnce(&Problem<'_>) -> R) -> R {
        let hosts = self.site.hosts.as_deref().map(|hosts| Arc::new(hosts.clone().seen_by(rank)));
        look(&Problem::new(&self.shape(rank), &Site { rank, hosts, ..self.site.clone() }, "test").unwrap())
    }

    pub fn schedule(&self, rank: usize) -> Schedule {
        self.with_problem(rank, |problem| problem.schedule())
    }
}
