//! Whether a collective transfer has two phases, and who does what in them. All ranks come to the same plan.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::hints::{Buffering, Hints};
use crate::transfer::Transfer;

/// A few writers fill a host's link to its storage, and each more adds a message to every rank's round.
const MOST_AGGREGATORS_PER_HOST: u64 = 4;
/// A run this long pays for its own system call, and sending it would only add a copy.
const LONG_RUN: u64 = 32 << 10;

/// The ranks of a file, as candidates for aggregators.
pub struct Team {
    /// The first rank of each host, then the second of each, and so on.
    ranks: Vec<i32>,
    is_on_one_host: bool,
    /// How many aggregate, unless a hint says otherwise.
    pub default_aggregators: u64,
}

impl Team {
    /// From each rank's host, and the cores that the job has there.
    pub fn new(places: impl Iterator<Item = (u64, u64)>) -> Self {
        let (mut hosts, mut seats, mut default_aggregators) = (BTreeMap::new(), Vec::new(), 0);
        for (rank, (host, cores)) in places.enumerate() {
            let before = hosts.entry(host).or_insert(0);
            seats.push((*before, rank as i32));
            default_aggregators += u64::from(*before < cores.clamp(1, MOST_AGGREGATORS_PER_HOST));
            *before += 1;
        }
        seats.sort_unstable();
        let ranks = seats.into_iter().map(|(_, rank)| rank).collect();
        Self { ranks, is_on_one_host: hosts.len() == 1, default_aggregators }
    }
}

/// What a rank tells all others about its transfer.
pub struct Claim {
    span: Range<u64>,
    /// The mean length of its runs.
    run: u64,
    ascends: bool,
}

impl Claim {
    pub fn of(transfer: &Transfer) -> Self {
        let Transfer { view, positions, .. } = transfer;
        let run = transfer.len() as u64 / view.runs(positions);
        Self { span: transfer.span(), run, ascends: view.ascends(positions) }
    }

    pub fn to_words(&self) -> [u64; 4] {
        [self.span.start, self.span.end, self.run, self.ascends.into()]
    }

    pub fn from_words([start, end, run, ascends]: [u64; 4]) -> Self {
        Self { span: start..end.min(i64::MAX as u64), run, ascends: ascends != 0 }
    }
}

pub struct Plan<'a> {
    /// The length of a window.
    pub window: u64,
    pub aggregators: &'a [i32],
    /// The first round of each rank that has data.
    pub first_rounds: Vec<Option<u64>>,
}

impl<'a> Plan<'a> {
    /// `None` if each rank had better access the file by itself.
    pub fn new(team: &'a Team, hints: &Hints, claims: &[Claim]) -> Option<Self> {
        let mut active: Vec<_> = claims.iter().filter(|claim| !claim.span.is_empty()).collect();
        active.sort_unstable_by_key(|claim| claim.span.start);
        let are_interleaved = active.windows(2).any(|pair| pair[1].span.start < pair[0].span.end);
        let has_short_runs = active.iter().any(|claim| claim.run < LONG_RUN.max(hints.striping_unit));
        // Hosts that write parts of one stripe take it from each other, even if each part is contiguous.
        let pays = active.len() > 1 && has_short_runs && (are_interleaved || !team.is_on_one_host);
        let is_wanted = match hints.buffering {
            Buffering::Automatic => pays,
            Buffering::Always => true,
            Buffering::Never => false,
        };
        if !is_wanted || !active.iter().all(|claim| claim.ascends) {
            return None;
        }
        let aggregators = &team.ranks[..hints.aggregators as usize];
        let mut plan = Self { window: hints.window(), aggregators, first_rounds: Vec::new() };
        let first_round = |claim: &Claim| (!claim.span.is_empty()).then(|| plan.round_at(claim.span.start));
        plan.first_rounds = claims.iter().map(first_round).collect();
        Some(plan)
    }

    fn round_len(&self) -> u64 {
        self.window * self.aggregators.len() as u64
    }

    fn round_at(&self, offset: u64) -> u64 {
        offset / self.round_len()
    }

    /// Whether a file can reach as far as this round.
    pub fn has_round(&self, round: u64) -> bool {
        round <= self.round_at(i64::MAX as u64)
    }

    /// The window of the aggregator with this index.
    pub fn offsets(&self, round: u64, index: usize) -> Range<u64> {
        let start = round * self.round_len() + index as u64 * self.window;
        start..start + self.window
    }

    /// The first round after `round` in which the transfer has data.
    pub fn round_after(&self, round: u64, transfer: &Transfer) -> Option<u64> {
        transfer.next_offset((round + 1) * self.round_len()).map(|offset| self.round_at(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aggregators_are_spread_over_hosts_and_do_not_outnumber_cores() {
        let team = Team::new([(7, 2), (7, 2), (7, 2), (9, 64), (9, 64)].into_iter());
        assert_eq!((&team.ranks[..], team.default_aggregators), (&[0, 3, 1, 4, 2][..], 4));
    }

    #[test]
    fn only_short_runs_that_can_be_joined_are_aggregated() {
        let aggregates = |hosts: [u64; 2], second: Range<u64>, run| {
            let claims = [0..1 << 20, second].map(|span| Claim { span, run, ascends: true });
            Plan::new(&Team::new(hosts.into_iter().map(|host| (host, 8))), &Hints::new(4096, 2), &claims)
                .is_some()
        };
        assert!(aggregates([0, 0], 1024..1 << 20, 1024));
        assert!(!aggregates([0, 0], 1024..1 << 20, 1 << 16));
        assert!(!aggregates([0, 0], 1 << 20..2 << 20, 1024));
        assert!(aggregates([0, 1], 1 << 20..2 << 20, 1024));
        assert!(!aggregates([0, 1], 0..0, 1024));
    }
}
