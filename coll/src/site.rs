//! Where the members of a communicator are.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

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

/// The hosts of an intracommunicator, in the order of their first ranks.
pub struct Hosts {
    pub members: Vec<Vec<usize>>,
    host_of: Vec<u32>,
    /// Whether each has a run of ranks, so that a reduction by hosts keeps their order.
    pub is_ordered: bool,
    /// The most ranks on one.
    pub widest: usize,
}

impl Hosts {
    /// From any number for each rank's host.
    pub fn new(numbers: impl IntoIterator<Item = u32>) -> Self {
        let (mut members, mut host_of, mut known) = (Vec::<Vec<_>>::new(), Vec::new(), BTreeMap::new());
        for (rank, number) in numbers.into_iter().enumerate() {
            let host = *known.entry(number).or_insert(members.len());
            members.resize(known.len(), Vec::new());
            members[host].push(rank);
            host_of.push(host as u32);
        }
        let widest = members.iter().map(Vec::len).max().unwrap_or(0);
        Self { members, is_ordered: host_of.is_sorted(), host_of, widest }
    }

    pub fn of(&self, rank: usize) -> usize {
        self.host_of[rank] as usize
    }

    /// A rank's seat on its host.
    pub fn seat(&self, rank: usize) -> Seat<'_> {
        let mates = &self.members[self.of(rank)];
        Seat::among(mates, mates.partition_point(|&mate| mate < rank))
    }

    /// The rank that acts for each host: `root` on its own, and elsewhere the first.
    pub fn leaders(&self, root: usize) -> Vec<usize> {
        let mut leaders: Vec<_> = self.members.iter().map(|members| members[0]).collect();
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
