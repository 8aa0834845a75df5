//! Which CPUs a pinned rank gets.
//!
//! A rank holds a *seat* on each of its CPUs: an abstract socket name, which any user's job can see and which
//! goes with the agent. All first seats are taken before any second one.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sched::CpuSet;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, bind, socket};
use rankwire_bootstrap::allowed_cpus;
use rankwire_diagnose::text::counted;

use crate::failure::Failure;
use crate::protocol::Binding;

/// The agent's CPUs in the order in which ranks take them: one thread of each core, then the second ones.
fn cpu_order() -> Vec<usize> {
    let core_of =
        |cpu| std::fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")).ok();
    spread(allowed_cpus().into_iter().map(|cpu| (cpu, core_of(cpu))).collect())
}

fn spread<Core: PartialEq>(cpus: Vec<(usize, Core)>) -> Vec<usize> {
    let earlier_siblings =
        |index: usize| cpus[..index].iter().filter(|(_, core)| *core == cpus[index].1).count();
    let mut order: Vec<_> = (0..cpus.len()).map(|index| (earlier_siblings(index), cpus[index].0)).collect();
    order.sort_unstable();
    order.into_iter().map(|(_, cpu)| cpu).collect()
}

/// The CPUs of one host's ranks.
#[derive(Default)]
pub struct Seats {
    pub masks: Vec<CpuSet>,
    /// The CPUs on which another job was first.
    pub shared: BTreeSet<u32>,
    names: Vec<OwnedFd>,
}

impl Seats {
    pub fn take(binding: Binding, ranks: usize, host: &str) -> Result<Self, Failure> {
        let (mut order, asked) = (cpu_order(), binding.cpus_per_rank);
        if asked > order.len() {
            let cpus = counted(order.len(), "CPU");
            return Err(Failure::usage(format!(
                "--cpus-per-rank is {asked}, and the job has {cpus} on {host}"
            )));
        }
        // Agents in other network namespaces of this kernel do not see our names.
        let first = binding.ranks_before * asked % order.len();
        order.rotate_left(first);
        Self::take_from(&order, ranks, asked)
            .map_err(|errno| Failure::new(format!("cannot reserve CPUs on {host}: {errno}")))
    }

    fn take_from(order: &[usize], ranks: usize, cpus_per_rank: usize) -> nix::Result<Self> {
        // For each CPU, how many of its seats are known to be taken, and whether one is another job's.
        let (mut seats, mut taken) = (Self::default(), HashMap::<usize, (usize, bool)>::new());
        for _ in 0..ranks {
            let (mut mask, mut open) = (CpuSet::new(), order.to_vec());
            while open.len() > order.len() - cpus_per_rank {
                let emptiest = (0..open.len()).min_by_key(|&index| taken.get(&open[index]).map(|it| it.0));
                let index = emptiest.expect("a rank asks for no more CPUs than there are");
                let cpu = open[index];
                let (count, has_stranger) = taken.entry(cpu).or_default();
                match reserve(cpu, *count) {
                    Err(Errno::EADDRINUSE) => *has_stranger = true,
                    name => {
                        seats.names.push(name?);
                        seats.shared.extend(has_stranger.then_some(cpu as u32));
                        mask.set(open.remove(index))?;
                    }
                }
                *count += 1;
            }
            seats.masks.push(mask);
        }
        Ok(seats)
    }
}

/// The socket does not listen, so nothing can connect to it.
fn reserve(cpu: usize, seat: usize) -> nix::Result<OwnedFd> {
    let name = socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    bind(name.as_raw_fd(), &UnixAddr::new_abstract(format!("rankwire-cpu.{cpu}.{seat}").as_bytes())?)?;
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_take_free_cpus_and_share_evenly() {
        // No real job has these.
        let order = [1001, 1002, 1003];
        let cpus = |seats: &Seats| -> Vec<Vec<usize>> {
            let of = |mask: &CpuSet| order.into_iter().filter(|&cpu| mask.is_set(cpu) == Ok(true)).collect();
            seats.masks.iter().map(of).collect()
        };
        let first = Seats::take_from(&order, 1, 1).unwrap();
        let second = Seats::take_from(&order, 1, 2).unwrap();
        assert_eq!((cpus(&second), second.shared.len()), (vec![vec![1002, 1003]], 0));
        drop(first);
        let third = Seats::take_from(&order, 3, 1).unwrap();
        assert_eq!((cpus(&third), third.shared), (vec![vec![1001], vec![1001], vec![1002]], [1002].into()));
    }

    #[test]
    fn every_core_is_used_before_any_is_shared() {
        assert_eq!(spread(vec![(0, 'a'), (1, 'a'), (2, 'b'), (3, 'b'), (5, 'c')]), [0, 2, 5, 1, 3]);
    }
}
