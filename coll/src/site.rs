//! Where the members of a communicator are.

use std::ops::Range;
use std::sync::Arc;

use rankwire_p2p::Placement;

use crate::parameters::Tuning;

/// Consecutive ranks of a collectives channel. Such a rank is called a place, to tell it from a
/// rank in one group.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// The first place.
    pub first: usize,
    /// How many there are.
    pub size: usize,
}

impl Team {
    /// All of them.
    pub fn places(self) -> Range<usize> {
        self.first..self.first + self.size
    }
}

/// The ranks among which an algorithm runs, and ours among them.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    /// Their places, unless those follow each other from `first`.
    list: Option<&'a [usize]>,
    first: usize,
    pub size: usize,
    pub rank: usize,
}

impl<'a> Seat<'a> {
    pub fn new(team: Team, rank: usize) -> Self {
        Self { list: None, first: team.first, size: team.size, rank }
    }

    pub fn among(places: &'a [usize], rank: usize) -> Self {
        Self { list: Some(places), first: 0, size: places.len(), rank }
    }

    /// Our seat among the first `size` ranks.
    pub fn below(self, size: usize) -> Self {
        Self { size, ..self }
    }

    pub fn place(self, rank: usize) -> usize {
        self.list.map_or(self.first + rank, |list| list[rank])
    }

    /// The ranks `distance` after us and before us, in a ring.
    pub fn around(self, distance: usize) -> (usize, usize) {
        ((self.rank + distance) % self.size, (self.rank + self.size - distance) % self.size)
    }
}

/// The hosts of an intracommunicator, in the order of their first ranks, as one member sees them. Where the layout is
/// regular, only that member's own host takes a list.
#[derive(Clone)]
pub struct Hosts {
    placement: Placement,
    /// The ranks on the member's host.
    pub mates: Vec<usize>,
    /// Whether each has a run of ranks, so that a reduction by hosts keeps their order.
    pub is_ordered: bool,
    /// The most ranks on one.
    pub widest: usize,
}

impl Hosts {
    pub fn new(placement: Placement, rank: usize) -> Self {
        let mut sizes = vec![0_u32; placement.hosts() as usize];
        placement.each().for_each(|host| sizes[host as usize] += 1);
        let (is_ordered, widest) =
            (placement.each().is_sorted(), sizes.into_iter().max().unwrap_or(0) as usize);
        Self { placement, mates: Vec::new(), is_ordered, widest }.seen_by(rank)
    }

    /// The same for another member.
    pub fn seen_by(self, rank: usize) -> Self {
        let mates = self.placement.ranks_on(self.of(rank) as u32).map(|mate| mate as usize).collect();
        Self { mates, ..self }
    }

    pub fn count(&self) -> usize {
        self.placement.hosts() as usize
    }

    pub fn of(&self, rank: usize) -> usize {
        self.placement.host(rank as u32).expect("the rank is a member") as usize
    }

    /// The ranks on each.
    pub fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.count()];
        self.placement.each().enumerate().for_each(|(rank, host)| members[host as usize].push(rank));
        members
    }

    /// The seat of one of the mates.
    pub fn seat(&self, rank: usize) -> Seat<'_> {
        Seat::among(&self.mates, self.mates.partition_point(|&mate| mate < rank))
    }

    /// The rank that acts for each host: `root` on its own, and elsewhere the first.
    pub fn leaders(&self, root: usize) -> Vec<usize> {
        let mut leaders: Vec<_> = self.placement.firsts().map(|rank| rank as usize).collect();
        leaders[self.of(root)] = root;
        leaders
    }
}

/// All that a schedule depends on besides its call. The members agree on it, but for `rank`.
#[derive(Clone)]
pub struct Site {
    /// Our group, and our rank in it.
    pub local: Team,
    pub rank: usize,
    /// The other group of an intercommunicator.
    pub remote: Option<Team>,
    /// Known for an intracommunicator within one job.
    pub hosts: Option<Arc<Hosts>>,
    /// Whether the job is on one host, where ranks outnumber cores. The number of messages then counts for more than
    /// the number of rounds.
    pub is_oversubscribed: bool,
    pub is_strict: bool,
    pub tuning: Tuning,
}

impl Site {
    pub fn seat(&self) -> Seat<'static> {
        Seat::new(self.local, self.rank)
    }

    /// Our seat among the members of both groups.
    pub fn seat_among_all(&self) -> Seat<'static> {
        let size = self.local.size + self.remote.map_or(0, |remote| remote.size);
        Seat::new(Team { first: 0, size }, self.local.first + self.rank)
    }

    /// The ranks whose data we get: the other group, if there is one.
    pub fn partners(&self) -> Team {
        self.remote.unwrap_or(self.local)
    }
}
