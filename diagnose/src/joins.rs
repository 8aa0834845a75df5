//! Which process called init for each rank.
//!
//! A rank's place goes to the first process that asks, so that a wrapper can run the real program. A
//! program that the real one starts before its own init looks just the same, until the job goes wrong.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::text::plain;

/// How many ancestors are looked at.
const MOST_GENERATIONS: usize = 16;

/// A process on a rank's host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pid: u32,
    name: String,
}

/// This process, and then its ancestors below `agent`.
pub fn lineage(agent: Option<u32>) -> Vec<Process> {
    let read = |pid: u32| {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        Some((Process { pid, name: name.into() }, fields.split_whitespace().nth(1)?.parse().ok()?))
    };
    let parent =
        |&(_, parent): &(Process, u32)| agent.filter(|&agent| agent != parent).and_then(|_| read(parent));
    let chain = std::iter::successors(read(std::process::id()), parent);
    chain.take(MOST_GENERATIONS).map(|(process, _)| process).collect()
}

#[derive(Default)]
struct Rank {
    count: u32,
    /// The lineage of the last process that joined.
    last: Vec<Process>,
}

/// The calls of init in a job.
#[derive(Default)]
pub struct Joins {
    ranks: BTreeMap<u32, Rank>,
    /// A rank, a process that joined for it, and an ancestor of that which joined next.
    overtaken: Option<(u32, Process, Process)>,
    told: bool,
}

impl Joins {
    /// Notes a call of init, by the first process of `lineage`.
    pub fn add(&mut self, rank: u32, lineage: Vec<Process>) {
        let known = self.ranks.entry(rank).or_default();
        if let (Some(parent), [child, ancestors @ ..]) = (lineage.first(), &known.last[..])
            && ancestors.iter().any(|ancestor| ancestor.pid == parent.pid)
        {
            self.overtaken = Some((rank, child.clone(), parent.clone()));
        }
        *known = Rank { count: known.count + 1, last: lineage };
        // Programs that all ranks started alike have formed a job of their own, and done no harm.
        if let Some((first, ..)) = self.overtaken
            && self.ranks.values().all(|other| other.count == self.ranks[&first].count)
        {
            self.overtaken = None;
        }
    }

    /// Whether a rank has called init.
    pub fn has_joined(&self, rank: u32) -> bool {
        self.ranks.contains_key(&rank)
    }

    /// A rank that has called init more often than `rank`.
    pub fn ahead_of(&self, rank: u32) -> Option<u32> {
        let count = self.ranks.get(&rank)?.count;
        self.ranks.iter().find(|(_, other)| other.count > count).map(|(&other, _)| other)
    }

    /// A rank whose place was taken by a program that it started, and words that follow its name. It is given once.
    pub fn take_impostor(&mut self) -> Option<(u32, String)> {
        let (rank, child, parent) =
            self.overtaken.clone().or_else(|| self.suspect()).filter(|_| !self.told)?;
        self.told = true;
        let account = format!(
            "({}, pid {}) started the MPI program {} (pid {}) before its own init, and that took its place in \
             the job; give such a program a job of its own, with `rankwire run -n 1 PROGRAM`",
            parent.name, parent.pid, child.name, child.pid
        );
        Some((rank, plain(&account)))
    }

    /// Before the parent calls init it shows only by this: on other ranks its program joined by itself.
    fn suspect(&self) -> Option<(u32, Process, Process)> {
        let lineages = || self.ranks.iter().filter_map(|(&rank, it)| Some((rank, it.last.split_first()?)));
        let programs: BTreeSet<&str> = lineages()
            .filter(|(_, (own, ancestors))| ancestors.iter().all(|ancestor| ancestor.name != own.name))
            .map(|(_, (own, _))| own.name.as_str())
            .collect();
        lineages().find_map(|(rank, (child, ancestors))| {
            let parent = ancestors.iter().find(|ancestor| programs.contains(ancestor.name.as_str()))?;
            Some((rank, child.clone(), parent.clone()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blamed(calls: &[(u32, &[(u32, &str)])]) -> Option<u32> {
        let mut joins = Joins::default();
        for (rank, lineage) in calls {
            joins.add(*rank, lineage.iter().map(|&(pid, name)| Process { pid, name: name.into() }).collect());
        }
        joins.take_impostor().map(|(rank, _)| rank)
    }

    #[test]
    fn a_child_is_blamed_and_no_wrapper() {
        let child: &[_] = &[(3, "tool"), (2, "sh"), (1, "app")];
        assert_eq!(blamed(&[(0, child), (1, &[(4, "app")])]), Some(0));
        assert_eq!(blamed(&[(0, child), (1, &[(4, "other")]), (0, &[(1, "app")])]), Some(0));
        assert_eq!(blamed(&[(0, &[(2, "app"), (1, "gdb")]), (1, &[(4, "app")])]), None);
        assert_eq!(
            blamed(&[(0, &[(2, "python"), (1, "python")]), (1, &[(4, "python"), (3, "python")])]),
            None
        );
        let sibling: &[_] = &[(5, "tool"), (4, "app")];
        assert_eq!(blamed(&[(0, child), (1, sibling), (0, &[(1, "app")]), (1, &[(4, "app")])]), None);
    }
}
