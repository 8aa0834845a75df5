//! A job's hosts and their slots, and the host of each rank.

use std::rc::Rc;

use rankwire_bootstrap::{Resource, cores, host_name};

use crate::cli::{COLON_ADVICE, JobArgs, ProgramRequest};
use crate::placement::binding::Request;
use crate::placement::{
    self, Allocation, Binding, Host, HostList, MAX_RANKS, Machine, RankBy, Settings, batch, hostfile,
};
use crate::run::probe;
use crate::run::route::Route;

/// How many hosts are asked about their CPUs at a time.
const PROBES_AT_ONCE: usize = 64;

/// The host of each rank, and the index of its program.
pub type Places = Vec<(Rc<Host>, usize)>;

/// What decides a job's placement.
#[derive(Clone, Copy)]
pub struct Placer<'a> {
    pub job: &'a JobArgs,
    pub allocation: Option<&'a Allocation>,
}

impl Placer<'_> {
    /// The hosts of each program that names none of its own.
    pub fn job_hosts(self) -> Result<Vec<Host>, String> {
        let hosts = if let Some(path) = &self.job.placement.hostfile {
            hostfile::read(path)?
        } else if !self.job.first.host.is_empty() {
            listed_hosts(&self.job.first.host)?
        } else if let Some(slurm) = self.allocation {
            slurm.hosts.clone()
        } else if let Some(hosts) = batch::hosts(&host_name())? {
            hosts
        } else {
            vec![Host::new(host_name(), self.own_slots()?.max(1))]
        };
        self.fit(hosts)
    }

    fn own_slots(self) -> Result<u32, String> {
        let options = &self.job.placement;
        let Some(binding) = self.binding(&Host::new("", 0)) else {
            return Ok(
                cores() / options.map_by.and_then(|map| map.width).or(options.cpus_per_rank).unwrap_or(1)
            );
        };
        let capacity = binding.capacity(&self.own_machine(binding.needs_caches())?) as u32;
        // A cgroup's quota may be lower.
        let quota = if self.job.cpu_folder.is_some() { u32::MAX } else { cores() };
        Ok(capacity.min(quota / binding.width().max(1) as u32))
    }

    /// A dry run takes every host to be like this one.
    pub fn own_machine(self, with_caches: bool) -> Result<Machine, String> {
        self.job.cpu_folder.as_deref().map_or_else(|| Ok(Machine::own(with_caches)), Machine::copied)
    }

    pub fn binding(self, host: &Host) -> Option<Binding> {
        let options = &self.job.placement;
        let from_hostfile = host.binding.as_ref().filter(|_| options.bind_to.is_none());
        Binding::new(Request {
            map_by: options.map_by,
            bind_to: options.bind_to.as_ref().or(from_hostfile),
            // The key is Hydra's, whose ranks go round the sockets.
            rank_by: options.rank_by.or(from_hostfile.map(|_| RankBy::Slot)),
            hwthreads: options.use_hwthread_cpus,
            cpus_per_rank: options.cpus_per_rank,
            cpus_per_task: self.allocation.and_then(|slurm| slurm.cpus_per_task),
        })
    }

    /// Gives hosts the slots that the options ask for.
    fn fit(self, mut hosts: Vec<Host>) -> Result<Vec<Host>, String> {
        let options = &self.job.placement;
        let map = options.map_by.unwrap_or_default();
        let counts_parts = map.per.is_some() || map.span || options.rank_by == Some(RankBy::Span);
        let counts_cores = map.width.is_some() && map.per.or(options.ppn).is_none();
        if counts_cores || counts_parts && map.part().is_some() {
            for batch in hosts.chunks_mut(PROBES_AT_ONCE) {
                std::thread::scope(|scope| {
                    let asked: Vec<_> =
                        batch.iter_mut().map(|host| scope.spawn(move || self.measure(host))).collect();
                    asked.into_iter().try_for_each(|thread| thread.join().expect("measuring does not panic"))
                })?;
            }
        }
        for host in &mut hosts {
            let per_host = map.per.map(|per| per.saturating_mul(host.parts.unwrap_or(1)));
            host.slots = options.ppn.or(per_host).unwrap_or(host.slots);
            if map.strict {
                host.max_slots = Some(host.slots.min(host.max_slots.unwrap_or(u32::MAX)));
            }
        }
        Ok(hosts)
    }

    /// Counts a host's parts, and leaves it no more slots than it has cores for.
    fn measure(self, host: &mut Host) -> Result<(), String> {
        let options = &self.job.placement;
        let map = options.map_by.unwrap_or_default();
        let route = Route::choose(host, options, self.allocation).map_err(|failure| failure.message)?;
        let machine = if self.job.dry_run || route.is_local() {
            self.own_machine(matches!(map.part(), Some(Resource::Cache(_))))?
        } else {
            let own_path =
                std::env::current_exe().map_err(|error| format!("cannot find this command: {error}"))?;
            let remote_path = options.agent_path.as_deref().unwrap_or(&own_path);
            let command = route.command_with(probe::MACHINE_FLAG, &own_path, remote_path);
            probe::machine(command.expect("a remote route has a command"), options.connect_timeout)
                .map_err(|cause| format!("cannot ask {} about its CPUs: {cause}", host.name))?
        };
        host.parts = map.part().map(|part| machine.domains(Some(part)).len() as u32);
        if let Some(binding) = self.binding(host).filter(|_| map.width.is_some()) {
            host.slots = host.slots.min(binding.capacity(&machine).max(1) as u32);
        }
        Ok(())
    }

    fn map(self, hosts: Vec<Host>, ranks: Option<u64>) -> Result<Vec<Rc<Host>>, String> {
        let options = &self.job.placement;
        let mut placed = placement::map(&hosts, ranks, options.map_by.unwrap_or_default())?;
        if let Some(by) = options.rank_by {
            placed = placement::rank(&hosts, placed, by);
        }
        let hosts: Vec<_> = hosts.into_iter().map(Rc::new).collect();
        Ok(placed.into_iter().map(|index| Rc::clone(&hosts[index])).collect())
    }

    /// Programs with no hosts of their own fill the `shared` ones in turn.
    pub fn place(self, requests: &[ProgramRequest], shared: &[Host]) -> Result<Places, String> {
        let options = || requests.iter().map(|request| &request.options);
        let counts: Vec<_> =
            options().filter(|own| own.host.is_empty()).map(|own| own.ranks.map(u64::from)).collect();
        let total: Option<u64> = counts.iter().copied().sum();
        if total.is_none() && counts.len() > 1 {
            return Err(format!(
                "of several programs on the same hosts, each needs its own -n. {COLON_ADVICE}"
            ));
        }
        let shared_places = if counts.is_empty() { Vec::new() } else { self.map(shared.to_vec(), total)? };
        let (mut shared_places, mut places) = (shared_places.into_iter(), Vec::new());
        // A host keeps what the hostfile says about reaching and using it.
        let as_known = |host: Host| host.completed_by(shared);
        for (index, own) in options().enumerate() {
            let hosts = if own.host.is_empty() {
                shared_places.by_ref().take(own.ranks.unwrap_or(MAX_RANKS) as usize).collect()
            } else {
                let hosts = listed_hosts(&own.host)?.into_iter().map(as_known).collect();
                self.map(self.fit(hosts)?, own.ranks.map(u64::from))?
            };
            places.extend(hosts.into_iter().map(|host| (host, index)));
            if places.len() > MAX_RANKS as usize {
                return Err(format!("the programs have more ranks than the limit of {MAX_RANKS}"));
            }
        }
        Ok(places)
    }
}

fn listed_hosts(lists: &[String]) -> Result<Vec<Host>, String> {
    let mut hosts = HostList::default();
    for list in lists {
        hosts.add(list, &Settings::default()).map_err(|cause| format!("--host: {cause}"))?;
    }
    Ok(hosts.into_hosts())
}
