//! Graphs of ranks.

use rankwire_p2p::{Error, ErrorKind};

/// A graph that every member holds whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    index: Vec<i32>,
    edges: Vec<i32>,
}

impl Graph {
    /// The neighbours of rank `r` are those in `edges` from `index[r - 1]`, or the start, up to `index[r]`.
    pub fn new(index: &[i32], edges: &[i32]) -> Result<Self, Error> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
        let starts = std::iter::once(&0).chain(index);
        if let Some((rank, (start, end))) =
            starts.zip(index).enumerate().find(|(_, (start, end))| end < start)
        {
            return invalid(format!(
                "a graph's index must not fall, and does from {start} to {end} at node {rank}"
            ));
        }
        let count = index.last().map_or(0, |&count| count as usize);
        if count != edges.len() {
            return invalid(format!("a graph's index counts {count} edges, and there are {}", edges.len()));
        }
        let graph = Self { index: index.into(), edges: edges.into() };
        edges.iter().try_for_each(|&rank| graph.neighbors(rank).map(drop))?;
        Ok(graph)
    }

    /// For each rank, the number of edges of it and of all before it.
    pub fn index(&self) -> &[i32] {
        &self.index
    }

    /// The neighbours of all ranks, one after another.
    pub fn edges(&self) -> &[i32] {
        &self.edges
    }

    /// The number of ranks.
    pub fn size(&self) -> i32 {
        self.index.len() as i32
    }

    /// The neighbours of one rank.
    pub fn neighbors(&self, rank: i32) -> Result<&[i32], Error> {
        let &end = self.index.get(rank as usize).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidRank,
                format!("rank {rank} is not in a graph of size {}", self.size()),
            )
        })?;
        let start = if rank == 0 { 0 } else { self.index[rank as usize - 1] };
        Ok(&self.edges[start as usize..end as usize])
    }
}

/// The ranks that one gets data from and gives data to, in the order of their blocks in a neighbourhood collective.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjacency {
    /// Where its edges come from.
    pub sources: Vec<i32>,
    /// Where its edges lead.
    pub destinations: Vec<i32>,
    /// Those of the edges from the sources, and to the destinations, in a graph that has any.
    pub weights: Option<(Vec<i32>, Vec<i32>)>,
}

/// An edge of a distributed graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Edge {
    /// Where it comes from.
    pub source: i32,
    /// Where it leads.
    pub destination: i32,
    /// It means nothing to the library.
    pub weight: i32,
}
