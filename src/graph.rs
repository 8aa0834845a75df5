//! Ranks that are joined by directed edges.

use std::ops::Deref;

use rankwire_runtime::{Call, Edge};

use crate::{Communicator, Result};

/// A communicator in which each rank has sources and destinations, for
/// [`neighbor_all_to_all`](Communicator::neighbor_all_to_all) and its kin.
///
/// ```
/// # rankwire::run_local(3, |world| {
/// // Every rank feeds all lower ones.
/// let lower: Vec<_> = (0..world.rank()).collect();
/// let graph = world.graph(&lower)?;
/// assert!(graph.sources().iter().copied().eq(world.rank() + 1..3));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    communicator: Communicator,
    sources: Vec<usize>,
    destinations: Vec<usize>,
}

impl Communicator {
    /// A new communicator of the same ranks, in which this one has an edge to each of `destinations`. It is a
    /// collective, from which each rank learns its sources.
    ///
    /// A rank may be its own destination, and may name another several times.
    #[track_caller]
    pub fn graph(&self, destinations: &[usize]) -> Result<Graph> {
        // A rank that is out of range stays so, and is refused on all ranks.
        let edge = |&to| Edge {
            source: self.raw.rank(),
            destination: i32::try_from(to).unwrap_or(i32::MAX),
            weight: 0,
        };
        let edges: Vec<_> = destinations.iter().map(edge).collect();
        let raw = self.raw.dist_graph_create(&edges, false, &Call::here("graph"))?;
        let (sources, _) = raw.neighbors().expect("the communicator was made with a graph");
        let sources = sources.iter().map(|&rank| rank as usize).collect();
        Ok(Graph { communicator: Self::new(raw), sources, destinations: destinations.to_vec() })
    }
}

impl Graph {
    /// The ranks that have an edge to this one, lowest first.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// The ranks that this one has an edge to, as it gave them.
    pub fn destinations(&self) -> &[usize] {
        &self.destinations
    }
}

impl Deref for Graph {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}
