//! Starting the agents, listening to them, and noticing their silence.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::PoisonError;
use std::time::Instant;

use rankwire_diagnose::hang::Ranks;
use rankwire_diagnose::text::counted;

use super::state::{Agent, Rank, Supervisor, World};
use crate::failure::Failure;
use crate::placement::binding;
use crate::process::{allow_descriptors, signal_name};
use crate::protocol::{FromAgent, ToAgent, batches};
use crate::run::input::Input;
use crate::run::line::Line;

/// After this many beats without a word, another host counts as dead.
const SILENT_BEATS: u32 = 15;

/// The same for any host, once the job is being ended.
const SILENT_BEATS_WHEN_ENDING: u32 = 5;

/// After this many, the user hears which host keeps the job from starting.
const SLOW_START_BEATS: u32 = 10;

impl Supervisor<'_> {
    /// Makes room for the plan's last world, and starts its agents.
    pub(super) fn open_world(&mut self, world: World) {
        let (index, size) = (self.worlds.len(), self.plan.size());
        self.worlds.push(world);
        self.agents.resize_with(self.plan.sites.len(), Agent::default);
        self.ranks.resize_with(size as usize, Rank::default);
        self.verdict.grow(size);
        self.inquiry.grow(size);
        if let Some(trace) = &mut self.trace {
            self.plan.worlds[index]
                .ranks
                .clone()
                .for_each(|rank| trace.add_rank(&self.plan.host_of(rank).name));
        }
        let (hosts, mut seen) = (self.plan.sites.iter().map(|site| &site.name), HashSet::new());
        let mut summary = self.summary.lock().unwrap_or_else(PoisonError::into_inner);
        (summary.size, summary.hosts) = (size, hosts.filter(|&host| seen.insert(host)).cloned().collect());
        drop(summary);
        if let Err(message) = self.open_lines(self.plan.worlds[index].sites.clone()) {
            self.fail_world(index, Failure::new(message));
        }
    }

    fn open_lines(&mut self, sites: Range<usize>) -> Result<(), String> {
        let lines = self.agents.iter().filter(|agent| agent.line.is_some()).count() + sites.len();
        allow_descriptors(3 * lines + 32, &counted(lines, "host"))?;
        let options = &self.job.placement;
        let remote_path = options.agent_path.as_deref().unwrap_or(&self.own_path);
        for index in sites {
            let (site, events) = (&self.plan.sites[index], self.events.clone());
            let line = match site.route.command(&self.own_path, remote_path) {
                Some(command) => {
                    let carrier = command.get_program().to_owned();
                    Line::open(index, command, events).map_err(|error| {
                        format!("cannot run {carrier:?} to reach {}: {error}; see --rsh", site.name)
                    })
                }
                None => Line::to_parent(index, events)
                    .map_err(|error| format!("cannot listen to the parent process: {error}")),
            };
            let due = Instant::now().checked_add(options.connect_timeout);
            self.agents[index] = Agent { line: Some(line?), due, ..Agent::default() };
        }
        Ok(())
    }

    pub(super) fn hear_agent(&mut self, site: usize, message: FromAgent) {
        let (agent, world) = (&mut self.agents[site], self.plan.sites[site].world);
        agent.silent_beats = 0;
        let is_its = |rank| rank < self.plan.size() && self.plan.site_of(rank) == site;
        match message {
            _ if agent.line.is_none() => {}
            FromAgent::Output { rank, .. }
            | FromAgent::Control { rank, .. }
            | FromAgent::Ended { rank, .. }
            | FromAgent::Bound { rank, .. }
            | FromAgent::ForeignLibrary(rank)
                if !is_its(rank) =>
            {
                self.lose_agent(site, &format!("it spoke for rank {rank}, which is not its own"));
            }
            FromAgent::Hello { cores } => {
                agent.cores = Some(cores);
                if self.ending {
                    self.send(site, &ToAgent::End(libc::SIGKILL));
                } else {
                    self.start(world);
                }
            }
            FromAgent::Output { rank, stream, bytes } => self.write_output(rank, stream, &bytes),
            FromAgent::InputRead(len) => self.input.iter_mut().for_each(|input| input.take(len)),
            FromAgent::Pairs(pairs) => self.worlds[world].barrier.pairs.extend(pairs),
            FromAgent::BarrierBegun => self.worlds[world].barrier.begun = true,
            FromAgent::BarrierIn => self.enter_barrier(world),
            FromAgent::Control { rank, bytes } => self.hear_rank(rank, &bytes),
            FromAgent::Ended { rank, ending } => self.end_rank(rank, ending),
            FromAgent::Failed(failure) => self.fail_world(world, failure),
            FromAgent::Signalled(signal) => {
                let message =
                    format!("the agent on {} got {}", self.plan.sites[site].name, signal_name(signal));
                self.fail_host(site, Failure::with_code(128 | signal as u8, message));
            }
            FromAgent::Overdue { ranks, signal } => {
                let (ranks, host) = (Ranks::from_iter(ranks).named(), &self.plan.sites[site].name);
                let (grace, signal) = (self.job.grace, signal_name(signal));
                self.sinks.say(&format!(
                    "killed {ranks} on {host}, still running {grace:?} after {signal}; see --grace"
                ));
            }
            FromAgent::SharedCpus(cpus) => {
                let (cpus, host) = (Ranks::from_iter(cpus), &self.plan.sites[site].name);
                let noun = if cpus.only().is_some() { "CPU" } else { "CPUs" };
                self.sinks.say(&format!(
                    "too few CPUs are free on {host}, so this job shares {noun} {cpus} with another"
                ));
            }
            FromAgent::Bound { rank, cpus } => self.sinks.say(&match cpus.len() {
                0 => format!("{} is not bound", self.name(rank)),
                1 => format!("{} is bound to CPU {}", self.name(rank), cpus[0]),
                _ => format!("{} is bound to CPUs {}", self.name(rank), binding::describe(&cpus)),
            }),
            FromAgent::ForeignLibrary(rank) => {
                if !std::mem::replace(&mut self.saw_foreign_library, true) && !self.job.no_swap {
                    self.sinks.say(&format!(
                        "{} runs on its own MPI library, not on rankwire's, which cannot replace one that is linked \
                         statically or renamed, or in a program that is setuid or started without LD_AUDIT",
                        self.name(rank)
                    ));
                }
            }
            FromAgent::Beat => {}
        }
    }

    /// No rank of a world starts before each of its hosts has answered.
    fn start(&mut self, world: usize) {
        let sites = self.plan.worlds[world].sites.clone();
        if self.worlds[world].started || self.agents[sites.clone()].iter().any(|agent| agent.cores.is_none())
        {
            return;
        }
        self.worlds[world].started = true;
        let mut ranks_on_cores = HashMap::new();
        for (index, site) in sites.map(|index| (index, &self.plan.sites[index])) {
            let before: &mut usize = ranks_on_cores.entry(&self.agents[index].cores).or_default();
            self.send(index, &ToAgent::Start(Box::new(self.plan.assignment(site, self.identity, *before))));
            *before += site.ranks.len();
        }
        if world == 0 && self.job.adopt.is_none() {
            match Input::forward(self.events.clone()) {
                Ok(input) => self.input = Some(input),
                Err(error) => self.fail(Failure::new(format!("cannot forward the standard input: {error}"))),
            }
        }
    }

    fn enter_barrier(&mut self, index: usize) {
        let (world, planned) = (&mut self.worlds[index], &self.plan.worlds[index]);
        world.barrier.agents_in += 1;
        if world.barrier.agents_in == planned.sites.len() {
            let barrier = std::mem::take(&mut world.barrier);
            world.initialized = true;
            self.inquiry.begin(planned.ranks.clone());
            self.verdict.begin(planned.ranks.clone());
            for message in batches(&barrier.pairs).map(ToAgent::Pairs).chain([ToAgent::BarrierOut]) {
                self.send_to_all(planned.sites.clone(), &message);
            }
        }
    }

    pub(super) fn beat(&mut self, now: Instant) {
        self.broadcast(&ToAgent::Beat);
        let mut slow = Vec::new();
        for index in 0..self.agents.len() {
            let (agent, site) = (&mut self.agents[index], &self.plan.sites[index]);
            agent.silent_beats += 1;
            let (silent, limit) = (agent.silent_beats, self.job.placement.connect_timeout);
            if agent.line.is_none() {
                continue;
            } else if self.ending || self.worlds[site.world].is_abandoned() {
                agent.line.take_if(|_| silent > SILENT_BEATS_WHEN_ENDING);
            } else if agent.cores.is_none() && agent.due.is_some_and(|due| now >= due) {
                self.lose_agent(index, &format!("no answer in {limit:?} (--connect-timeout)"));
            } else if agent.cores.is_none() && silent == SLOW_START_BEATS {
                slow.push(site.name.clone());
            } else if agent.cores.is_some() && !site.route.is_local() && silent > SILENT_BEATS {
                self.lose_agent(
                    index,
                    &format!("no word from it for {SILENT_BEATS} s; it is down or cut off"),
                );
            }
        }
        if let [first, others @ ..] = &slow[..] {
            let others =
                if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            self.sinks.say(&format!("still waiting for {first}{others} to answer"));
        }
    }

    /// Closes a line. That is a failure unless the agent had reported all of its ranks.
    pub(super) fn lose_agent(&mut self, index: usize, reason: &str) {
        let (agent, site) = (&mut self.agents[index], &self.plan.sites[index]);
        let Some(words) = agent.line.take().map(|line| line.words()) else { return };
        let mut lost =
            site.ranks.iter().map(|&(rank, _)| rank).filter(|&rank| !self.ranks[rank as usize].ended);
        let Some(first) = lost.next() else { return };
        let what = match lost.count() {
            _ if !self.worlds[site.world].started => format!("cannot start on {}", site.name),
            0 => format!("lost {} with rank {first}", site.name),
            more => format!("lost {} with rank {first} and {more} more", site.name),
        };
        self.fail_host(index, Failure::new(format!("{what}: {reason}{words}")));
    }
}
