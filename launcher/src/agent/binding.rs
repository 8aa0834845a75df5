//! Which CPUs a pinned rank gets.

use nix::sched::CpuSet;
use rankwire_bootstrap::allowed_cpus;

use crate::protocol::Binding;

/// The agent's CPUs in the order in which ranks take them: one thread of each core, then the second ones.
pub fn cpu_order() -> Vec<usize> {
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

/// With more ranks than CPUs, the order starts again.
pub fn mask(order: &[usize], binding: Binding, local_rank: usize) -> nix::Result<CpuSet> {
    let first = (binding.ranks_before + local_rank) * binding.cpus_per_rank;
    let mut mask = CpuSet::new();
    for seat in first..first + binding.cpus_per_rank {
        mask.set(order[seat % order.len()])?;
    }
    Ok(mask)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_core_is_used_before_any_is_shared() {
        assert_eq!(super::spread(vec![(0, 'a'), (1, 'a'), (2, 'b'), (3, 'b'), (5, 'c')]), [0, 2, 5, 1, 3]);
    }
}
