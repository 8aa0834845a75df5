//! The text of a report.

use std::collections::HashMap;

use super::hints;
use super::phrase::{activity, likeness};
use super::proof::Standing;
use super::ranks::Ranks;
use super::snapshot::{Doubt, Snapshot};
use crate::text::{plain, span};

/// Up to this many ranks that do alike have a line each, unless their lines would be the same.
const MOST_APART: usize = 4;
const MOST_LINES: usize = 30;
const MOST_HOSTS: usize = 3;

/// A job as one round saw it. Each slice has an entry for each rank.
#[derive(Clone, Copy)]
pub struct Picture<'a> {
    /// What each rank said.
    pub standings: &'a [Standing],
    /// Where each rank is.
    pub hosts: &'a [&'a str],
}

impl Picture<'_> {
    /// The report of a deadlock among `stuck`.
    pub fn deadlock(&self, stuck: &[u32]) -> String {
        let ranks: Ranks = stuck.iter().copied().collect();
        self.under(&format!("deadlock: {} can never go on", ranks.named()), &ranks, Vec::new())
    }

    /// The report of a job whose ranks have all waited for `seconds`, under a heading that starts with `word`.
    pub fn long_wait(&self, word: &str, seconds: f64) -> String {
        let reasons = [
            (Doubt::Moving, "a transfer is under way"),
            (Doubt::Deadline, "a wait has a deadline"),
            (Doubt::Outside, "another program may connect or send"),
            (Doubt::Threads, "other threads may still call the library"),
            (Doubt::Freed, "a receive is on a communicator that was freed"),
            (Doubt::Disabled, "hang.detect is off"),
        ];
        let notes = reasons.into_iter().filter_map(|(doubt, reason)| {
            let ranks = self.those(|snapshot| snapshot.doubt == Some(doubt));
            (!ranks.is_empty()).then(|| format!("no proof of a hang: on {}, {reason}", ranks.named()))
        });
        let heading =
            format!("{word}: every rank has been waiting for {}, and nothing has moved", span(seconds));
        self.under(&heading, &self.those(|snapshot| !snapshot.waits.is_empty()), notes.collect())
    }

    /// What every rank does, under any heading.
    pub fn overview(&self, heading: &str) -> String {
        self.under(heading, &self.those(|snapshot| !snapshot.waits.is_empty()), Vec::new())
    }

    fn those(&self, filter: impl Fn(&Snapshot) -> bool) -> Ranks {
        let picked = (0..).zip(self.standings).filter(|(_, it)| it.snapshot().is_some_and(&filter));
        picked.map(|(rank, _)| rank).collect()
    }

    fn under(&self, heading: &str, waiting: &Ranks, notes: Vec<String>) -> String {
        let lines =
            self.rank_lines(waiting).into_iter().chain(hints::all(self.standings, waiting)).chain(notes);
        lines.fold(heading.to_owned(), |text, line| text + "\n  " + &plain(&line))
    }

    /// The ranks in `waiting` come first.
    fn rank_lines(&self, waiting: &Ranks) -> Vec<String> {
        let mut alike = HashMap::<(bool, String), Vec<(u32, &Snapshot)>>::new();
        let mut absent = HashMap::<&str, Vec<u32>>::new();
        for (rank, standing) in (0..).zip(self.standings) {
            match standing {
                Standing::Seen(it) => {
                    alike.entry((waiting.contains(rank), likeness(it))).or_default().push((rank, it));
                }
                Standing::Silent => absent.entry("no answer").or_default().push(rank),
                Standing::Finalized => absent.entry("finalized").or_default().push(rank),
                Standing::Dead => absent.entry("dead").or_default().push(rank),
            }
        }
        let mut rows: Vec<(Vec<u32>, String)> =
            absent.into_iter().map(|(text, ranks)| (ranks, text.into())).collect();
        for group in alike.values() {
            let is_same = |a: &(u32, &Snapshot), b: &(u32, &Snapshot)| {
                group.len() > MOST_APART || (a.1.awaited().eq(b.1.awaited()) && a.1.pending == b.1.pending)
            };
            for part in group.chunk_by(is_same) {
                let ranks = part.iter().map(|&(rank, _)| rank).collect();
                rows.push((ranks, activity(part, self.standings.len() as u32)));
            }
        }
        rows.sort_by_key(|(ranks, _)| (!waiting.contains(ranks[0]), ranks[0]));
        let rest: Ranks = rows.drain(rows.len().min(MOST_LINES)..).flat_map(|(ranks, _)| ranks).collect();
        let line = |(ranks, text): (Vec<u32>, String)| {
            let hosts = self.hosts_of(&ranks);
            format!("{} on {hosts}: {text}", ranks.into_iter().collect::<Ranks>().named())
        };
        let rest = (!rest.is_empty()).then(|| format!("{}: not shown", rest.named()));
        rows.into_iter().map(line).chain(rest).collect()
    }

    fn hosts_of(&self, ranks: &[u32]) -> String {
        let mut seen = std::collections::HashSet::new();
        let mut hosts: Vec<&str> = ranks.iter().map(|&rank| self.hosts[rank as usize]).collect();
        hosts.retain(|&host| seen.insert(host));
        match hosts.len() {
            ..=MOST_HOSTS => hosts.join(", "),
            count => format!("{}, {} and {} more hosts", hosts[0], hosts[1], count - 2),
        }
    }
}
