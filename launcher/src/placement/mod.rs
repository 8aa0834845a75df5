//! Which rank runs on which host.

pub mod batch;
pub mod hostfile;
mod hosts;
mod limits;
mod ranges;
mod slurm;
#[cfg(test)]
mod tests;

pub use hosts::{Host, HostList, Settings};
pub use limits::MAX_RANKS;
pub use slurm::Allocation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MapBy {
    /// Fill one host's slots, then the next one's
    #[value(alias = "core")]
    Slot,
    /// Deal ranks to the hosts in turn
    Node,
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
            let limit = placed.len();
            return Err(format!(
                "{ranks} ranks do not fit: the hosts' max_slots allow {limit}; lower -n or raise those"
            ));
        }
        let mut round: Vec<_> =
            open.iter().map(|&index| (index, hosts[index].slots.min(room[index]))).collect();
        while !round.is_empty() && placed.len() < ranks {
            round.retain_mut(|(index, free)| {
                let taken = if by == MapBy::Slot { *free } else { 1 };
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
