//! The members of a communicator, as its collectives see them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rankwire_p2p::{Channel, Error, ErrorKind, Facts, Group, NULL_RANK};

use crate::plan::{Seat, Team};
use crate::tag::{KIND_BITS, Kind, PARTIAL};

/// As the root on an intercommunicator, says that this rank is it. The rest of its group gives
/// [`NULL_RANK`], and the other group gives its rank. This is the standard ABI's value.
pub const ROOT: i32 = -4;

/// Without a hub, fewer ranks take two steps at most anyway.
const FEWEST_RANKS: i32 = 5;
const FEWEST_RANKS_PER_CORE: u32 = 3;
/// The hub works alone, while the other cores wait.
const MOST_CORES: u32 = 8;

/// Whether a communicator of these members uses a hub. All of them come to the same answer.
fn suits_hub(facts: &Facts, group: &Group) -> bool {
    facts.one_host
        && facts.cores <= MOST_CORES
        && facts.size >= FEWEST_RANKS_PER_CORE * facts.cores
        && group.size() >= FEWEST_RANKS
        && group.peers().all(|peer| peer.0 < facts.size)
}

/// The collectives of one communicator. All members call them in one order, and one at a time.
pub struct Collectives {
    /// Spans both groups of an intercommunicator, in an order on which they agree.
    pub(crate) channel: Arc<Channel>,
    pub(crate) annex: OnceLock<Channel>,
    /// Our group's place in `channel`.
    pub(crate) local: Team,
    /// The other group's place, in an intercommunicator.
    pub(crate) remote: Option<Team>,
    /// How many have been started.
    sequence: AtomicU32,
    /// Whether blocking barriers and short all-reduces go through one rank.
    pub(crate) has_hub: bool,
}

/// Our part in a collective that has a root.
#[derive(Clone, Copy)]
pub enum Role {
    /// This is an intracommunicator, and the root has this rank.
    Within(usize),
    /// We are the root, and serve the other group.
    Root(Team),
    /// The root is in the other group, at this place.
    Across(usize),
    /// Another rank of our group is the root.
    Idle,
}

impl Collectives {
    /// `channel` is for collectives. It spans the `local` team, and the `remote` one if there is one.
    pub fn new(channel: Channel, local: Team, remote: Option<Team>) -> Self {
        let has_hub = remote.is_none() && suits_hub(channel.worker().roster.facts(), channel.partners());
        let (annex, sequence) = Default::default();
        Self { channel: Arc::new(channel), annex, local, remote, sequence, has_hub }
    }

    /// The members of both groups, by place.
    pub fn members(&self) -> &Group {
        self.channel.partners()
    }

    /// The places of our own group, and of the other one if there is one.
    #[inline]
    pub fn teams(&self) -> (Team, Option<Team>) {
        (self.local, self.remote)
    }

    /// Fails on an intercommunicator, on which `what` is not defined.
    pub fn require_intra(&self, what: &str) -> Result<(), Error> {
        if self.is_inter() {
            let message = format!("{what} is not defined on an intercommunicator; merge its groups first");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }

    pub(crate) fn is_inter(&self) -> bool {
        self.remote.is_some()
    }

    /// Our rank in our own group.
    #[inline]
    pub(crate) fn rank(&self) -> i32 {
        self.channel.rank() - self.local.first as i32
    }

    /// The tag of the next collective. No other within 2^26 of it has the same.
    #[inline(always)]
    pub(crate) fn next_tag(&self, kind: Kind) -> i32 {
        // Collectives start one at a time, so this needs no atomic addition.
        let number = self.sequence.load(Relaxed);
        self.sequence.store(number.wrapping_add(1), Relaxed);
        (number << KIND_BITS | kind as u32) as i32 & (PARTIAL - 1)
    }

    #[inline]
    pub(crate) fn seat(&self) -> Seat {
        Seat { team: self.local, rank: self.rank() as usize }
    }

    /// Our seat among the members of both groups.
    #[inline]
    pub(crate) fn seat_among_all(&self) -> Seat {
        let team = Team { first: 0, size: self.channel.partners().size() as usize };
        Seat { team, rank: self.channel.rank() as usize }
    }

    /// The ranks whose data we get: the other group, if there is one.
    pub(crate) fn partners(&self) -> Team {
        self.remote.unwrap_or(self.local)
    }

    #[inline]
    pub(crate) fn role(&self, root: i32) -> Result<Role, Error> {
        let size = self.partners().size;
        match self.remote {
            None if (root as usize) < size => Ok(Role::Within(root as usize)),
            Some(remote) if (root as usize) < size => Ok(Role::Across(remote.first + root as usize)),
            Some(remote) if root == ROOT => Ok(Role::Root(remote)),
            Some(_) if root == NULL_RANK => Ok(Role::Idle),
            _ => Err(Error::new(
                ErrorKind::InvalidRank,
                format!("the root, rank {root}, is not in a communicator of size {size}"),
            )),
        }
    }
}

#[cold]
pub fn invalid(name: &str, what: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{name}: {what}"))
}

#[cold]
pub fn not_in_place(name: &str) -> Error {
    invalid(
        name,
        format_args!("only a rank that both gives and gets data in its own group can work in place"),
    )
}

/// The length of each of the `count` blocks in `len` bytes.
pub fn block_len(name: &str, len: usize, count: usize) -> Result<usize, Error> {
    if len.is_multiple_of(count) {
        return Ok(len / count);
    }
    let len = rankwire_p2p::counted(len, "byte");
    Err(invalid(name, format_args!("a buffer of {len} does not divide evenly among {count} ranks")))
}

pub fn require_blocks(name: &str, count: usize, team: Team) -> Result<(), Error> {
    if count == team.size {
        return Ok(());
    }
    Err(invalid(name, format_args!("{} ranks need a block each, and there are {count}", team.size)))
}
