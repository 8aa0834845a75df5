//! Deals ranks to hosts.

use super::hosts::Host;
use super::limits::MAX_RANKS;
use super::policy::{Level, MapBy, RankBy};

/// Puts the hosts of ranks, as [`map`] gives them, in another order.
pub fn rank(hosts: &[Host], placed: Vec<usize>, by: RankBy) -> Vec<usize> {
    let mut counts = vec![0; hosts.len()];
    let with_round = |index: usize| {
        let in_a_row = match by {
            RankBy::Node => 1,
            RankBy::Span => hosts[index].parts.unwrap_or(u32::MAX),
            RankBy::Slot | RankBy::Fill | RankBy::Part => u32::MAX,
        };
        counts[index] += 1;
        ((counts[index] - 1) / in_a_row, index)
    };
    let mut ranked: Vec<_> = placed.into_iter().map(with_round).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, index)| index).collect()
}

/// As [`map`], for `ranks` more beside those that run already. `busy` has the number of those for each host.
pub fn map_more(hosts: &[Host], mut busy: Vec<u32>, ranks: u32, by: MapBy) -> Result<Vec<usize>, String> {
    let all = busy.iter().copied().chain([ranks]).map(u64::from).sum();
    let is_free = |&host: &usize| busy[host].checked_sub(1).map(|rest| busy[host] = rest).is_none();
    Ok(map(hosts, Some(all), by)?.into_iter().filter(is_free).take(ranks as usize).collect())
}

/// Returns the index of each rank's host. Ranks beyond the slots go round again, up to each `max_slots`.
pub fn map(hosts: &[Host], ranks: Option<u64>, by: MapBy) -> Result<Vec<usize>, String> {
    let ranks = ranks.unwrap_or_else(|| hosts.iter().map(|host| u64::from(host.slots)).sum());
    if ranks == 0 || ranks > MAX_RANKS.into() {
        return Err(format!("a job has from 1 to {MAX_RANKS} ranks, and this one would have {ranks}"));
    }
    let ranks = ranks as usize;
    let mut room: Vec<u32> = hosts.iter().map(|host| host.max_slots.unwrap_or(u32::MAX)).collect();
    let mut open: Vec<usize> = (0..hosts.len()).filter(|&index| hosts[index].slots > 0).collect();
    let mut placed = Vec::with_capacity(ranks);
    while placed.len() < ranks {
        if open.is_empty() {
            let (limit, kind) = (placed.len(), if by.strict { "slots" } else { "max_slots" });
            return Err(format!(
                "{ranks} ranks do not fit: the hosts' {kind} allow {limit}; lower -n or raise those"
            ));
        }
        let mut round: Vec<_> =
            open.iter().map(|&index| (index, hosts[index].slots.min(room[index]))).collect();
        while !round.is_empty() && placed.len() < ranks {
            round.retain_mut(|(index, free)| {
                let taken = match hosts[*index].parts {
                    _ if by.level == Level::Node => 1,
                    Some(parts) if by.span => parts.min(*free),
                    _ => *free,
                };
                placed.extend(std::iter::repeat_n(*index, (taken as usize).min(ranks - placed.len())));
                room[*index] -= taken;
                *free -= taken;
                *free > 0
            });
        }
        open.retain(|&index| room[index] > 0);
    }
    Ok(placed)
}
