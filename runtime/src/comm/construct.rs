//! Communicators made from the members of another.

use std::collections::HashMap;
use std::sync::Arc;

use rankwire_pml::Context;

use super::Comm;
use crate::collective::Team;
use crate::{Call, Cart, Error, ErrorKind, Group, Request, Route};

/// What a member tells the others when a communicator is made.
#[derive(Clone, Copy)]
pub(super) struct Bid {
    pub route: Route,
    /// Negative for a member that stays out.
    pub color: i32,
    pub key: i32,
}

impl Comm {
    /// A communicator with the same members and grid, whose messages never meet this one's.
    pub fn dup(&self, call: &Call) -> Result<Self, Error> {
        let context = self.engine().new_context()?;
        let contexts = self.swap(context.0.to_le_bytes(), call)?;
        Ok(self.twin()(contexts.as_flattened()))
    }

    /// Starts a [`Comm::dup`]. `deliver` gets the communicator just before the request ends well,
    /// on any thread.
    pub fn idup(&self, deliver: impl FnOnce(Self) + Send + 'static) -> Result<Request, Error> {
        let (context, twin) = (self.engine().new_context()?, self.twin());
        self.start_swap(&context.0.to_le_bytes(), move |contexts| deliver(twin(contexts)))
    }

    /// What makes a duplicate from every member's new context.
    fn twin(&self) -> impl FnOnce(&[u8]) -> Self + Send + use<> {
        let (channel, cart) = (Arc::clone(&self.collectives), self.cart.clone());
        let (rank, local, remote) = (self.rank(), self.local, self.remote);
        move |contexts| {
            let routes: Arc<[Route]> = (channel.routes().iter().zip(contexts.as_chunks().0))
                .map(|(route, &bytes)| Route { context: Context(u32::from_le_bytes(bytes)), ..*route })
                .collect();
            let (engine, ours) = (channel.engine(), &routes[local.places()]);
            match remote {
                Some(remote) => {
                    Self::new_inter(engine, rank, ours, &routes[remote.places()], local.first == 0)
                }
                None => Self { cart, ..Self::new(engine, ours[rank as usize].context, rank, routes) },
            }
        }
    }

    /// A communicator of the ranks that give our `color`, ordered by `key` and then by rank.
    ///
    /// There is none for a rank without a color, nor in an intercommunicator for a color that only
    /// one group gives.
    pub fn split(&self, color: Option<i32>, key: i32, call: &Call) -> Result<Option<Self>, Error> {
        // A rank with a bad color still takes part, so that the others do not wait for it.
        let bids = self.bid(color.unwrap_or(-1), key, call)?;
        match color {
            None => Ok(None),
            Some(color @ ..0) => {
                Err(Error::new(ErrorKind::InvalidArgument, format!("color {color} is negative")))
            }
            Some(color) => Ok(self.select(&bids, |bid| bid.color == color)),
        }
    }

    /// A communicator of the ranks on our host that give a `key`, ordered by it and then by rank.
    pub fn split_shared(&self, key: Option<i32>, call: &Call) -> Result<Option<Self>, Error> {
        let mut bids = self.bid(if key.is_some() { 0 } else { -1 }, key.unwrap_or(0), call)?;
        if key.is_none() {
            return Ok(None);
        }
        for bid in &mut bids {
            if bid.color == 0 && !self.engine().is_local(bid.route.peer)? {
                bid.color = -1;
            }
        }
        Ok(self.select(&bids, |bid| bid.color == 0))
    }

    /// A communicator of `group`, for its members. All ranks call this, and in an intracommunicator
    /// they may give different groups that do not overlap.
    pub fn create(&self, group: &Group, call: &Call) -> Result<Option<Self>, Error> {
        let (ranks, rank) = (self.ranks_of(group), group.rank_of(self.engine().roster.me()));
        let color = match (&ranks, rank) {
            (Ok(_), Some(_)) if self.is_inter() => Some(0),
            (Ok(ranks), Some(_)) => Some(ranks[0] as i32),
            _ => None,
        };
        let made = self.split(color, rank.unwrap_or(0), call)?;
        ranks?;
        if made.as_ref().is_some_and(|comm| comm.group() != *group) {
            let message = format!("the members of a group gave different groups to {}", call.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(made)
    }

    /// As [`Comm::create`], but only the members of `group` need call it. `tag` keeps apart the
    /// calls that threads make at one time.
    pub fn create_group(&self, group: &Group, tag: i32, call: &Call) -> Result<Option<Self>, Error> {
        self.require_intra(call.name)?;
        if tag < 0 {
            return Err(Error::new(
                ErrorKind::InvalidTag,
                format!("tag {tag} is not from 0 to {}", i32::MAX),
            ));
        }
        let (engine, ranks) = (self.engine(), self.ranks_of(group)?);
        let Some(rank) = group.rank_of(engine.roster.me()) else { return Ok(None) };
        let context = engine.new_context()?;
        let contexts = self.swap_among(&ranks, rank as usize, tag, context.0.to_le_bytes(), call)?;
        let routes = (group.peers().iter().zip(contexts))
            .map(|(&peer, bytes)| Route { peer, context: Context(u32::from_le_bytes(bytes)) });
        Ok(Some(Self::new(engine, context, rank, routes.collect())))
    }

    /// A communicator whose ranks form `cart`, in their present order. Ranks past its size get none.
    pub fn cart_create(&self, cart: Cart, call: &Call) -> Result<Option<Self>, Error> {
        self.require_intra(call.name)?;
        if cart.size() > self.size() {
            let (dims, needed, size) = (cart.dims(), cart.size(), self.size());
            let message = format!("a grid of {dims:?} needs {needed} ranks, and the communicator has {size}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let made = self.split((self.rank() < cart.size()).then_some(0), 0, call)?;
        if made.as_ref().is_some_and(|comm| comm.size() != cart.size()) {
            let message = format!("the ranks gave different grids to {}", call.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(made.map(|comm| Self { cart: Some(cart), ..comm }))
    }

    /// The slice of this communicator's grid that holds us and has the dimensions marked in `keep`.
    pub fn cart_sub(&self, keep: &[bool], call: &Call) -> Result<Self, Error> {
        let invalid = |what| Error::new(ErrorKind::InvalidArgument, format!("{} {what}", call.name));
        let cart = self.cart().ok_or_else(|| invalid("needs a communicator with a Cartesian grid"))?;
        let (slice, origin) = cart.slice(self.rank(), keep)?;
        let made = self.split(Some(origin), 0, call)?.filter(|comm| comm.size() == slice.size());
        let comm = made.ok_or_else(|| invalid("was told to keep different dimensions on different ranks"))?;
        Ok(Self { cart: Some(slice), ..comm })
    }

    /// Takes a new context, and gives the bids of all members of both groups.
    pub(super) fn bid(&self, color: i32, key: i32, call: &Call) -> Result<Vec<Bid>, Error> {
        let mut ours = [0; 12];
        let context = self.engine().new_context()?;
        ours.copy_from_slice([context.0, color as u32, key as u32].map(u32::to_le_bytes).as_flattened());
        let all = self.swap(ours, call)?;
        let bids = all.iter().zip(self.collectives.routes().iter()).map(|(bytes, route)| {
            let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
            Bid {
                route: Route { context: Context(word(0)), ..*route },
                color: word(1) as i32,
                key: word(2) as i32,
            }
        });
        Ok(bids.collect())
    }

    /// The communicator of the members whose bids are `chosen`, unless it lacks us or a whole group.
    fn select(&self, bids: &[Bid], chosen: impl Fn(&Bid) -> bool) -> Option<Self> {
        let routes = |team: Team| ordered(bids[team.places()].iter().copied().filter(&chosen).collect());
        let (engine, local) = (self.engine(), routes(self.local));
        let rank = local.iter().position(|route| route.peer == engine.roster.me())?;
        match self.remote.map(routes) {
            None => Some(Self::new(engine, local[rank].context, rank as i32, local.into())),
            Some(remote) if remote.is_empty() => None,
            Some(remote) => {
                Some(Self::new_inter(engine, rank as i32, &local, &remote, self.local.first == 0))
            }
        }
    }

    /// The rank in our own group of each member of `group`.
    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>, Error> {
        let ranks: HashMap<_, _> =
            self.routes_of(self.local).iter().map(|route| route.peer).zip(0..).collect();
        let rank = |(index, peer)| {
            ranks.get(peer).copied().ok_or_else(|| {
                let message = format!("rank {index} of the group is not a member of the communicator");
                Error::new(ErrorKind::InvalidArgument, message)
            })
        };
        group.peers().iter().enumerate().map(rank).collect()
    }
}

/// The routes of `bids` by key, and in their present order within one key.
pub(super) fn ordered(mut bids: Vec<Bid>) -> Vec<Route> {
    bids.sort_by_key(|bid| bid.key);
    bids.into_iter().map(|bid| bid.route).collect()
}
