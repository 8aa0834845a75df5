//! Communicators made from the members of another.

use rankwire_coll::Team;
use rankwire_p2p::{Call, Context, Error, ErrorKind, Group, Request};
use rankwire_ptl::PeerId;

use super::members::Comm;

/// What a member tells the others when a communicator is split.
#[derive(Clone, Copy)]
pub(super) struct Bid {
    peer: PeerId,
    /// Negative for a member that stays out.
    color: i32,
    key: i32,
}

impl Comm {
    /// A communicator with the same members and topology, whose messages never meet this one's.
    pub fn dup(&self, call: &Call) -> Result<Self, Error> {
        self.collectives().agree(call).map(self.twin())
    }

    /// Starts a [`Comm::dup`]. `deliver` gets the communicator just before the request ends well,
    /// on any thread.
    pub fn idup(&self, deliver: impl FnOnce(Self) + Send + 'static) -> Request {
        let twin = self.twin();
        self.collectives().start_agreement(move |context| deliver(twin(context)))
    }

    /// A communicator of the ranks that give our `color`, ordered by `key` and then by rank.
    ///
    /// There is none for a rank without a color, nor in an intercommunicator for a color that only
    /// one group gives.
    pub fn split(&self, color: Option<i32>, key: i32, call: &Call) -> Result<Option<Self>, Error> {
        // A rank with a bad color still takes part, so that the others do not wait for it.
        let (context, bids) = self.bid(color.unwrap_or(-1), key, call)?;
        match color {
            None => Ok(None),
            Some(color @ ..0) => {
                Err(Error::new(ErrorKind::InvalidArgument, format!("color {color} is negative")))
            }
            Some(color) => Ok(self.select(context, &bids, |bid| bid.color == color)),
        }
    }

    /// A communicator of the ranks on our host that give a `key`, ordered by it and then by rank.
    pub fn split_shared(&self, key: Option<i32>, call: &Call) -> Result<Option<Self>, Error> {
        let Some(host) = self.of_host(call)? else { return Ok(None) };
        // The usual keys change no order, and then none need be gathered.
        if host.all(key == Some(0), call)? || host.all(key == Some(self.rank()), call)? {
            return Ok(Some(host));
        }
        host.split(key.map(|_| 0), key.unwrap_or(0), call)
    }

    /// A communicator of the members on our host, unless it would lack a whole group.
    fn of_host(&self, call: &Call) -> Result<Option<Self>, Error> {
        let (worker, context) = (self.worker(), self.collectives().agree(call)?);
        let remote = self.remote_group().map(|remote| worker.on_this_host(&remote)).transpose()?;
        Ok(self.of_groups(context, worker.on_this_host(&self.group())?, remote))
    }

    /// A communicator of `group`, for its members. All ranks call this, and in an intracommunicator
    /// they may give different groups that do not overlap.
    pub fn create(&self, group: &Group, call: &Call) -> Result<Option<Self>, Error> {
        let (ranks, rank) = (self.ranks_of(group), group.rank_of(self.worker().roster.me()));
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
        self.collectives().require_intra(call.name)?;
        if tag < 0 {
            return Err(Error::new(
                ErrorKind::InvalidTag,
                format!("tag {tag} is not from 0 to {}", i32::MAX),
            ));
        }
        let (worker, ranks) = (self.worker(), self.ranks_of(group)?);
        let Some(rank) = group.rank_of(worker.roster.me()) else { return Ok(None) };
        let context = self.collectives().agree_among(&ranks, rank as usize, tag, call)?;
        Ok(Some(Self::new(worker, context, rank, group.clone())))
    }

    /// A communicator of `group`, for its members. All ranks call this, with groups that are the same or share nobody.
    pub(super) fn of_part(&self, group: Group, call: &Call) -> Result<Option<Self>, Error> {
        let (context, rank) = (self.collectives().agree(call)?, group.rank_of(self.worker().roster.me()));
        Ok(rank.map(|rank| Self::new(self.worker(), context, rank, group)))
    }

    /// Agrees on a context, and gives the bids of all members of both groups. The communicators that come of them have
    /// no member in common, so that one context serves all.
    pub(super) fn bid(&self, color: i32, key: i32, call: &Call) -> Result<(Context, Vec<Bid>), Error> {
        let all =
            self.collectives().swap((i64::from(color) << 32 | i64::from(key as u32)).to_le_bytes(), call)?;
        let bids = all.into_iter().map(i64::from_le_bytes).zip(self.collectives().members().peers());
        let bids = bids.map(|(bid, peer)| Bid { peer, color: (bid >> 32) as i32, key: bid as i32 });
        Ok((self.collectives().agree(call)?, bids.collect()))
    }

    /// The communicator of the members whose bids are `chosen`, unless it lacks us or a whole group.
    fn select(&self, context: Context, bids: &[Bid], chosen: impl Fn(&Bid) -> bool) -> Option<Self> {
        let group = |team: Team| ordered(bids[team.places()].iter().copied().filter(&chosen).collect());
        let (ours, theirs) = self.collectives().teams();
        self.of_groups(context, group(ours), theirs.map(group))
    }

    /// The communicator of these parts of our groups, unless it lacks us or a whole group.
    fn of_groups(&self, context: Context, local: Group, remote: Option<Group>) -> Option<Self> {
        let (worker, leads) = (self.worker(), self.collectives().teams().0.first == 0);
        let rank = local.rank_of(worker.roster.me())?;
        match remote {
            None => Some(Self::new(worker, context, rank, local)),
            Some(remote) if remote.size() == 0 => None,
            Some(remote) => Some(Self::new_inter(worker, context, rank, (&local, remote), leads)),
        }
    }

    /// The rank in our own group of each member of `group`.
    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>, Error> {
        let ranks = group.translate(&(0..group.size()).collect::<Vec<_>>(), &self.group())?;
        let rank = |(index, rank): (usize, Option<i32>)| {
            rank.map(|rank| rank as usize).ok_or_else(|| {
                let message = format!("rank {index} of the group is not a member of the communicator");
                Error::new(ErrorKind::InvalidArgument, message)
            })
        };
        ranks.into_iter().enumerate().map(rank).collect()
    }
}

/// The members that made `bids`, by key, and in their present order within one key.
pub(super) fn ordered(mut bids: Vec<Bid>) -> Group {
    bids.sort_by_key(|bid| bid.key);
    Group::of(bids.into_iter().map(|bid| bid.peer))
}
