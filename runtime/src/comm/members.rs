//! A communicator and its members.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rankwire_coll::{Collectives, Team};
use rankwire_p2p::{Channel, Context, Error, Group, Purpose, Similarity, Worker};

use crate::cart::Cart;
use crate::topology::{Shape, Topology};

/// A group of ranks, with a channel for the program's messages, and its collectives.
///
/// All members call its collectives and constructors in one order, and one at a time.
pub struct Comm {
    messages: Channel,
    annex: OnceLock<Box<Channel>>,
    collectives: Collectives,
    /// Our own.
    group: Group,
    topology: Option<Arc<Topology>>,
}

impl Comm {
    /// The communicators of all of a job's ranks, and of this one alone, for a worker that has no other yet.
    pub(crate) fn predefined(worker: &Arc<Worker>) -> Result<(Self, Self), Error> {
        let facts = worker.roster.facts();
        let everyone = Self::new(worker, worker.new_context()?, facts.rank as i32, Group::world(facts.size));
        Ok((everyone, Self::new(worker, worker.new_context()?, 0, Group::of([worker.roster.me()]))))
    }

    /// A communicator in which we are `rank`. All members have agreed on `context`.
    pub(super) fn new(worker: &Arc<Worker>, context: Context, rank: i32, group: Group) -> Self {
        let teams = (Team { first: 0, size: group.size() as usize }, None);
        Self::assemble(worker, context, rank, [group.clone(), group.clone(), group], teams)
    }

    /// An intercommunicator in which we are `rank` of `local`. It sends nothing. `leads` is true in all of one
    /// group, and false in all of the other.
    pub fn new_inter(
        worker: &Arc<Worker>,
        context: Context,
        rank: i32,
        (local, remote): (&Group, Group),
        leads: bool,
    ) -> Self {
        let (first, second) = if leads { (local, &remote) } else { (&remote, local) };
        let both = first.followed_by(second);
        let low = Team { first: 0, size: first.size() as usize };
        let high = Team { first: low.size, size: second.size() as usize };
        let teams = if leads { (low, Some(high)) } else { (high, Some(low)) };
        Self::assemble(worker, context, rank, [local.clone(), remote, both], teams)
    }

    fn assemble(
        worker: &Arc<Worker>,
        context: Context,
        rank: i32,
        [group, partners, members]: [Group; 3],
        (local, remote): (Team, Option<Team>),
    ) -> Self {
        let channel = Channel::new(worker, context, local.first as i32 + rank, members, Purpose::Collectives);
        Self {
            messages: Channel::new(worker, context, rank, partners, Purpose::Messages),
            annex: OnceLock::new(),
            collectives: Collectives::new(channel, local, remote),
            group,
            topology: None,
        }
    }

    /// Gives the program's messages other contexts than the collectives: one to receive in, and one to send in. An
    /// intercommunicator with one rank in both of its groups needs that.
    pub(crate) fn direct_messages(&mut self, incoming: Context, outgoing: Context) {
        let partners = self.partners().clone();
        self.messages = Channel::new(self.worker(), incoming, self.rank(), partners, Purpose::Messages);
        self.messages.send_in(outgoing);
    }

    /// What makes a duplicate from its context. It shares our groups.
    pub(super) fn twin(&self) -> impl FnOnce(Context) -> Self + Send + use<> {
        let groups = [&self.group, self.partners(), self.collectives.members()].map(Group::clone);
        let (worker, rank, teams) = (Arc::clone(self.worker()), self.rank(), self.collectives.teams());
        let topology = self.topology.clone();
        move |context| Self { topology, ..Self::assemble(&worker, context, rank, groups, teams) }
    }

    pub(super) fn with_topology(self, topology: Topology) -> Self {
        Self { topology: Some(Arc::new(topology)), ..self }
    }

    /// See [`Channel::annex`]. It is made at its first use, and messages that come before that wait like any others.
    pub(super) fn annex(&self) -> &Channel {
        self.annex.get_or_init(|| Box::new(self.messages.annex()))
    }

    /// Its collectives.
    #[inline]
    pub fn collectives(&self) -> &Collectives {
        &self.collectives
    }

    /// The number of ranks in our own group.
    #[inline]
    pub fn size(&self) -> i32 {
        self.group.size()
    }

    /// The number of ranks in the other group, if this is an intercommunicator.
    pub fn remote_size(&self) -> Option<i32> {
        self.is_inter().then(|| self.partners().size())
    }

    /// Whether this is an intercommunicator.
    pub fn is_inter(&self) -> bool {
        self.collectives.teams().1.is_some()
    }

    /// Our own group.
    pub fn group(&self) -> Group {
        self.group.clone()
    }

    /// The other group, if this is an intercommunicator.
    pub fn remote_group(&self) -> Option<Group> {
        self.is_inter().then(|| self.partners().clone())
    }

    /// The grid that the ranks form, if they do.
    pub fn cart(&self) -> Option<&Cart> {
        if let Shape::Cart(cart) = &self.topology()?.shape { Some(cart) } else { None }
    }

    /// The grid or graph that the ranks form, if they do.
    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    /// Our sources and our destinations in that.
    pub fn neighbors(&self) -> Option<(&[i32], &[i32])> {
        self.topology().map(|Topology { adjacency, .. }| (&*adjacency.sources, &*adjacency.destinations))
    }

    /// Ends this rank's whole job with a failure.
    pub fn abort(&self, code: i32) -> ! {
        self.worker().flush_trace();
        self.worker().roster.membership.abort(code)
    }

    /// How alike two communicators are.
    pub fn compare(&self, other: &Self) -> Similarity {
        if std::ptr::eq(self, other) {
            return Similarity::Identical;
        }
        let remote = match (self.remote_group(), other.remote_group()) {
            (None, None) => Similarity::Identical,
            (Some(ours), Some(theirs)) => ours.compare(&theirs),
            _ => Similarity::Unequal,
        };
        self.group().compare(&other.group()).max(remote).max(Similarity::Congruent)
    }
}

impl Deref for Comm {
    type Target = Channel;

    #[inline]
    fn deref(&self) -> &Channel {
        &self.messages
    }
}
