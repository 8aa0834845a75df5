//! Communicators.

mod construct;
mod inter;

use std::ops::Deref;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use rankwire_pml::Context;

use crate::collective::{Team, hub};
use crate::{Cart, Channel, Engine, Error, ErrorKind, Group, Purpose, Route, Similarity};

/// A group of ranks, with a channel for the program's messages and one for collectives.
///
/// All members call its collectives and constructors in one order, and one at a time.
pub struct Comm {
    messages: Channel,
    /// Spans both groups of an intercommunicator, in an order on which they agree.
    pub(crate) collectives: Arc<Channel>,
    /// Our group's place in `collectives`.
    pub(crate) local: Team,
    /// The other group's place, in an intercommunicator.
    pub(crate) remote: Option<Team>,
    /// How many collectives have been started.
    pub(crate) sequence: AtomicU32,
    /// Whether blocking barriers and short all-reduces go through one rank.
    pub(crate) has_hub: bool,
    cart: Option<Cart>,
    annex: OnceLock<Box<Annex>>,
}

/// Twins of a communicator's channels, in contexts of their own, for the library's messages that carry a tag of
/// the program's. Those tags take all 31 bits, so none is left to keep such messages apart from others.
pub(crate) struct Annex {
    pub messages: Channel,
    pub collectives: Channel,
}

/// Tells an annex's contexts from its communicator's. [`Engine::new_context`] stays below it.
const ANNEX: u32 = 1 << 31;

impl Comm {
    /// A communicator in which we are `rank`. `context` is ours, from [`Engine::new_context`].
    pub fn new(engine: &Arc<Engine>, context: Context, rank: i32, routes: Arc<[Route]>) -> Self {
        let channel = |purpose| Channel::new(Arc::clone(engine), context, rank, Arc::clone(&routes), purpose);
        Self {
            messages: channel(Purpose::Messages),
            collectives: Arc::new(channel(Purpose::Collectives)),
            local: Team { first: 0, size: routes.len() },
            remote: None,
            sequence: AtomicU32::new(0),
            has_hub: hub::suits(engine.roster.facts(), &routes),
            cart: None,
            annex: OnceLock::new(),
        }
    }

    /// An intercommunicator in which we are `rank` of `local`. It sends nothing.
    ///
    /// Each route has the context that its process took from [`Engine::new_context`] for this
    /// communicator. `leads` is true in all of one group, and false in all of the other.
    pub fn new_inter(
        engine: &Arc<Engine>,
        rank: i32,
        local: &[Route],
        remote: &[Route],
        leads: bool,
    ) -> Self {
        let context = local[rank as usize].context;
        let (both, ours, theirs) =
            if leads { ([local, remote], 0, local.len()) } else { ([remote, local], remote.len(), 0) };
        let channel =
            |rank, routes, purpose| Channel::new(Arc::clone(engine), context, rank, routes, purpose);
        Self {
            messages: channel(rank, remote.into(), Purpose::Messages),
            collectives: Arc::new(channel(ours as i32 + rank, both.concat().into(), Purpose::Collectives)),
            local: Team { first: ours, size: local.len() },
            remote: Some(Team { first: theirs, size: remote.len() }),
            sequence: AtomicU32::new(0),
            has_hub: false,
            cart: None,
            annex: OnceLock::new(),
        }
    }

    /// The number of ranks in our own group.
    #[inline]
    pub fn size(&self) -> i32 {
        self.local.size as i32
    }

    /// The number of ranks in the other group, if this is an intercommunicator.
    pub fn remote_size(&self) -> Option<i32> {
        self.remote.map(|team| team.size as i32)
    }

    /// Whether this is an intercommunicator.
    pub fn is_inter(&self) -> bool {
        self.remote.is_some()
    }

    /// Our own group.
    pub fn group(&self) -> Group {
        self.group_of(self.local)
    }

    /// The other group, if this is an intercommunicator.
    pub fn remote_group(&self) -> Option<Group> {
        self.remote.map(|team| self.group_of(team))
    }

    /// The grid that the ranks form, if they do.
    pub fn cart(&self) -> Option<&Cart> {
        self.cart.as_ref()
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

    /// It is made at its first use. Messages that come before that wait like any others.
    pub(crate) fn annex(&self) -> &Annex {
        let moved = |context: Context| Context(context.0 | ANNEX);
        let twin = |channel: &Channel, purpose| {
            let routes =
                channel.routes().iter().map(|route| Route { context: moved(route.context), ..*route });
            let (engine, context) = (Arc::clone(self.engine()), moved(self.context()));
            Channel::new(engine, context, channel.rank(), routes.collect(), purpose)
        };
        self.annex.get_or_init(|| {
            Box::new(Annex {
                messages: twin(&self.messages, Purpose::Messages),
                collectives: twin(&self.collectives, Purpose::Collectives),
            })
        })
    }

    fn routes_of(&self, team: Team) -> &[Route] {
        &self.collectives.routes()[team.places()]
    }

    fn group_of(&self, team: Team) -> Group {
        Group::of(self.routes_of(team).iter().map(|route| route.peer))
    }

    pub(crate) fn require_intra(&self, what: &str) -> Result<(), Error> {
        if self.is_inter() {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("{what} is not defined on an intercommunicator; merge its groups first"),
            ));
        }
        Ok(())
    }
}

impl Deref for Comm {
    type Target = Channel;

    #[inline]
    fn deref(&self) -> &Channel {
        &self.messages
    }
}
