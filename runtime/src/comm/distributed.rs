//! Communicators with a graph of which each member holds only its own edges. Ranks keep their order.

use rankwire_p2p::{Buffer, Call, Error, ErrorKind, NULL_RANK};
use serde::{Deserialize, Serialize};

use super::members::Comm;
use crate::graph::{Adjacency, Edge};
use crate::topology::{Shape, Topology};

/// An edge on its way to one of its ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Parcel {
    edge: Edge,
    is_for_source: bool,
    /// The rank that named the edge, and its place in that one's list.
    origin: (i32, usize),
}

impl Parcel {
    fn addressee(&self) -> i32 {
        if self.is_for_source { self.edge.source } else { self.edge.destination }
    }
}

impl Comm {
    /// A communicator in which each rank has the neighbours that it names. Both ends must name each edge.
    pub fn dist_graph_create_adjacent(&self, adjacency: Adjacency, call: &Call) -> Result<Self, Error> {
        self.collectives().require_intra(call.name)?;
        let ranks =
            adjacency.sources.iter().chain(&adjacency.destinations).filter(|&&rank| rank != NULL_RANK);
        let weights = adjacency.weights.iter().flat_map(|(from, to)| from.iter().chain(to));
        self.share_failure(self.check_edges(ranks.copied(), weights.copied()), call)?;
        if self.worker().is_strict() {
            self.check_both_ends(&adjacency, call)?;
        }
        Ok(self.dup(call)?.with_topology(Topology { shape: Shape::Distributed, adjacency }))
    }

    /// A communicator with the `edges` that all ranks name, each any that it likes.
    ///
    /// A rank's neighbours are in the order of the ranks that named their edges, and then of those ranks' lists.
    pub fn dist_graph_create(&self, edges: &[Edge], is_weighted: bool, call: &Call) -> Result<Self, Error> {
        self.collectives().require_intra(call.name)?;
        let ranks = edges.iter().flat_map(|edge| [edge.source, edge.destination]);
        self.share_failure(self.check_edges(ranks, edges.iter().map(|edge| edge.weight)), call)?;
        let parcels = edges.iter().enumerate().flat_map(|(place, &edge)| {
            [true, false].map(|is_for_source| Parcel { edge, is_for_source, origin: (self.rank(), place) })
        });
        let comm = self.dup(call)?;
        let mut parcels = self.share_failure(comm.deliver(parcels.collect(), call), call)?;
        parcels.sort_unstable_by_key(|parcel| parcel.origin);
        let side = |is_ours| parcels.iter().filter(move |it| it.is_for_source == is_ours).map(|it| it.edge);
        let (sources, from) = side(false).map(|edge| (edge.source, edge.weight)).unzip();
        let (destinations, to) = side(true).map(|edge| (edge.destination, edge.weight)).unzip();
        let adjacency = Adjacency { sources, destinations, weights: is_weighted.then_some((from, to)) };
        Ok(comm.with_topology(Topology { shape: Shape::Distributed, adjacency }))
    }

    fn check_edges(
        &self,
        mut ranks: impl Iterator<Item = i32>,
        mut weights: impl Iterator<Item = i32>,
    ) -> Result<(), Error> {
        if let Some(rank) = ranks.find(|rank| !(0..self.size()).contains(rank)) {
            let message =
                format!("an edge has rank {rank}, which is not in a communicator of size {}", self.size());
            return Err(Error::new(ErrorKind::InvalidRank, message));
        }
        weights.find(|&weight| weight < 0).map_or(Ok(()), |weight| {
            Err(Error::new(ErrorKind::InvalidArgument, format!("an edge has the negative weight {weight}")))
        })
    }

    /// Fails on all ranks if an edge is named by only one of its ends.
    fn check_both_ends(&self, adjacency: &Adjacency, call: &Call) -> Result<(), Error> {
        let destinations = adjacency.destinations.iter().filter(|&&rank| rank != NULL_RANK);
        let parcels = destinations.map(|&destination| {
            let edge = Edge { source: self.rank(), destination, weight: 0 };
            Parcel { edge, is_for_source: false, origin: (0, 0) }
        });
        let outcome = self.dup(call)?.deliver(parcels.collect(), call).and_then(|parcels| {
            let mut actual: Vec<_> = parcels.iter().map(|parcel| parcel.edge.source).collect();
            let mut named: Vec<_> =
                adjacency.sources.iter().copied().filter(|&rank| rank != NULL_RANK).collect();
            actual.sort_unstable();
            named.sort_unstable();
            if actual == named {
                return Ok(());
            }
            let what = format!("names the sources {named:?}, and is a destination of {actual:?}");
            Err(Error::new(ErrorKind::InvalidArgument, format!("{}: rank {} {what}", call.name, self.rank())))
        });
        self.share_failure(outcome, call)
    }

    /// Gives each rank of a new communicator the parcels for it.
    ///
    /// In step `k` a parcel moves `2^k` ranks up if its remaining distance has that bit. So a rank talks to only
    /// `2 log p` others, and need not know who has anything for it.
    fn deliver(&self, mut held: Vec<Parcel>, call: &Call) -> Result<Vec<Parcel>, Error> {
        let (rank, size) = (i64::from(self.rank()), i64::from(self.size()));
        let mut outcome = Ok(());
        for hop in (0..).map(|step| 1 << step).take_while(|&hop| hop < size) {
            let moves =
                |parcel: &mut Parcel| (i64::from(parcel.addressee()) - rank).rem_euclid(size) & hop != 0;
            let leaving: Vec<_> = held.extract_if(.., moves).collect();
            let [to, from] = [rank + hop, rank - hop].map(|rank| rank.rem_euclid(size) as i32);
            // After a failure the other steps are still taken, or their partners would wait for ever.
            outcome = outcome.and(self.pass(&leaving, to, from, call).map(|arrived| held.extend(arrived)));
        }
        outcome.map(|()| held)
    }

    fn pass(&self, parcels: &[Parcel], to: i32, from: i32, call: &Call) -> Result<Vec<Parcel>, Error> {
        let (channel, sent) = (self.annex(), postcard::to_stdvec(parcels).expect("a vector takes any edges"));
        // SAFETY: `sent` outlives the request, which `finish` ends below whatever happens between.
        let sending = unsafe { channel.isend(to, 0, Buffer::of(&sent)) };
        let arrived = channel.probe(from, 0, call).and_then(|found| {
            let mut bytes = vec![0; found.len];
            // SAFETY: the call ends the loan of a live vector.
            unsafe { channel.recv(from, 0, Buffer::of_mut(&mut bytes), call) }?;
            let damaged =
                |_| Error::new(ErrorKind::PeerLost, format!("the edges from rank {from} are damaged"));
            postcard::from_bytes(&bytes).map_err(damaged)
        });
        sending.and_then(|request| self.worker().finish(request, call)).and(arrived)
    }
}
