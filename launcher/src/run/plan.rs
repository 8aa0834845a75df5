//! Everything about a job that is settled before any host is contacted.

use std::path::{Path, PathBuf};

use rankwire_bootstrap::{Identity, cores, host_name};

use super::environment::{self, Variables};
use super::route::Route;
use crate::cli::{BindTo, JobArgs, PlacementArgs, ProgramRequest};
use crate::failure::Failure;
use crate::placement::{self, Allocation, Host, HostList, Settings, hostfile};
use crate::protocol::{Assignment, Binding, Program};

/// A host that runs at least one rank.
pub struct Site {
    pub name: String,
    pub route: Route,
    /// Each rank, with the index of its program.
    pub ranks: Vec<(u32, usize)>,
}

pub struct Plan {
    /// Rank 0's comes first.
    pub sites: Vec<Site>,
    site_of_rank: Vec<usize>,
    programs: Vec<Program>,
    variables: Variables,
    cpus_per_rank: Option<usize>,
}

impl Plan {
    pub fn new(job: &JobArgs, requests: Vec<ProgramRequest>) -> Result<Self, Failure> {
        let options = &job.placement;
        let allocation = Allocation::from_env().map_err(Failure::usage)?;
        let hosts = hosts(options, allocation.as_ref()).map_err(Failure::usage)?;
        let counts: Option<Vec<u32>> = requests.iter().map(|request| request.options.ranks).collect();
        if counts.is_none() && requests.len() > 1 {
            return Err(Failure::usage("in a job of several programs, each needs its own -n"));
        }
        let total = counts.as_ref().map(|counts| counts.iter().copied().map(u64::from).sum());
        let placed = placement::map(&hosts, total, options.map_by).map_err(Failure::usage)?;
        let counts = counts.unwrap_or(vec![placed.len() as u32]);
        let program_of_rank =
            counts.iter().enumerate().flat_map(|(index, &n)| std::iter::repeat_n(index, n as usize));

        let (mut sites, mut site_of_rank, mut site_of_host) =
            (Vec::new(), Vec::new(), vec![None; hosts.len()]);
        for (rank, (index, program)) in (0..).zip(placed.into_iter().zip(program_of_rank)) {
            let site = *site_of_host[index].get_or_insert(sites.len());
            if site == sites.len() {
                let route = Route::choose(&hosts[index], options, allocation.as_ref())?;
                sites.push(Site { name: hosts[index].name.clone(), route, ranks: Vec::new() });
            }
            sites[site].ranks.push((rank, program));
            site_of_rank.push(site);
        }
        let cpus_per_rank = match (options.bind_to, options.cpus_per_rank) {
            (Some(BindTo::None), _) | (None, None) => None,
            (_, cpus) => {
                Some(cpus.or(allocation.and_then(|slurm| slurm.cpus_per_task)).unwrap_or(1) as usize)
            }
        };
        let programs = requests.into_iter().map(|request| program(request, job)).collect::<Result<_, _>>()?;
        Ok(Self { sites, site_of_rank, programs, variables: environment::requested(job)?, cpus_per_rank })
    }

    /// The first program and its arguments, for display.
    pub fn command(&self) -> Vec<String> {
        let Program { executable, arguments, .. } = &self.programs[0];
        let name = match executable {
            crate::protocol::Executable::Named(name) => name.clone(),
            crate::protocol::Executable::Rankwire => "rankwire".into(),
        };
        [&name].into_iter().chain(arguments).map(|word| word.to_string_lossy().into_owned()).collect()
    }

    pub fn size(&self) -> u32 {
        self.site_of_rank.len() as u32
    }

    pub fn site_of(&self, rank: u32) -> usize {
        self.site_of_rank[rank as usize]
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
        Assignment {
            identity,
            size: self.size(),
            host: site.name.clone(),
            remote: !site.route.is_local(),
            ranks: site.ranks.clone(),
            programs: self.programs.clone(),
            environment,
            binding: self.cpus_per_rank.map(|cpus_per_rank| Binding { cpus_per_rank, ranks_before }),
        }
    }
}

fn hosts(options: &PlacementArgs, allocation: Option<&Allocation>) -> Result<Vec<Host>, String> {
    let mut hosts = if let Some(path) = &options.hostfile {
        hostfile::read(path)?
    } else if !options.host.is_empty() {
        let mut hosts = HostList::default();
        for list in &options.host {
            hosts.add(list, &Settings::default()).map_err(|cause| format!("--host: {cause}"))?;
        }
        hosts.into_hosts()
    } else if let Some(allocation) = allocation {
        allocation.hosts.clone()
    } else {
        vec![Host::new(host_name(), (cores() / options.cpus_per_rank.unwrap_or(1)).max(1))]
    };
    if let Some(slots) = options.ppn {
        hosts.iter_mut().for_each(|host| host.slots = slots);
    }
    Ok(hosts)
}

fn program(request: ProgramRequest, job: &JobArgs) -> Result<Program, Failure> {
    let directory = match request.options.wdir.as_ref().or(job.first.wdir.as_ref()) {
        Some(path) if path.is_absolute() => path.clone(),
        Some(path) => working_directory()?.join(path),
        None => working_directory()?,
    };
    let environment = environment::from_pairs(&request.options.env)?;
    Ok(Program {
        executable: request.executable,
        arguments: request.arguments,
        directory: directory.into(),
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
