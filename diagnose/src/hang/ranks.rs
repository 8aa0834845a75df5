//! Sets of ranks.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How many runs are spelt out.
const MOST_RUNS: usize = 6;

/// Ranks in the world, as ascending runs with both ends included. It prints as `0-3,7`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(Vec<(u32, u32)>);

impl Ranks {
    /// The ranks in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `rank` is one of them.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&rank))
    }

    /// The rank, if there is exactly one.
    pub fn only(&self) -> Option<u32> {
        match self.0[..] {
            [(first, last)] if first == last => Some(first),
            _ => None,
        }
    }

    /// "rank 3", or "ranks 0-3,7".
    pub fn named(&self) -> String {
        format!("{} {self}", self.pick("rank", "ranks"))
    }

    /// The singular or the plural.
    pub(super) fn pick<'a>(&self, one: &'a str, many: &'a str) -> &'a str {
        if self.only().is_some() { one } else { many }
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranks: Vec<u32> = ranks.into_iter().collect();
        ranks.sort_unstable();
        let mut runs = Vec::<(u32, u32)>::new();
        for rank in ranks {
            match runs.last_mut() {
                Some((_, last)) if rank - *last <= 1 => *last = rank,
                _ => runs.push((rank, rank)),
            }
        }
        Self(runs)
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |&(first, last): &(u32, u32)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        match &self.0[..] {
            [first, second, third, .., last] if self.0.len() > MOST_RUNS => {
                let count = self.iter().count();
                write!(f, "{},{},{},...,{} ({count} in all)", run(first), run(second), run(third), run(last))
            }
            runs => f.write_str(&runs.iter().map(run).collect::<Vec<_>>().join(",")),
        }
    }
}
