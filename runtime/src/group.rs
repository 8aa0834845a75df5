//! Ordered sets of processes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rankwire_ptl::PeerId;

use crate::{Error, ErrorKind, NULL_RANK};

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
pub struct Group(Arc<[PeerId]>);

impl Group {
    pub(crate) fn of(peers: impl IntoIterator<Item = PeerId>) -> Self {
        Self(peers.into_iter().collect())
    }

    /// The members, by rank.
    pub fn peers(&self) -> &[PeerId] {
        &self.0
    }

    /// The number of members.
    pub fn size(&self) -> i32 {
        self.0.len() as i32
    }

    /// A process's rank, if it is a member. A process of this job is `PeerId(rank in the world)`.
    pub fn rank_of(&self, peer: PeerId) -> Option<i32> {
        self.0.iter().position(|&member| member == peer).map(|rank| rank as i32)
    }

    /// The rank in `other`, if any, of each of our `ranks`. The null rank stays what it is.
    pub fn translate(&self, ranks: &[i32], other: &Self) -> Result<Vec<Option<i32>>, Error> {
        let theirs: HashMap<_, _> = other.0.iter().copied().zip(0..).collect();
        let translate = |&rank| match rank {
            NULL_RANK => Ok(Some(NULL_RANK)),
            _ => Ok(theirs.get(&self.0[self.index(rank)?]).copied()),
        };
        ranks.iter().map(translate).collect()
    }

    /// How alike two groups are.
    pub fn compare(&self, other: &Self) -> Similarity {
        if self == other {
            Similarity::Identical
        } else if self.size() == other.size() && self.difference(other).size() == 0 {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// Our members, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.0.iter().chain(other.difference(self).peers()).copied())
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
        let theirs: HashSet<_> = other.0.iter().collect();
        Self::of(self.0.iter().copied().filter(|peer| theirs.contains(peer) == shared))
    }

    fn pick(&self, ranks: impl Iterator<Item = i32>) -> Result<Self, Error> {
        let mut taken = vec![false; self.0.len()];
        let pick = |rank| {
            let index = self.index(rank)?;
            if std::mem::replace(&mut taken[index], true) {
                return Err(Error::new(ErrorKind::InvalidRank, format!("rank {rank} is named twice")));
            }
            Ok(self.0[index])
        };
        ranks.map(pick).collect::<Result<_, _>>().map(Self)
    }

    fn index(&self, rank: i32) -> Result<usize, Error> {
        if (0..self.size()).contains(&rank) {
            return Ok(rank as usize);
        }
        Err(Error::new(
            ErrorKind::InvalidRank,
            format!("rank {rank} is not in a group of size {}", self.size()),
        ))
    }
}
