//! Which host each rank of a job is on.

use serde::{Deserialize, Serialize};

/// The host of each rank. Hosts are numbered from 0, in the order of their lowest ranks.
///
/// Ranks that are dealt out in equal blocks, or round and round, take the same few bytes in a job of any size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    hosts: u32,
    /// By rank, with no gaps.
    deals: Vec<Deal>,
}

/// The ranks from `start` to `end` go to `hosts` hosts in turn, `block` at a time, beginning with `first_host`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Deal {
    start: u32,
    end: u32,
    first_host: u32,
    hosts: u32,
    block: u32,
}

impl Deal {
    /// The longest one that begins at `start`.
    fn fit(hosts: &[u32], start: usize) -> Self {
        let (rest, first_host) = (&hosts[start..], hosts[start]);
        let block = rest.iter().take_while(|&&host| host == first_host).count();
        let turn = rest.iter().step_by(block).zip(first_host..).take_while(|&(&host, next)| host == next);
        let (start, end) = (start as u32, hosts.len() as u32);
        let deal = Self { start, end, first_host, hosts: turn.count() as u32, block: block as u32 };
        Self {
            end: (start..end).find(|&rank| deal.host(rank) != hosts[rank as usize]).unwrap_or(end),
            ..deal
        }
    }

    fn host(self, rank: u32) -> u32 {
        self.first_host + (rank - self.start) / self.block % self.hosts
    }

    fn ranks_on(self, host: u32) -> impl Iterator<Item = u32> {
        let turn = host.checked_sub(self.first_host).filter(|&turn| turn < self.hosts);
        let first = turn.map_or(self.end, |turn| self.start + turn * self.block);
        let blocks = (first..self.end).step_by(self.hosts as usize * self.block as usize);
        blocks.flat_map(move |first| first..self.end.min(first + self.block))
    }
}

impl Placement {
    /// That of `size` ranks on one host.
    pub fn one_host(size: u32) -> Self {
        Self { hosts: 1, deals: vec![Deal { start: 0, end: size, first_host: 0, hosts: 1, block: size }] }
    }

    /// That of ranks on these hosts, which may be named by anything.
    pub fn of<Host: Ord>(hosts: impl IntoIterator<Item = Host>) -> Self {
        let mut numbers = std::collections::BTreeMap::new();
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let hosts: Vec<_> = hosts.into_iter().map(number).collect();
        let fit = |start: u32| ((start as usize) < hosts.len()).then(|| Deal::fit(&hosts, start as usize));
        Self {
            hosts: numbers.len() as u32,
            deals: std::iter::successors(fit(0), |last| fit(last.end)).collect(),
        }
    }

    /// The number of hosts.
    pub fn hosts(&self) -> u32 {
        self.hosts
    }

    /// The host of `rank`, if the job has such a rank.
    pub fn host(&self, rank: u32) -> Option<u32> {
        self.deals.get(self.deals.partition_point(|deal| deal.end <= rank)).map(|deal| deal.host(rank))
    }

    /// The host of every rank, in order.
    pub fn each(&self) -> impl Iterator<Item = u32> {
        self.deals.iter().flat_map(|&deal| (deal.start..deal.end).map(move |rank| deal.host(rank)))
    }

    /// The lowest rank of every host, in order.
    pub fn firsts(&self) -> impl Iterator<Item = u32> {
        let turns = self.deals.iter().flat_map(|&deal| {
            (deal.start..deal.end)
                .step_by(deal.block as usize)
                .zip(deal.first_host..deal.first_host + deal.hosts)
        });
        let mut seen = 0;
        turns.filter_map(move |(rank, host)| {
            let is_new = host == seen;
            seen += u32::from(is_new);
            is_new.then_some(rank)
        })
    }

    /// The ranks on `host`, in order.
    pub fn ranks_on(&self, host: u32) -> impl Iterator<Item = u32> {
        self.deals.iter().flat_map(move |deal| deal.ranks_on(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regular_layouts_take_one_entry() {
        let layouts: [fn(u32) -> u32; 5] =
            [|_| 7, |rank| rank, |rank| rank / 128, |rank| rank % 79, |rank| rank / 4 % 50];
        for layout in layouts {
            assert_eq!(Placement::of((0..10_000).map(layout)).deals.len(), 1);
        }
        assert_eq!(Placement::of(["a"; 5]), Placement::one_host(5));
    }

    #[test]
    fn every_layout_of_seven_ranks_on_four_hosts_reads_back() {
        for layout in 0..4u32.pow(7) {
            let names: Vec<_> = (0..7).map(|rank| layout >> (2 * rank) & 3).collect();
            let (placement, mut seen) = (Placement::of(&names), Vec::new());
            for (rank, name) in (0..).zip(&names) {
                if !seen.contains(name) {
                    seen.push(*name);
                }
                let host = seen.iter().position(|other| other == name).unwrap() as u32;
                assert_eq!(placement.host(rank), Some(host));
                assert!(placement.ranks_on(host).eq((0..7).filter(|&other| names[other as usize] == *name)));
            }
            assert!(placement.each().eq((0..7).filter_map(|rank| placement.host(rank))));
            assert!(placement.firsts().eq((0..7).filter_map(|host| placement.ranks_on(host).next())));
            assert_eq!((placement.hosts(), placement.host(7)), (seen.len() as u32, None));
        }
    }
}
