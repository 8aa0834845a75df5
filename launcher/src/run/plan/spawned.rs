//! Where the ranks of a spawn go.

use std::collections::HashMap;
use std::rc::Rc;

use rankwire_bootstrap::Program as Request;

use super::Plan;
use super::hosts::Places;
use crate::cli::JobArgs;
use crate::failure::Failure;
use crate::placement::{self, Host, HostList, MAX_RANKS, Settings};
use crate::protocol::{Executable, Program};

impl Plan {
    /// Adds the world of a spawn. Its ranks take the slots that the `busy` ones leave free, and then go round again.
    pub fn add_spawned(
        &mut self,
        job: &JobArgs,
        requests: Vec<Request>,
        busy: &[u32],
    ) -> Result<(), Failure> {
        let mut load = HashMap::<String, u32>::new();
        busy.iter().for_each(|&rank| *load.entry(self.host_of(rank).name.to_lowercase()).or_default() += 1);
        let (mut places, mut programs) = (Places::new(), Vec::new());
        for (index, request) in requests.into_iter().enumerate() {
            let Request { command, arguments, ranks, hosts, directory, path, environment } = request;
            if u64::from(self.size()) + places.len() as u64 + u64::from(ranks) > MAX_RANKS.into() {
                return Err(Failure::new(format!("a job can start at most {MAX_RANKS} ranks in all")));
            }
            let hosts = hosts.map_or_else(|| Ok(self.hosts.clone()), |list| self.chosen_hosts(&list))?;
            let busy = hosts.iter().map(|host| load.get(&host.name.to_lowercase()).copied().unwrap_or(0));
            if ranks != 0 {
                let placed = placement::map_more(
                    &hosts,
                    busy.collect(),
                    ranks,
                    job.placement.map_by.unwrap_or_default(),
                );
                for host in placed.map_err(Failure::new)?.into_iter().map(|host| &hosts[host]) {
                    *load.entry(host.name.to_lowercase()).or_default() += 1;
                    places.push((Rc::new(host.clone()), index));
                }
            }
            programs.push(Program {
                executable: Executable::Named(command),
                arguments,
                directory,
                path,
                environment,
            });
        }
        self.add_world(places, programs, job)
    }

    /// The hosts in a list. Those of the job keep their logins and settings.
    fn chosen_hosts(&self, list: &str) -> Result<Vec<Host>, Failure> {
        let mut hosts = HostList::default();
        hosts
            .add(list, &Settings::default())
            .map_err(|cause| Failure::new(format!("the hosts {list:?}: {cause}")))?;
        Ok(hosts.into_hosts().into_iter().map(|host| host.completed_by(&self.hosts)).collect())
    }
}
