//! Communicators with a grid or a graph that every member knows whole. Ranks keep their order.

use rankwire_p2p::{Call, Error, ErrorKind, Group};

use super::members::Comm;
use crate::cart::Cart;
use crate::graph::Graph;
use crate::topology::Topology;

impl Comm {
    /// A communicator whose ranks form `cart`. Ranks past its size get none.
    pub fn cart_create(&self, cart: Cart, call: &Call) -> Result<Option<Self>, Error> {
        self.collectives().require_intra(call.name)?;
        let periods = cart.periods().iter().map(|&wraps| wraps.into());
        self.require_alike("grids", cart.dims().iter().copied().chain(periods), call)?;
        let made =
            self.of_part(self.first_members(cart.size(), &format!("a grid of {:?}", cart.dims()))?, call)?;
        made.map(|comm| Topology::cart(cart, comm.rank()).map(|shape| comm.with_topology(shape))).transpose()
    }

    /// A communicator whose ranks form `graph`. Ranks past its size get none.
    pub fn graph_create(&self, graph: Graph, call: &Call) -> Result<Option<Self>, Error> {
        self.collectives().require_intra(call.name)?;
        self.require_alike("graphs", graph.index().iter().chain(graph.edges()).copied(), call)?;
        let made = self.of_part(self.first_members(graph.size(), "the graph")?, call)?;
        made.map(|comm| Topology::graph(graph, comm.rank()).map(|shape| comm.with_topology(shape)))
            .transpose()
    }

    /// The slice of this communicator's grid that holds us and has the dimensions marked in `keep`.
    pub fn cart_sub(&self, keep: &[bool], call: &Call) -> Result<Self, Error> {
        let cart = self.cart().ok_or_else(|| {
            let message = format!("{} needs a communicator with a Cartesian grid", call.name);
            Error::new(ErrorKind::InvalidArgument, message)
        })?;
        self.require_alike("dimensions to keep", keep.iter().map(|&kept| kept.into()), call)?;
        let (slice, ranks) = cart.slice(self.rank(), keep)?;
        let group = Group::of(ranks.filter_map(|rank| self.partners().peer(rank)));
        let comm = self.of_part(group, call)?.expect("a rank is in its own slice");
        Topology::cart(slice, comm.rank()).map(|shape| comm.with_topology(shape))
    }

    /// The first `needed` members, which `what` takes.
    fn first_members(&self, needed: i32, what: &str) -> Result<Group, Error> {
        match needed {
            0 => Ok(Group::default()),
            _ if needed <= self.size() => self.group().include_ranges(&[[0, needed - 1, 1]]),
            _ => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("{what} needs {needed} ranks, and the communicator has {}", self.size()),
            )),
        }
    }
}
