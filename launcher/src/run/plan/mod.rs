//! Everything about a job that is settled before a host is contacted: for its first world, and for each spawn.

mod hosts;
mod spawned;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use rankwire_bootstrap::{Identity, host_name};

use self::hosts::{Placer, Places};
use super::environment::{self, Variables};
use super::probe;
use super::route::{self, Route};
use crate::cli::{JobArgs, ProgramRequest};
use crate::failure::Failure;
use crate::placement::{Allocation, Binding, Host, binding};
use crate::protocol::{Assignment, Executable, Hardware, Program};

/// A host that runs at least one rank of a world. Each site has an agent of its own.
pub struct Site {
    pub name: String,
    pub route: Route,
    pub world: usize,
    /// Each rank, with the index of its program.
    pub ranks: Vec<(u32, usize)>,
    hardware: Hardware,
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
    grace: Duration,
    host_timeout: u32,
    swap: bool,
    own_sessions: bool,
}

impl Plan {
    pub fn new(job: &JobArgs, requests: Vec<ProgramRequest>) -> Result<Self, Failure> {
        let mut allocation = Allocation::from_env().map_err(Failure::usage)?;
        if let Some(slurm) = allocation.as_mut().filter(|_| !job.dry_run && route::uses_srun(&job.placement))
        {
            slurm.gpus = probe::gpus(job.placement.connect_timeout).map_err(Failure::new)?;
        }
        let placer = Placer { job, allocation: allocation.as_ref() };
        let hosts = placer.job_hosts().map_err(Failure::usage)?;
        let places = match job.adopt {
            Some(_) => vec![(Rc::new(Host::new(host_name(), 1)), 0)],
            None => placer.place(&requests, &hosts).map_err(Failure::usage)?,
        };
        let programs = requests.into_iter().map(|request| program(request, job));
        let (programs, variables) = (programs.collect::<Result<_, _>>()?, environment::requested(job)?);
        let (worlds, sites, site_of_rank) = Default::default();
        let mut plan = Self {
            worlds,
            sites,
            site_of_rank,
            hosts,
            allocation,
            variables,
            grace: job.grace,
            host_timeout: job.placement.host_timeout,
            swap: !job.no_swap,
            own_sessions: job.own_sessions,
        };
        plan.add_world(places, programs, job)?;
        if job.adopt.is_some() {
            plan.sites[0].route = Route::Parent;
        }
        Ok(plan)
    }

    fn add_world(&mut self, places: Places, programs: Vec<Program>, job: &JobArgs) -> Result<(), Failure> {
        let (first_rank, first_site, world) = (self.size(), self.sites.len(), self.worlds.len());
        let (mut sites, mut site_of_rank, mut site_of_host) = (Vec::new(), Vec::new(), HashMap::new());
        for (rank, (host, program)) in (first_rank..).zip(places) {
            let site = *site_of_host.entry(host.name.to_lowercase()).or_insert(sites.len());
            if site == sites.len() {
                let allocation = self.allocation.as_ref();
                let route = Route::choose(&host, &job.placement, allocation)?;
                let gpus = allocation.and_then(|slurm| slurm.gpus.get(&host.name));
                let hardware = Hardware {
                    binding: Placer { job, allocation }.binding(&host),
                    ranks_before: 0,
                    report_bindings: job.placement.report_bindings,
                    interface: host.interface.clone(),
                    gpus: gpus.map(|gpus| gpus.of_tasks.clone()).unwrap_or_default(),
                };
                sites.push(Site { name: host.name.clone(), route, world, ranks: Vec::new(), hardware });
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

    /// What a dry run prints.
    pub fn listing(&self, job: &JobArgs) -> Result<String, String> {
        let placer = Placer { job, allocation: None };
        let machine = job.placement.report_bindings.then(|| placer.own_machine(true)).transpose()?;
        let mut lines = vec![String::new(); self.size() as usize];
        for Site { name, ranks, hardware, .. } in &self.sites {
            let bind = |(binding, machine): (&Binding, _)| {
                binding.masks(machine, 0, ranks.len(), &mut |_, _| Ok(true))
            };
            let masks =
                hardware.binding.as_ref().zip(machine.as_ref()).map(bind).transpose()?.unwrap_or_default();
            for (local, &(rank, _)) in ranks.iter().enumerate() {
                lines[rank as usize] = match masks.get(local) {
                    Some(cpus) => format!("{rank} {name} {}\n", binding::describe(cpus)),
                    None if machine.is_some() => format!("{rank} {name} unbound\n"),
                    None => format!("{rank} {name}\n"),
                };
            }
        }
        Ok(lines.concat())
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
        let mut environment = match site.route {
            Route::Shell { .. } => environment::portable(),
            Route::Slurm { .. } => route::withheld(),
            // The agent inherits it.
            Route::Local | Route::Parent => Vec::new(),
        };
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
            hardware: Hardware { ranks_before, ..site.hardware.clone() },
            host_timeout: self.host_timeout,
            swap: self.swap,
            own_sessions: self.own_sessions,
        }
    }
}

fn program(request: ProgramRequest, job: &JobArgs) -> Result<Program, Failure> {
    let directory = match request.options.wdir.as_ref().or(job.first.wdir.as_ref()) {
        Some(path) if path.is_absolute() => path.clone(),
        Some(path) => working_directory()?.join(path),
        None => working_directory()?,
    };
    let environment = environment::exported(&[request.options.export, request.options.env].concat())?;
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
