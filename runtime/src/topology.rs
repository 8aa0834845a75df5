//! The shape that a communicator's ranks form.

use rankwire_p2p::Error;

use crate::cart::Cart;
use crate::graph::{Adjacency, Graph};

/// The three kinds.
#[derive(Debug)]
pub enum Shape {
    /// A grid.
    Cart(Cart),
    /// A graph that every member holds whole.
    Graph(Graph),
    /// A graph of which each member holds only its own edges.
    Distributed,
}

/// A shape, and one rank's neighbours in it.
#[derive(Debug)]
pub struct Topology {
    /// What all ranks have in common.
    pub shape: Shape,
    /// In a grid, each dimension gives the rank before and then the one after, or the null rank past an edge.
    pub adjacency: Adjacency,
}

impl Topology {
    pub(crate) fn cart(cart: Cart, rank: i32) -> Result<Self, Error> {
        let pairs = (0..cart.dims().len()).map(|dim| cart.shift(rank, dim, 1).map(<[i32; 2]>::from));
        let neighbors = pairs.collect::<Result<Vec<_>, _>>()?.into_flattened();
        Ok(Self::symmetric(Shape::Cart(cart), neighbors))
    }

    pub(crate) fn graph(graph: Graph, rank: i32) -> Result<Self, Error> {
        let neighbors = graph.neighbors(rank)?.to_vec();
        Ok(Self::symmetric(Shape::Graph(graph), neighbors))
    }

    fn symmetric(shape: Shape, neighbors: Vec<i32>) -> Self {
        Self {
            shape,
            adjacency: Adjacency { sources: neighbors.clone(), destinations: neighbors, weights: None },
        }
    }
}
