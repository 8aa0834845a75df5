//! Who shares a host and its cores with whom.
//!
//! Each rank publishes its seat. `rankwire run`, or under another launcher rank 0, alone reads them all and publishes
//! one summary for each host and the job's placement, so the ranks make a constant number of look-ups. They report
//! their own masks because a wrapper such as `taskset` may have changed what the launcher set.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::host::{KERNEL_KEY_LEN, allowed_cpus, host_key};
use crate::placement::Placement;
use crate::pmi::{assemble, pairs};
use crate::quota::{self, Quota};
use crate::store::Store;

const PLACEMENT_KEY: &str = "rw-placement";

/// How the keys of the seats begin that `rankwire run` reads.
const LAUNCHERS_PREFIX: &str = "rw-where-";

/// Where one rank runs.
#[derive(Serialize, Deserialize)]
struct Seat {
    host: [u8; 24],
    cpus: Vec<usize>,
    quotas: Vec<Quota>,
}

/// What the ranks of one host need to know about each other.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) local_size: u32,
    pub(crate) oversubscribed: bool,
    pub(crate) cores: u32,
}

/// Takes part in the survey. What a rank put before this call, all can get after it.
pub(crate) fn run(pmi: &Store, rank: u32, size: u32) -> Result<(Summary, Placement), Error> {
    let host = host_key();
    let seat = Seat { host, cpus: allowed_cpus(), quotas: quota::own() };
    if pmi.ours().is_some() {
        pmi.put(&format!("{LAUNCHERS_PREFIX}{rank}"), &seat)?;
    } else {
        leave_to_rank_0(pmi, &seat, rank, size)?;
    }
    pmi.barrier()?;
    let summary: Summary = pmi.get(&summary_key(host))?;
    let placement =
        if summary.local_size == size { Placement::one_host(size) } else { pmi.get(PLACEMENT_KEY)? };
    Ok((summary, placement))
}

fn summary_key(host: [u8; 24]) -> String {
    format!("rw-{}", hex::encode(host))
}

fn leave_to_rank_0(pmi: &Store, seat: &Seat, rank: u32, size: u32) -> Result<(), Error> {
    let seat_key = |rank| format!("rw-seat-{rank}");
    pmi.put(&seat_key(rank), seat)?;
    pmi.barrier()?;
    if rank == 0 {
        let seats =
            (0..size).map(|rank| pmi.get_from(rank, &seat_key(rank))).collect::<Result<Vec<Seat>, _>>()?;
        for (host, summary) in summarize(&seats) {
            pmi.put(&summary_key(host), &summary)?;
        }
        if seats.iter().any(|other| other.host != seat.host) {
            pmi.put(PLACEMENT_KEY, &Placement::of(seats.iter().map(|seat| seat.host)))?;
        }
    }
    Ok(())
}

/// The launcher's part. Among what a world of `size` ranks has `put` before a barrier, it replaces the seats by what
/// follows from them. If one is missing, so is that, and the ranks' look-ups fail.
pub fn conclude(put: &mut Vec<(String, String)>, size: u32) {
    let mut found: BTreeMap<_, _> =
        put.extract_if(.., |(key, _)| key.starts_with(LAUNCHERS_PREFIX)).collect();
    let mut take = |key: &str| found.remove(key).ok_or_else(|| Error::Protocol(format!("{key} is missing")));
    let seats = (0..size).map(|rank| assemble(&format!("{LAUNCHERS_PREFIX}{rank}"), &mut take));
    let Ok(seats) = seats.collect::<Result<Vec<Seat>, _>>() else { return };
    put.extend(summarize(&seats).into_iter().flat_map(|(host, summary)| pairs(&summary_key(host), &summary)));
    put.extend(pairs(PLACEMENT_KEY, &Placement::of(seats.iter().map(|seat| seat.host))));
}

fn summarize(seats: &[Seat]) -> BTreeMap<[u8; 24], Summary> {
    let mut kernels = BTreeMap::<_, Vec<&Seat>>::new();
    for seat in seats {
        kernels.entry(&seat.host[..KERNEL_KEY_LEN]).or_default().push(seat);
    }
    let mut hosts = BTreeMap::new();
    for seats in kernels.values() {
        let cpus = seats.iter().flat_map(|seat| &seat.cpus).collect::<BTreeSet<_>>().len();
        let cores = quota::capacity(seats.iter().map(|seat| &seat.quotas[..]).collect()).min(cpus as u32);
        let mut members = BTreeMap::<_, u32>::new();
        seats.iter().flat_map(|seat| &seat.quotas).for_each(|quota| *members.entry(quota).or_default() += 1);
        for seat in seats {
            let host =
                hosts.entry(seat.host).or_insert(Summary { local_size: 0, oversubscribed: false, cores });
            host.local_size += 1;
            host.oversubscribed |=
                seats.len() > cpus || seat.quotas.iter().any(|quota| members[quota] > quota.cores);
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
        Seat {
            host,
            cpus: cpus.to_vec(),
            quotas: quota.map(|cores| Quota { group: 1, cores }).into_iter().collect(),
        }
    }

    fn outcome(seats: &[Seat]) -> Vec<(u32, bool)> {
        summarize(seats).values().map(|summary| (summary.local_size, summary.oversubscribed)).collect()
    }

    #[test]
    fn crowding_counts_the_union_of_masks_and_the_quota() {
        assert_eq!(outcome(&[seat(1, 0, &[0], None), seat(1, 0, &[1], None)]), [(2, false)]);
        assert_eq!(outcome(&[seat(1, 0, &[0], None), seat(1, 0, &[0], None)]), [(2, true)]);
        assert_eq!(outcome(&[seat(1, 0, &[0, 1], Some(1)), seat(1, 0, &[0, 1], Some(1))]), [(2, true)]);
    }

    #[test]
    fn a_quota_limits_only_the_ranks_in_its_cgroup() {
        let within = |namespace, groups: &[(u64, u32)]| Seat {
            quotas: groups.iter().map(|&(group, cores)| Quota { group, cores }).collect(),
            ..seat(1, namespace, &[0, 1, 2, 3], None)
        };
        let summary = |seats: &[Seat]| {
            summarize(seats).values().map(|it| (it.oversubscribed, it.cores)).collect::<Vec<_>>()
        };
        assert_eq!(summary(&[within(0, &[(1, 1)]), within(0, &[])]), [(false, 4)]);
        assert_eq!(summary(&[within(0, &[(1, 1)]), within(0, &[(2, 1)])]), [(false, 2)]);
        assert_eq!(summary(&[within(0, &[(9, 1), (1, 1)]), within(0, &[(9, 1), (2, 1)])]), [(true, 1)]);
        assert_eq!(
            summary(&[within(0, &[(1, 1)]), within(0, &[(1, 1)]), within(1, &[])]),
            [(true, 4), (false, 4)]
        );
    }

    #[test]
    fn namespaces_are_separate_hosts_that_share_cores() {
        let seats = [seat(1, 0, &[0], None), seat(1, 1, &[0], None), seat(2, 0, &[0], None)];
        assert_eq!(outcome(&seats), [(1, true), (1, true), (1, false)]);
    }
}
