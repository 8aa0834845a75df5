//! Reaching the hosts: which are started from here and which through branches, and noticing their silence.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Instant;

use rankwire_diagnose::text::counted;

use super::state::Supervisor;
use crate::failure::Failure;
use crate::process::allow_descriptors;
use crate::protocol::{Growth, Target, ToAgent};
use crate::run::line::Line;
use crate::run::route::Route;

/// How many hosts one host logs in to. Two levels reach a thousand.
const FAN_OUT: usize = 32;

/// A branch waits for this part of `--connect-timeout`, as a firewall may drop its logins without a word.
const PATIENCE_DIVISOR: u32 = 10;

/// After this many beats without a word any host is given up, once the job is being ended.
const SILENT_BEATS_WHEN_ENDING: u32 = 5;

/// After this many, the user hears which host keeps the job from starting.
const SLOW_START_BEATS: u32 = 10;

/// Whether the name means another machine on each host.
fn is_loopback(name: &str) -> bool {
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Supervisor<'_> {
    fn growth(&self) -> Growth {
        let options = &self.job.placement;
        // A host that dies takes those behind it along, which a job that is to outlive it cannot afford.
        let usual = if self.job.keep_going { 0 } else { FAN_OUT };
        Growth {
            fan_out: options.fan_out.unwrap_or(usual),
            agent_path: options.agent_path.as_ref().unwrap_or(&self.own_path).into(),
            patience: options.connect_timeout / PATIENCE_DIVISOR,
        }
    }

    pub(super) fn open_lines(&mut self, sites: Range<usize>) -> Result<(), String> {
        // A login with no user is that of whoever makes it, so each user's hosts form a tree of their own.
        let (mut by_user, mut direct) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for index in sites {
            let site = &self.plan.sites[index];
            self.agents[index].contacted = Some(Instant::now());
            match &site.route {
                Route::Shell { words } if !is_loopback(&site.name) => {
                    let user = words.last().and_then(|login| Some(login.rsplit_once('@')?.0));
                    let target = Target { site: index, host: site.name.clone(), shell: words.clone() };
                    by_user.entry(user).or_default().push(target);
                }
                _ => direct.push(index),
            }
        }
        let (growth, trees) = (self.growth(), by_user.into_values().collect::<Vec<_>>());
        let most = if growth.fan_out == 0 { usize::MAX } else { growth.fan_out };
        self.allow_lines(direct.len() + trees.iter().map(|targets| targets.len().min(most)).sum::<usize>())?;
        direct.into_iter().try_for_each(|index| self.open_line(index))?;
        trees.iter().try_for_each(|targets| self.tree.grow(targets, &growth))
    }

    fn allow_lines(&self, more: usize) -> Result<(), String> {
        let lines = self.tree.lines() + more;
        allow_descriptors(3 * lines + 32, &counted(lines, "host")).map(drop)
    }

    /// Starts one agent from here.
    fn open_line(&mut self, index: usize) -> Result<(), String> {
        let site = &self.plan.sites[index];
        let remote_path = self.job.placement.agent_path.as_deref().unwrap_or(&self.own_path);
        match site.route.command(&self.own_path, remote_path) {
            Some(command) => self.tree.start(index, &site.name, command),
            None => Line::to_parent(index, self.tree.listener())
                .map(|line| self.tree.add(index, line))
                .map_err(|error| format!("cannot listen to the parent process: {error}")),
        }
    }

    /// Starts from here an agent that a branch could not start. On many clusters only the first host may log in.
    fn take_over(&mut self, index: usize) {
        let (agent, site) = (&mut self.agents[index], &self.plan.sites[index]);
        let (waited, world) = (agent.contacted.replace(Instant::now()).map(|at| at.elapsed()), site.world);
        agent.silent_beats = 0;
        if waited >= Some(self.growth().patience) && !std::mem::replace(&mut self.saw_slow_branch, true) {
            self.sinks.say(&format!(
                "{} did not answer another host of the job, so this one logs in to it; --fan-out 0 saves the wait",
                site.name
            ));
        }
        if let Err(message) = self.allow_lines(1).and_then(|()| self.open_line(index)) {
            self.fail_world(world, Failure::new(message));
        }
    }

    pub(super) fn beat(&mut self, now: Instant) {
        self.broadcast(&ToAgent::Beat);
        self.tree.prune();
        self.agents.iter_mut().for_each(|agent| agent.silent_beats += 1);
        let mut slow = Vec::new();
        for index in 0..self.agents.len() {
            let (agent, site) = (&self.agents[index], &self.plan.sites[index]);
            let (silent, limit) = (agent.silent_beats, self.job.placement.connect_timeout);
            if !self.tree.is_open(index) {
                continue;
            } else if self.ending || self.worlds[site.world].is_abandoned() {
                if silent > SILENT_BEATS_WHEN_ENDING {
                    self.tree.close(index);
                }
            } else if agent.cores.is_none() && agent.contacted.is_some_and(|at| now - at >= limit) {
                self.give_up(index, &format!("no answer in {limit:?} (--connect-timeout)"));
            } else if agent.cores.is_none() && silent == SLOW_START_BEATS {
                slow.push(site.name.clone());
            } else if agent.cores.is_some()
                && !site.route.is_local()
                && silent > self.job.placement.host_timeout
            {
                self.blame_silence(index);
            }
        }
        if let [first, others @ ..] = &slow[..] {
            let others =
                if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            self.sinks.say(&format!("still waiting for {first}{others} to answer"));
        }
    }

    /// Those behind a dead host fall silent with it, and one of them may have spoken a little earlier.
    fn blame_silence(&mut self, index: usize) {
        let limit = self.job.placement.host_timeout;
        let is_silent = |&site: &usize| self.agents[site].silent_beats > limit / 2;
        let first = self.tree.fellows(index).find(is_silent).unwrap_or(index);
        let who = if self.tree.is_indirect(first) { "it, or a host on the way to it," } else { "it" };
        self.give_up(
            first,
            &format!("no word from it for {limit} s (--host-timeout); {who} is down or cut off"),
        );
    }

    /// Closes the line to an agent.
    pub(super) fn give_up(&mut self, index: usize, reason: &str) {
        let (is_indirect, words) = (self.tree.is_indirect(index), self.tree.close(index));
        self.lose_agent(index, is_indirect, &format!("{reason}{words}"));
    }

    /// The line to an agent has closed. That is a failure unless the agent had reported all of its ranks.
    pub(super) fn lose_agent(&mut self, index: usize, was_indirect: bool, reason: &str) {
        let site = &self.plan.sites[index];
        let mut lost =
            site.ranks.iter().map(|&(rank, _)| rank).filter(|&rank| !self.ranks[rank as usize].ended);
        let Some(first) = lost.next() else { return };
        let what = match lost.count() {
            _ if was_indirect && self.agents[index].cores.is_none() && !self.ending => {
                return self.take_over(index);
            }
            _ if !self.worlds[site.world].started => format!("cannot start on {}", site.name),
            0 => format!("lost {} with rank {first}", site.name),
            more => format!("lost {} with rank {first} and {more} more", site.name),
        };
        self.fail_host(index, Failure::new(format!("{what}: {reason}")));
    }
}
