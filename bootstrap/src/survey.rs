//! Who shares a host and its cores with whom.
//!
//! Each rank publishes its seat. Rank 0 alone reads them all and publishes one summary for each
//! host, so the others make a constant number of look-ups. The ranks report their own masks because
//! a wrapper such as `taskset` may have changed what the launcher set.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::host::{KERNEL_KEY_LEN, allowed_cpus, cpu_quota, host_key};
use crate::{Error, pmi::Client};

/// Where one rank runs.
#[derive(Serialize, Deserialize)]
struct Seat {
    host: [u8; 24],
    cpus: Vec<usize>,
    quota: Option<u32>,
}

/// What the ranks of one host need to know about each other.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) local_size: u32,
    pub(crate) crowded: bool,
    pub(crate) cores: u32,
}

/// Takes part in the survey. What a rank put before this call, all can get after it.
pub(crate) fn run(pmi: &Client, rank: u32, size: u32) -> Result<Summary, Error> {
    let seat_key = |rank| format!("rw-seat-{rank}");
    let summary_key = |host: [u8; 24]| format!("rw-{}", hex::encode(host));
    let host = host_key();
    pmi.put(&seat_key(rank), &Seat { host, cpus: allowed_cpus(), quota: cpu_quota() })?;
    pmi.barrier()?;
    if rank == 0 {
        let seats = (0..size).map(|rank| pmi.get(&seat_key(rank))).collect::<Result<Vec<Seat>, _>>()?;
        for (host, summary) in summarize(&seats) {
            pmi.put(&summary_key(host), &summary)?;
        }
    }
    pmi.barrier()?;
    pmi.get(&summary_key(host))
}

fn summarize(seats: &[Seat]) -> BTreeMap<[u8; 24], Summary> {
    let mut kernels = BTreeMap::<_, Vec<&Seat>>::new();
    for seat in seats {
        kernels.entry(&seat.host[..KERNEL_KEY_LEN]).or_default().push(seat);
    }
    let mut hosts = BTreeMap::new();
    for seats in kernels.values() {
        let cpus = seats.iter().flat_map(|seat| &seat.cpus).collect::<BTreeSet<_>>().len();
        let quota =
            seats.iter().filter_map(|seat| seat.quota).min().map_or(usize::MAX, |quota| quota as usize);
        let (crowded, cores) = (seats.len() > cpus.min(quota), cpus.min(quota) as u32);
        for seat in seats {
            hosts.entry(seat.host).or_insert(Summary { local_size: 0, crowded, cores }).local_size += 1;
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat(kernel: u8, namespace: u8, cpus: &[usize], quota: Option<u32>) -> Seat {
        let mut host = [kernel; 24];
        host[23] = namespace;
        Seat { host, cpus: cpus.to_vec(), quota }
    }

    fn outcome(seats: &[Seat]) -> Vec<(u32, bool)> {
        summarize(seats).values().map(|summary| (summary.local_size, summary.crowded)).collect()
    }

    #[test]
    fn crowding_counts_the_union_of_masks_and_the_quota() {
        assert_eq!(outcome(&[seat(1, 0, &[0], None), seat(1, 0, &[1], None)]), [(2, false)]);
        assert_eq!(outcome(&[seat(1, 0, &[0], None), seat(1, 0, &[0], None)]), [(2, true)]);
        assert_eq!(outcome(&[seat(1, 0, &[0, 1], Some(1)), seat(1, 0, &[0, 1], Some(1))]), [(2, true)]);
    }

    #[test]
    fn namespaces_are_separate_hosts_that_share_cores() {
        let seats = [seat(1, 0, &[0], None), seat(1, 1, &[0], None), seat(2, 0, &[0], None)];
        assert_eq!(outcome(&seats), [(1, true), (1, true), (1, false)]);
    }
}
