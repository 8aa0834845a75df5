//! Ordered sets of processes.

use std::collections::HashSet;
use std::sync::Arc;

use rankwire_ptl::PeerId;

use crate::error::{Error, ErrorKind};
use crate::request::NULL_RANK;

/// How alike two groups or communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    /// One communicator, or groups with the same members in the same order.
    Identical,
    /// Two communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Other members.
    Unequal,
}

/// An ordered set of processes. The default is the empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    size: u32,
    /// Members whose slots are evenly spaced take no table. The stride wraps, so it may lead down.
    first: u32,
    stride: u32,
    table: Option<Arc<[Row]>>,
}

/// Two columns, so that a table can be read from rank to peer, and searched from peer to rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Row {
    /// The member whose rank is the row's number.
    peer: PeerId,
    /// Down this column are the ranks in the order of their members' slots.
    rank: u32,
}

impl Group {
    /// The ranks of a job of this size.
    pub fn world(size: u32) -> Self {
        Self::spaced(size, 0, 1)
    }

    /// Equal groups have equal fields, so those that say nothing are 0.
    fn spaced(size: u32, first: u32, stride: u32) -> Self {
        Self {
            size,
            first: if size > 0 { first } else { 0 },
            stride: if size > 1 { stride } else { 0 },
            table: None,
        }
    }

    /// These peers, of which no two are the same.
    pub fn of(peers: impl IntoIterator<Item = PeerId>) -> Self {
        let (mut spaced, mut peers) = (Self::default(), peers.into_iter());
        while let Some(peer) = peers.next() {
            match spaced.size {
                0 => spaced.first = peer.0,
                1 => spaced.stride = peer.0.wrapping_sub(spaced.first),
                size if spaced.at(size) == peer => {}
                _ => return Self::listed(spaced.peers().chain([peer]).chain(peers).collect()),
            }
            spaced.size += 1;
        }
        spaced
    }

    fn listed(peers: Vec<PeerId>) -> Self {
        let size = i32::try_from(peers.len()).expect("ranks are from 0 to i32::MAX") as u32;
        let mut ranks: Vec<_> = (0..size).collect();
        ranks.sort_unstable_by_key(|&rank| peers[rank as usize]);
        let table = peers.into_iter().zip(ranks).map(|(peer, rank)| Row { peer, rank }).collect();
        Self { size, first: 0, stride: 0, table: Some(table) }
    }

    /// The member with this rank.
    #[inline(always)]
    pub fn peer(&self, rank: i32) -> Option<PeerId> {
        match &self.table {
            None => ((rank as u32) < self.size).then(|| self.at(rank as u32)),
            Some(table) => table.get(rank as usize).map(|row| row.peer),
        }
    }

    /// The member with this rank, in a group with no table.
    #[inline(always)]
    fn at(&self, rank: u32) -> PeerId {
        PeerId(self.first.wrapping_add(self.stride.wrapping_mul(rank)))
    }

    /// The members, by rank.
    pub fn peers(&self) -> impl Iterator<Item = PeerId> + Clone {
        (0..self.size()).filter_map(|rank| self.peer(rank))
    }

    /// The number of members.
    #[inline(always)]
    pub fn size(&self) -> i32 {
        self.size as i32
    }

    /// A process's rank, if it is a member. A process of this job is `PeerId(rank in the world)`.
    pub fn rank_of(&self, peer: PeerId) -> Option<i32> {
        let Some(table) = &self.table else {
            let rank = (peer.0.wrapping_sub(self.first) as i32).checked_div(self.stride as i32).unwrap_or(0);
            return (self.peer(rank) == Some(peer)).then_some(rank);
        };
        let found = table.binary_search_by_key(&peer, |row| table[row.rank as usize].peer);
        found.ok().map(|index| table[index].rank as i32)
    }

    /// Whether every member's slot is less than `limit`. With a job's size, whether all are of that job.
    pub fn lies_below(&self, limit: u32) -> bool {
        let ends = match &self.table {
            None => [0, self.size() - 1],
            Some(table) => [table[table.len() - 1].rank as i32; 2],
        };
        ends.into_iter().filter_map(|rank| self.peer(rank)).all(|peer| peer.0 < limit)
    }

    /// Whether every member of `other` is one of ours.
    pub fn contains(&self, other: &Self) -> bool {
        let has = |peer| self.rank_of(peer).is_some();
        if self.table.is_some() || other.table.is_some() {
            return other.peers().all(has);
        }
        // The first two show that its steps are whole steps of ours, and the last that it stays within us.
        [0, 1, other.size() - 1].into_iter().filter_map(|rank| other.peer(rank)).all(has)
    }

    /// The rank in `other`, if any, of each of our `ranks`. The null rank stays what it is.
    pub fn translate(&self, ranks: &[i32], other: &Self) -> Result<Vec<Option<i32>>, Error> {
        let translate = |&rank| match rank {
            NULL_RANK => Ok(Some(NULL_RANK)),
            _ => Ok(other.rank_of(self.member(rank)?)),
        };
        ranks.iter().map(translate).collect()
    }

    /// How alike two groups are.
    pub fn compare(&self, other: &Self) -> Similarity {
        if self == other {
            Similarity::Identical
        } else if self.size() == other.size() && self.contains(other) {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// Our members, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        if self.contains(other) {
            return self.clone();
        }
        self.followed_by(&other.difference(self))
    }

    /// Our members, and then those of `other`, which has none of ours.
    pub fn followed_by(&self, other: &Self) -> Self {
        let peers = self.peers().chain(other.peers());
        let start = Self::of(peers.clone().take(2));
        let spaced = Self::spaced(self.size + other.size, start.first, start.stride);
        let part = |from, size| Self::spaced(size, spaced.at(from).0, spaced.stride);
        if *self == part(0, self.size) && *other == part(self.size, other.size) {
            spaced
        } else {
            Self::of(peers)
        }
    }

    /// Our members that `other` has too.
    pub fn intersection(&self, other: &Self) -> Self {
        self.sift(other, true)
    }

    /// Our members that `other` lacks.
    pub fn difference(&self, other: &Self) -> Self {
        self.sift(other, false)
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[i32]) -> Result<Self, Error> {
        self.pick(ranks.iter().copied())
    }

    /// The members without these ranks.
    pub fn exclude(&self, ranks: &[i32]) -> Result<Self, Error> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The members in these ranges, each a first rank, a last one and a stride.
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self, Error> {
        let leads_away = |&&[first, last, stride]: &&[i32; 3]| {
            stride == 0 || (stride > 0 && first > last) || (stride < 0 && first < last)
        };
        if let Some([first, last, stride]) = ranges.iter().find(leads_away) {
            let message = format!("a stride of {stride} does not lead from rank {first} to rank {last}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if let (&[[first, last, stride]], None) = (ranges, &self.table) {
            let steps = (i64::from(last) - i64::from(first)) / i64::from(stride);
            let (from, _) =
                (self.member(first)?, self.member((i64::from(first) + steps * i64::from(stride)) as i32)?);
            return Ok(Self::spaced(steps as u32 + 1, from.0, self.stride.wrapping_mul(stride as u32)));
        }
        self.pick(ranges.iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| (first + step * stride) as i32)
        }))
    }

    /// The members outside these ranges.
    pub fn exclude_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self, Error> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }

    fn sift(&self, other: &Self, shared: bool) -> Self {
        if other.contains(self) {
            return if shared { self.clone() } else { Self::default() };
        }
        Self::of(self.peers().filter(|&peer| other.rank_of(peer).is_some() == shared))
    }

    fn pick(&self, ranks: impl Iterator<Item = i32>) -> Result<Self, Error> {
        let mut taken = HashSet::new();
        let pick = |rank| {
            let twice = || Error::new(ErrorKind::InvalidRank, format!("rank {rank} is named twice"));
            Some(self.member(rank)?).filter(|&peer| taken.insert(peer)).ok_or_else(twice)
        };
        ranks.map(pick).collect::<Result<Vec<_>, _>>().map(Self::of)
    }

    fn member(&self, rank: i32) -> Result<PeerId, Error> {
        let message = || format!("rank {rank} is not in a group of size {}", self.size);
        self.peer(rank).ok_or_else(|| Error::new(ErrorKind::InvalidRank, message()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_uneven_members_take_a_table() {
        let lists: [(&[u32], bool); 6] = [
            (&[], false),
            (&[7], false),
            (&[0, 1, 2], false),
            (&[9, 6, 3], false),
            (&[2, 4], false),
            (&[1, 2, 4], true),
        ];
        for (list, has_table) in lists {
            let group = Group::of(list.iter().copied().map(PeerId));
            assert_eq!(group.table.is_some(), has_table);
            assert!(group.peers().map(|peer| peer.0).eq(list.iter().copied()));
            for peer in 0..12 {
                assert_eq!(
                    group.rank_of(PeerId(peer)),
                    list.iter().position(|&it| it == peer).map(|it| it as i32)
                );
            }
            assert_eq!([-1, list.len() as i32].map(|rank| group.peer(rank)), [None; 2]);
        }
        assert!((1..4).all(|size| Group::world(size) == Group::of((0..size).map(PeerId))));
    }
}
