//! Everything about a job that is settled before a host is contacted: for its first world, and for each spawn.

mod spawned;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use rankwire_bootstrap::{Identity, cores, host_name};

use super::environment::{self, Variables};
use super::route::Route;
use crate::cli::{BindTo, COLON_ADVICE, JobArgs, PlacementArgs, ProgramRequest};
use crate::failure::Failure;
use crate::placement::{self, Allocation, Host, HostList, MAX_RANKS, Settings, batch, hostfile};
use crate::protocol::{Assignment, Binding, Executable, Program};

/// A host that runs at least one rank of a world. Each site has an agent of its own.
pub struct Site {
    pub name: String,
    pub route: Route,
    pub world: usize,
    /// Each rank, with the index of its program.
    pub ranks: Vec<(u32, usize)>,
}

/// The ranks that the job starts with, or those of one spawn. They follow those of all earlier worlds.
pub struct World {
    pub ranks: Range<u32>,
    pub sites: Range<usize>,
    programs: Vec<Program>,
}

pub struct Plan {
    pub worlds: Vec<World>,
    /// Rank 0's comes first.
    pub sites: Vec<Site>,
    site_of_rank: Vec<usize>,
    /// Those of each program that names none of its own.
    hosts: Vec<Host>,
    allocation: Option<Allocation>,
    variables: Variables,
    cpus_per_rank: Option<usize>,
    grace: Duration,
    swap: bool,
}

/// The host of each rank, and the index of its program.
type Places = Vec<(Rc<Host>, usize)>;

impl Plan {
    pub fn new(job: &JobArgs, requests: Vec<ProgramRequest>) -> Result<Self, Failure> {
        let options = &job.placement;
        let allocation = Allocation::from_env().map_err(Failure::usage)?;
        let hosts = with_ppn(job_hosts(job, allocation.as_ref()).map_err(Failure::usage)?, options);
        let places = match job.adopt {
            Some(_) => vec![(Rc::new(Host::new(host_name(), 1)), 0)],
            None => place(&requests, &hosts, options).map_err(Failure::usage)?,
        };
        let cpus_per_rank = match (options.bind_to, options.cpus_per_rank) {
            (Some(BindTo::None), _) | (None, None) => None,
            (_, cpus) => {
                Some(cpus.or(allocation.as_ref().and_then(|slurm| slurm.cpus_per_task)).unwrap_or(1) as usize)
            }
        };
        let programs = requests.into_iter().enumerate().map(|(index, request)| program(request, index, job));
        let (programs, variables) = (programs.collect::<Result<_, _>>()?, environment::requested(job)?);
        let (worlds, sites, site_of_rank) = Default::default();
        let mut plan = Self {
            worlds,
            sites,
            site_of_rank,
            hosts,
            allocation,
            variables,
            cpus_per_rank,
            grace: job.grace,
            swap: !job.no_swap,
        };
        plan.add_world(places, programs, options)?;
        if job.adopt.is_some() {
            plan.sites[0].route = Route::Parent;
        }
        Ok(plan)
    }

    fn add_world(
        &mut self,
        places: Places,
        programs: Vec<Program>,
        options: &PlacementArgs,
    ) -> Result<(), Failure> {
        let (first_rank, first_site, world) = (self.size(), self.sites.len(), self.worlds.len());
        let (mut sites, mut site_of_rank, mut site_of_host) = (Vec::new(), Vec::new(), HashMap::new());
        for (rank, (host, program)) in (first_rank..).zip(places) {
            let site = *site_of_host.entry(host.name.to_lowercase()).or_insert(sites.len());
            if site == sites.len() {
                let route = Route::choose(&host, options, self.allocation.as_ref())?;
                sites.push(Site { name: host.name.clone(), route, world, ranks: Vec::new() });
            }
            sites[site].ranks.push((rank, program));
            site_of_rank.push(first_site + site);
        }
        if sites.is_empty() {
            return Err(Failure::new("no process is asked for"));
        }
        self.sites.extend(sites);
        self.site_of_rank.extend(site_of_rank);
        self.worlds.push(World {
            ranks: first_rank..self.size(),
            sites: first_site..self.sites.len(),
            programs,
        });
        Ok(())
    }

    /// The first program and its arguments, for display.
    pub fn command(&self) -> Vec<String> {
        let arguments = self.worlds[0].programs[0].arguments.iter();
        [self.program_of(0)]
            .into_iter()
            .chain(arguments.map(|word| word.to_string_lossy().into_owned()))
            .collect()
    }

    /// The name of a rank's program, for display.
    pub fn program_of(&self, rank: u32) -> String {
        let Site { world, ranks, .. } = self.host_of(rank);
        let (_, program) = ranks[ranks.partition_point(|&(other, _)| other < rank)];
        match &self.worlds[*world].programs[program].executable {
            Executable::Named(name) => name.to_string_lossy().into_owned(),
            Executable::Rankwire => "rankwire".into(),
        }
    }

    pub fn size(&self) -> u32 {
        self.site_of_rank.len() as u32
    }

    pub fn site_of(&self, rank: u32) -> usize {
        self.site_of_rank[rank as usize]
    }

    pub fn world_of(&self, rank: u32) -> usize {
        self.host_of(rank).world
    }

    pub fn host_of(&self, rank: u32) -> &Site {
        &self.sites[self.site_of(rank)]
    }

    /// `ranks_before` counts the ranks of earlier sites that share this one's cores.
    pub fn assignment(&self, site: &Site, identity: Identity, ranks_before: usize) -> Assignment {
        // On the other routes the agent inherits the environment.
        let mut environment =
            if matches!(site.route, Route::Shell { .. }) { environment::portable() } else { Vec::new() };
        environment.extend(self.variables.iter().cloned());
        let world = &self.worlds[site.world];
        Assignment {
            identity: Identity { id: identity.id.wrapping_add(world.ranks.start.into()), ..identity },
            world: world.ranks.clone(),
            slots: self.hosts.iter().fold(0, |sum: u32, host| sum.saturating_add(host.slots)),
            host: site.name.clone(),
            remote: !site.route.is_local(),
            ranks: site.ranks.clone(),
            programs: world.programs.clone(),
            environment,
            grace: self.grace,
            binding: self.cpus_per_rank.map(|cpus_per_rank| Binding { cpus_per_rank, ranks_before }),
            swap: self.swap,
        }
    }
}

/// The hosts of each program that names none of its own.
fn job_hosts(job: &JobArgs, slurm: Option<&Allocation>) -> Result<Vec<Host>, String> {
    if let Some(path) = &job.placement.hostfile {
        hostfile::read(path)
    } else if !job.first.host.is_empty() {
        listed_hosts(&job.first.host)
    } else if let Some(slurm) = slurm {
        Ok(slurm.hosts.clone())
    } else {
        let slots = || (cores() / job.placement.cpus_per_rank.unwrap_or(1)).max(1);
        Ok(batch::hosts(&host_name())?.unwrap_or_else(|| vec![Host::new(host_name(), slots())]))
    }
}

fn listed_hosts(lists: &[String]) -> Result<Vec<Host>, String> {
    let mut hosts = HostList::default();
    for list in lists {
        hosts.add(list, &Settings::default()).map_err(|cause| format!("--host: {cause}"))?;
    }
    Ok(hosts.into_hosts())
}

fn with_ppn(mut hosts: Vec<Host>, options: &PlacementArgs) -> Vec<Host> {
    hosts.iter_mut().for_each(|host| host.slots = options.ppn.unwrap_or(host.slots));
    hosts
}

/// Programs with no hosts of their own fill the `shared` ones in turn.
fn place(requests: &[ProgramRequest], shared: &[Host], options: &PlacementArgs) -> Result<Places, String> {
    let map = |hosts: Vec<Host>, ranks| -> Result<Vec<Rc<Host>>, String> {
        let placed = placement::map(&hosts, ranks, options.map_by)?;
        let hosts: Vec<_> = hosts.into_iter().map(Rc::new).collect();
        Ok(placed.into_iter().map(|index| Rc::clone(&hosts[index])).collect())
    };
    let shares = |index: usize| index == 0 || requests[index].options.host.is_empty();
    let counts =
        || (0..requests.len()).filter(|&index| shares(index)).map(|index| requests[index].options.ranks);
    let total: Option<u64> = counts().map(|count| count.map(u64::from)).sum();
    if total.is_none() && counts().count() > 1 {
        return Err(format!("of several programs on the same hosts, each needs its own -n. {COLON_ADVICE}"));
    }
    let (mut shared, mut places) = (map(shared.to_vec(), total)?.into_iter(), Vec::new());
    for (index, ProgramRequest { options: own, .. }) in requests.iter().enumerate() {
        let hosts = match shares(index) {
            true => shared.by_ref().take(own.ranks.unwrap_or(MAX_RANKS) as usize).collect(),
            false => map(with_ppn(listed_hosts(&own.host)?, options), own.ranks.map(u64::from))?,
        };
        places.extend(hosts.into_iter().map(|host| (host, index)));
        if places.len() > MAX_RANKS as usize {
            return Err(format!("the programs have more ranks than the limit of {MAX_RANKS}"));
        }
    }
    Ok(places)
}

fn program(request: ProgramRequest, index: usize, job: &JobArgs) -> Result<Program, Failure> {
    let directory = match request.options.wdir.as_ref().or(job.first.wdir.as_ref()) {
        Some(path) if path.is_absolute() => path.clone(),
        Some(path) => working_directory()?.join(path),
        None => working_directory()?,
    };
    // The first program's `-x` is among the variables of the whole job.
    let mut environment =
        if index == 0 { Vec::new() } else { environment::exported(&request.options.export)? };
    environment.extend(environment::from_pairs(&request.options.env)?);
    Ok(Program {
        executable: request.executable,
        arguments: request.arguments,
        directory: directory.into(),
        path: None,
        environment,
    })
}

/// Prefers the shell's name for it, as a link to shared storage may lead elsewhere on each host.
fn working_directory() -> Result<PathBuf, Failure> {
    let physical = std::env::current_dir().map_err(|error| {
        Failure::new(format!("cannot find the working directory: {error}; name one with --wdir"))
    })?;
    let is_same = |path: &Path| path.is_absolute() && path.canonicalize().is_ok_and(|path| path == physical);
    Ok(std::env::var_os("PWD").map(PathBuf::from).filter(|path| is_same(path)).unwrap_or(physical))
}
