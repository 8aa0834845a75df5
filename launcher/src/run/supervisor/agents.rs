//! Starting the agents, listening to them, and noticing their silence.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use rankwire_diagnose::hang::Ranks;

use super::state::{Agent, Supervisor};
use crate::failure::Failure;
use crate::process::signal_name;
use crate::protocol::{FromAgent, ToAgent, batches};
use crate::run::input;
use crate::run::line::Line;
use crate::run::output::Writer;

/// After this many beats without a word, another host counts as dead.
const SILENT_BEATS: u32 = 15;

/// The same for any host, once the job is being ended.
const SILENT_BEATS_WHEN_ENDING: u32 = 5;

/// After this many, the user hears which host keeps the job from starting.
const SLOW_START_BEATS: u32 = 10;

impl Supervisor<'_> {
    pub(super) fn open_lines(&mut self, own_path: &Path) {
        let remote_path = self.job.placement.agent_path.as_deref().unwrap_or(own_path);
        self.agents.resize_with(self.plan.sites.len(), || Agent { line: None, cores: None, silent_beats: 0 });
        for (index, site) in self.plan.sites.iter().enumerate() {
            let command = site.route.command(own_path, remote_path);
            let carrier = command.get_program().to_owned();
            match Line::open(index, command, self.events.clone()) {
                Ok(line) => self.agents[index].line = Some(line),
                Err(error) => {
                    let message =
                        format!("cannot run {carrier:?} to reach {}: {error}; see --rsh", site.name);
                    return self.fail(Failure::new(message));
                }
            }
        }
    }

    pub(super) fn hear_agent(&mut self, site: usize, message: FromAgent) {
        let agent = &mut self.agents[site];
        agent.silent_beats = 0;
        let is_its = |rank| rank < self.plan.size() && self.plan.site_of(rank) == site;
        match message {
            _ if agent.line.is_none() => {}
            FromAgent::Output { rank, .. }
            | FromAgent::Control { rank, .. }
            | FromAgent::Ended { rank, .. }
            | FromAgent::ForeignLibrary(rank)
                if !is_its(rank) =>
            {
                self.lose_agent(site, &format!("it spoke for rank {rank}, which is not its own"));
            }
            FromAgent::Hello { cores } => {
                agent.cores = Some(cores);
                if self.ending {
                    self.send(site, &ToAgent::End(libc::SIGKILL));
                } else if !self.started && self.agents.iter().all(|agent| agent.cores.is_some()) {
                    self.start();
                }
            }
            FromAgent::Output { rank, stream, bytes } => self.sinks.push(Writer::Rank(rank), stream, &bytes),
            FromAgent::InputCredit => _ = self.input_credit.as_ref().map(|credit| credit.send(())),
            FromAgent::Pairs(pairs) => self.barrier.pairs.extend(pairs),
            FromAgent::BarrierBegun => self.barrier.begun = true,
            FromAgent::BarrierIn => self.enter_barrier(),
            FromAgent::Control { rank, bytes } => self.hear_rank(rank, &bytes),
            FromAgent::Ended { rank, ending } => self.end_rank(rank, ending),
            FromAgent::Failed(failure) => self.fail(failure),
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

    /// No rank starts before every host has answered.
    fn start(&mut self) {
        self.started = true;
        let mut ranks_on_cores = HashMap::new();
        for (index, site) in self.plan.sites.iter().enumerate() {
            let before: &mut usize = ranks_on_cores.entry(&self.agents[index].cores).or_default();
            self.send(index, &ToAgent::Start(Box::new(self.plan.assignment(site, self.identity, *before))));
            *before += site.ranks.len();
        }
        match input::forward(self.events.clone()) {
            Ok(credit) => self.input_credit = Some(credit),
            Err(error) => self.fail(Failure::new(format!("cannot forward the standard input: {error}"))),
        }
    }

    fn enter_barrier(&mut self) {
        self.barrier.agents_in += 1;
        if self.barrier.agents_in == self.agents.len() {
            let barrier = std::mem::take(&mut self.barrier);
            self.inquiry.begin();
            self.verdict.begin();
            batches(&barrier.pairs).for_each(|pairs| self.broadcast(&ToAgent::Pairs(pairs)));
            self.broadcast(&ToAgent::BarrierOut);
        }
    }

    pub(super) fn beat(&mut self, now: Instant) {
        self.broadcast(&ToAgent::Beat);
        let mut slow = Vec::new();
        for (index, site) in self.plan.sites.iter().enumerate() {
            let agent = &mut self.agents[index];
            agent.silent_beats += 1;
            let (silent, limit) = (agent.silent_beats, self.job.placement.connect_timeout);
            if agent.line.is_none() {
                continue;
            } else if self.ending {
                agent.line.take_if(|_| silent > SILENT_BEATS_WHEN_ENDING);
            } else if agent.cores.is_none() && now >= self.began + limit {
                self.lose_agent(index, &format!("no answer in {limit:?} (--connect-timeout)"));
            } else if agent.cores.is_none() && silent == SLOW_START_BEATS {
                slow.push(site.name.as_str());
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
            _ if !self.started => format!("cannot start on {}", site.name),
            0 => format!("lost {} with rank {first}", site.name),
            more => format!("lost {} with rank {first} and {more} more", site.name),
        };
        self.fail_host(index, Failure::new(format!("{what}: {reason}{words}")));
    }
}
