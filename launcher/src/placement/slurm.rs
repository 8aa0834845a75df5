//! The hosts of the Slurm allocation that the launcher runs in.

use std::collections::HashMap;
use std::env;

use rankwire_diagnose::text::counted;

use super::hosts::{Host, HostList, Settings};
use super::ranges::expand_counts;

pub struct Allocation {
    /// Each node, with a slot for each of its tasks.
    pub hosts: Vec<Host>,
    /// The CPUs allocated on each node.
    cpus: Option<Vec<u32>>,
    pub cpus_per_task: Option<u32>,
    /// By node. It is empty unless GPUs were asked for in a way that a step of one task cannot inherit.
    pub gpus: HashMap<String, Gpus>,
}

/// What a plain `srun` gets on one node.
pub struct Gpus {
    /// How many the step gets, unless a step of any shape gets the same.
    pub count: Option<u32>,
    /// Each task's value of `SLURM_STEP_GPUS`.
    pub of_tasks: Vec<String>,
}

impl Allocation {
    pub fn from_env() -> Result<Option<Self>, String> {
        let variable =
            |names: &[&'static str]| names.iter().find_map(|&name| Some((name, env::var(name).ok()?)));
        let Some((name, nodes)) = variable(&["SLURM_JOB_NODELIST", "SLURM_NODELIST"]) else {
            return Ok(None);
        };
        let mut list = HostList::default();
        list.add(&nodes, &Settings::default()).map_err(|cause| format!("{name}: {cause}"))?;
        let mut hosts = list.into_hosts();
        let counts = |name| {
            let Ok(text) = env::var(name) else { return Ok(None) };
            match expand_counts(&text) {
                Ok(counts) if counts.len() == hosts.len() => Ok(Some(counts)),
                Ok(counts) => Err(format!(
                    "{name} has {} for {}",
                    counted(counts.len(), "count"),
                    counted(hosts.len(), "node")
                )),
                Err(cause) => Err(format!("{name}: {cause}")),
            }
        };
        let cpus = counts("SLURM_JOB_CPUS_PER_NODE")?;
        // A step, such as an interactive shell, has task counts for its own nodes only.
        let tasks = match counts("SLURM_TASKS_PER_NODE") {
            Err(_) if cpus.is_some() && env::var_os("SLURM_STEP_ID").is_some() => None,
            tasks => tasks?,
        };
        for (host, &slots) in hosts.iter_mut().zip(tasks.iter().chain(&cpus).flatten()) {
            host.slots = slots;
        }
        let cpus_per_task =
            env::var("SLURM_CPUS_PER_TASK").ok().and_then(|n| n.parse().ok()).filter(|&n| n > 0);
        Ok(Some(Self { hosts, cpus, cpus_per_task, gpus: HashMap::new() }))
    }

    pub fn holds(&self, host: &Host) -> bool {
        self.hosts.iter().any(|node| node.name == host.name)
    }

    /// How many CPUs the allocation has on a host.
    pub fn cpus_on(&self, host: &Host) -> Option<u32> {
        Some(self.cpus.as_ref()?[self.hosts.iter().position(|node| node.name == host.name)?])
    }
}
