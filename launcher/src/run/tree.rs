//! The lines that the launcher, or a branch, holds. Each leads to one agent, or to a branch and all agents behind it.
//!
//! A line is known by its *head*: the site at its other end.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;

use rankwire_bootstrap::frame;

use super::event::{Listener, News};
use super::line::{Line, Speaker};
use super::route::Route;
use crate::agent;
use crate::protocol::{BRANCH_FLAG, Growth, Report, Target, ToBranch};

struct Limb {
    line: Line,
    /// The name of the head's host, if a branch runs there.
    branch: Option<String>,
    /// The sites on it that are still open.
    sites: BTreeSet<usize>,
    /// What waits for the greeting, before which a login script might read it. `None` after that.
    held: Option<Vec<Arc<[u8]>>>,
}

impl Limb {
    fn send(&mut self, order: &ToBranch) {
        let frame = frame::encode(order).into();
        match &mut self.held {
            Some(held) => held.push(frame),
            None => self.line.send(frame),
        }
    }
}

pub struct Tree {
    limbs: BTreeMap<usize, Limb>,
    /// The head of the line that leads to each open site.
    heads: BTreeMap<usize, usize>,
    listener: Listener,
}

/// Cuts `targets` into at most `fan_out` runs of about one length. The first of each run starts the rest of it.
fn subtrees(targets: &[Target], fan_out: usize) -> impl Iterator<Item = &[Target]> {
    let count = if fan_out == 0 { targets.len() } else { fan_out.min(targets.len()) };
    let cut = move |index: usize| index * targets.len() / count;
    (0..count).map(move |index| &targets[cut(index)..cut(index + 1)])
}

impl Tree {
    pub fn new(listener: Listener) -> Self {
        Self { limbs: BTreeMap::new(), heads: BTreeMap::new(), listener }
    }

    /// Starts one agent with `command`.
    pub fn start(&mut self, site: usize, host: &str, command: Command) -> Result<(), String> {
        let line = self.open(site, host, command, Speaker::Agent)?;
        self.add(site, line);
        Ok(())
    }

    /// Takes a line that leads to one agent.
    pub fn add(&mut self, site: usize, line: Line) {
        self.heads.insert(site, site);
        self.limbs.insert(site, Limb { line, branch: None, sites: [site].into(), held: Some(Vec::new()) });
    }

    /// Starts the agents of `targets`, through as many branches as it takes.
    pub fn grow(&mut self, targets: &[Target], growth: &Growth) -> Result<(), String> {
        for subtree in subtrees(targets, growth.fan_out) {
            let (head, below) = subtree.split_first().expect("no run is empty");
            let (route, path) = (Route::Shell { words: head.shell.clone() }, growth.agent_path.as_ref());
            let command = |flag| route.command_with(flag, path, path).expect("a login is a command");
            if below.is_empty() {
                self.start(head.site, &head.host, command(agent::FLAG))?;
                continue;
            }
            let mut limb = Limb {
                line: self.open(head.site, &head.host, command(BRANCH_FLAG), Speaker::Branch)?,
                branch: Some(head.host.clone()),
                sites: subtree.iter().map(|target| target.site).collect(),
                held: Some(Vec::new()),
            };
            limb.send(&ToBranch::Grow { site: head.site, below: below.to_vec(), growth: growth.clone() });
            self.heads.extend(limb.sites.iter().map(|&site| (site, head.site)));
            self.limbs.insert(head.site, limb);
        }
        Ok(())
    }

    fn open(&self, head: usize, host: &str, command: Command, speaker: Speaker) -> Result<Line, String> {
        let carrier = command.get_program().to_owned();
        Line::open(head, command, speaker, Arc::clone(&self.listener))
            .map_err(|error| format!("cannot run {carrier:?} to reach {host}: {error}; see --rsh"))
    }

    pub fn listener(&self) -> Listener {
        Arc::clone(&self.listener)
    }

    /// How many lines it holds.
    pub fn lines(&self) -> usize {
        self.limbs.len()
    }

    /// Whether every site is closed. A line may be about to follow.
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn is_open(&self, site: usize) -> bool {
        self.heads.contains_key(&site)
    }

    /// The open sites that share this one's line, itself included. Each comes before those that it has started.
    pub fn fellows(&self, site: usize) -> impl Iterator<Item = usize> {
        self.heads.get(&site).into_iter().flat_map(|head| &self.limbs[head].sites).copied()
    }

    /// Whether another host stands between this one and the site.
    pub fn is_indirect(&self, site: usize) -> bool {
        self.heads.get(&site).is_some_and(|&head| head != site)
    }

    /// Sends a frame to one agent, which has said hello.
    pub fn send(&self, site: usize, frame: Vec<u8>) {
        let Some(limb) = self.heads.get(&site).map(|head| &self.limbs[head]) else { return };
        let frame = match limb.branch {
            Some(_) => frame::encode(&ToBranch::Pass { site: Some(site), frame }),
            None => frame,
        };
        limb.line.send(frame.into());
    }

    /// Sends a frame to every agent that has answered, on the lines with these heads. Each line carries one copy.
    pub fn broadcast(&self, heads: impl std::ops::RangeBounds<usize>, frame: Vec<u8>) {
        let (plain, mut wrapped) = (Arc::<[u8]>::from(frame), None);
        let wrap = || Arc::from(frame::encode(&ToBranch::Pass { site: None, frame: plain.to_vec() }));
        for (_, limb) in self.limbs.range(heads).filter(|(_, limb)| limb.held.is_none()) {
            let frame = if limb.branch.is_some() { &*wrapped.get_or_insert_with(wrap) } else { &plain };
            limb.line.send(Arc::clone(frame));
        }
    }

    /// Gives a site up. Returns what the carrier has said, if it is the site's own.
    pub fn close(&mut self, site: usize) -> String {
        let Some(head) = self.heads.remove(&site) else { return String::new() };
        let limb = self.limbs.get_mut(&head).expect("an open site has a line");
        let words = if head == site { limb.line.words() } else { String::new() };
        limb.sites.remove(&site);
        if limb.sites.is_empty() {
            self.limbs.remove(&head);
        } else {
            limb.send(&ToBranch::Close(site));
        }
        words
    }

    /// Closes the lines that have yet to answer.
    pub fn close_unanswered(&mut self) -> Vec<Report> {
        let heads = self.limbs.iter().filter(|(_, limb)| limb.held.is_some()).map(|(&head, _)| head);
        heads.collect::<Vec<_>>().into_iter().flat_map(|head| self.cut(head, "no answer")).collect()
    }

    /// Closes the lines to branches that should have ended with their last agent.
    pub fn prune(&mut self) {
        self.limbs.retain(|_, limb| !limb.sites.is_empty());
    }

    /// Says what the news from a line means for its sites.
    pub fn hear(&mut self, head: usize, news: News) -> Vec<Report> {
        let Some(limb) = self.limbs.get_mut(&head) else { return Vec::new() };
        match news {
            News::Greeted => limb.held.take().into_iter().flatten().for_each(|frame| limb.line.send(frame)),
            News::Closed(reason) => return self.cut(head, &reason),
            // The site has been given up, and may have another agent by now.
            News::Report(Report::Said(site, _) | Report::Closed(site, _)) if !limb.sites.contains(&site) => {}
            News::Report(report) => {
                if let Report::Closed(site, _) = report {
                    limb.sites.remove(&site);
                    self.heads.remove(&site);
                }
                return vec![report];
            }
        }
        Vec::new()
    }

    fn cut(&mut self, head: usize, reason: &str) -> Vec<Report> {
        let Some(Limb { line, branch, sites, .. }) = self.limbs.remove(&head) else { return Vec::new() };
        let reason = format!("{reason}{}", line.words());
        let report = |site| {
            self.heads.remove(&site);
            match branch.as_ref().filter(|_| site != head) {
                Some(host) => Report::Closed(site, format!("the way to it led through {host}: {reason}")),
                None => Report::Closed(site, reason.clone()),
            }
        };
        sites.into_iter().map(report).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of logins in a row that it takes to reach every target.
    fn depth(targets: &[Target], fan_out: usize) -> u32 {
        let runs: Vec<_> = subtrees(targets, fan_out).collect();
        assert!(
            runs.len() <= fan_out
                && runs.concat().iter().map(|it| it.site).eq(targets.iter().map(|it| it.site))
        );
        runs.iter().map(|run| 1 + depth(&run[1..], fan_out)).max().unwrap_or(0)
    }

    #[test]
    fn a_tree_holds_each_host_once_and_is_as_low_as_it_can_be() {
        let targets: Vec<_> =
            (0..65_536).map(|site| Target { site, host: String::new(), shell: Vec::new() }).collect();
        for (hosts, fan_out, levels) in
            [(0, 32, 0), (32, 32, 1), (33, 32, 2), (1056, 32, 2), (1057, 32, 3), (65_536, 32, 4), (5, 1, 5)]
        {
            assert_eq!(depth(&targets[..hosts], fan_out), levels, "{hosts} hosts");
        }
        assert_eq!(subtrees(&targets, 0).count(), targets.len());
    }
}
