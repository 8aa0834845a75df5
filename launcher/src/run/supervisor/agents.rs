//! Listening to the agents, from their hello to the ends of their ranks.

use std::collections::{HashMap, HashSet};
use std::sync::PoisonError;

use rankwire_bootstrap::survey;
use rankwire_diagnose::hang::Ranks;

use super::state::{Agent, Rank, Supervisor, World};
use crate::failure::Failure;
use crate::placement::binding;
use crate::process::signal_name;
use crate::protocol::{FromAgent, Report, ToAgent, batches};
use crate::run::event::News;
use crate::run::input::Input;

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

    pub(super) fn hear_line(&mut self, head: usize, news: News) {
        for report in self.tree.hear(head, news) {
            match report {
                Report::Said(site, message) => self.hear_agent(site, message),
                Report::Closed(site, reason) => self.lose_agent(site, site != head, &reason),
            }
        }
    }

    fn hear_agent(&mut self, site: usize, message: FromAgent) {
        let (agent, world) = (&mut self.agents[site], self.plan.sites[site].world);
        agent.silent_beats = 0;
        let is_its = |rank| rank < self.plan.size() && self.plan.site_of(rank) == site;
        match message {
            FromAgent::Output { rank, .. }
            | FromAgent::Control { rank, .. }
            | FromAgent::Ended { rank, .. }
            | FromAgent::Bound { rank, .. }
            | FromAgent::ForeignLibrary(rank)
                if !is_its(rank) =>
            {
                self.give_up(site, &format!("it spoke for rank {rank}, which is not its own"));
            }
            FromAgent::Hello { cores } => {
                self.worlds[world].answered += usize::from(agent.cores.replace(cores).is_none());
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
        if self.worlds[world].started || self.worlds[world].answered < sites.len() {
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
            let mut barrier = std::mem::take(&mut world.barrier);
            survey::conclude(&mut barrier.pairs, planned.ranks.len() as u32);
            world.initialized = true;
            self.inquiry.begin(planned.ranks.clone());
            self.verdict.begin(planned.ranks.clone());
            for message in batches(&barrier.pairs).map(ToAgent::Pairs).chain([ToAgent::BarrierOut]) {
                self.send_to_all(planned.sites.clone(), &message);
            }
        }
    }
}
