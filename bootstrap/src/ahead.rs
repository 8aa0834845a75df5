//! Reading addresses ahead, for a rank that goes through its peers one by one.
//!
//! Each look-up waits for the agent, which serves the whole host. On a crowded host that takes two turns of the
//! scheduler, so a first exchange among all ranks would open its links one at a time.

use std::ops::Range;

/// How many consecutive ranks' addresses are fetched together. Only the last such block is kept.
const BLOCK: u32 = 64;

/// Trees and halos get by with fewer look-ups than this, and so fetch nothing that they do not need.
const FEW: u32 = 16;

/// The addresses that a rank has fetched before it needed them.
#[derive(Debug, Default)]
pub(crate) struct Ahead {
    look_ups: u32,
    /// The first rank of the block that the last look-up was in.
    first: u32,
    /// That block's, once a second look-up has fallen into it.
    addresses: Vec<Vec<u8>>,
}

impl Ahead {
    /// The address of `rank`, which is below `size`. `fetch` gives one for each rank of a range.
    pub(crate) fn address<E>(
        &mut self,
        rank: u32,
        size: u32,
        fetch: impl FnOnce(Range<u32>) -> Result<Vec<Vec<u8>>, E>,
    ) -> Result<Vec<u8>, E> {
        let first = rank - rank % BLOCK;
        self.look_ups = self.look_ups.saturating_add(1);
        if std::mem::replace(&mut self.first, first) != first || self.look_ups <= FEW {
            self.addresses = Vec::new();
            return Ok(fetch(rank..rank + 1)?.swap_remove(0));
        }
        if self.addresses.is_empty() {
            self.addresses = fetch(first..size.min(first + BLOCK))?;
        }
        Ok(self.addresses[(rank - first) as usize].clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many fetches these look-ups take, and of how many addresses.
    fn cost(ranks: impl Iterator<Item = u32>) -> (usize, usize) {
        let (mut ahead, mut cost) = (Ahead::default(), (0, 0));
        for rank in ranks {
            let fetch = |range: Range<u32>| {
                assert!(range.end <= 1000);
                cost = (cost.0 + 1, cost.1 + range.len());
                Ok::<_, ()>(range.map(|rank| rank.to_le_bytes().into()).collect())
            };
            assert_eq!(ahead.address(rank, 1000, fetch), Ok(rank.to_le_bytes().into()));
        }
        cost
    }

    #[test]
    fn a_walk_takes_few_fetches_and_scattered_peers_no_more_addresses_than_needed() {
        for (fetches, addresses) in [cost(0..1000), cost((0..1000).rev()), cost((500..1000).chain(0..500))] {
            assert!(fetches <= 50 && addresses < 1100, "{fetches} fetches of {addresses}");
        }
        assert_eq!(cost((0..10).map(|step| 1 << step)), (10, 10));
        assert_eq!(cost((0..100).map(|step| step * 333 % 1000)), (100, 100));
    }
}
