//! Decides which failure is the real one.
//!
//! When a rank dies, its peers see their links fail and often fail in turn, and their news may arrive
//! first. So the failure of a rank that has reported a lost peer waits until that peer's fate is known.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// How long a lost peer has to turn up dead, before the link gets the blame.
const SUSPICION: Duration = Duration::from_secs(2);

/// How a rank ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It exited with this code.
    Exited(u8),
    /// It exited with code 0 between init and finalize.
    Unfinalized,
    /// This signal killed it.
    Killed(i32),
    /// It aborted the job with this code.
    Aborted(i32),
}

/// Something that went wrong, in the order of cause and effect.
#[derive(Debug, PartialEq)]
pub enum Finding {
    /// A rank did not end well.
    Failed {
        /// The rank.
        rank: u32,
        /// How it ended.
        ending: Ending,
    },
    /// The link between two ranks failed while both lived.
    Cut {
        /// The rank that noticed.
        witness: u32,
        /// The other end.
        peer: u32,
        /// What the transport saw.
        cause: String,
    },
}

struct Loss {
    witness: u32,
    peer: u32,
    cause: String,
    due: Instant,
}

/// What is known of the failures in a job.
pub struct Verdict {
    /// For each rank, whether its fate is known and passed on.
    settled: Vec<bool>,
    finalized: HashSet<u32>,
    /// For a rank that could not reach a peer which had finalized, that peer.
    missed: HashMap<u32, u32>,
    /// Oldest first.
    losses: Vec<Loss>,
    deferred: Vec<(u32, Ending)>,
    findings: Vec<Finding>,
}

impl Verdict {
    /// For a job of `size` ranks.
    pub fn new(size: u32) -> Self {
        Self {
            settled: vec![false; size as usize],
            finalized: HashSet::new(),
            missed: HashMap::new(),
            losses: Vec::new(),
            deferred: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Notes that the job now has `size` ranks.
    pub fn grow(&mut self, size: u32) {
        self.settled.resize(size as usize, false);
    }

    /// Notes that all ranks of a world are in init. Under a wrapper, that may follow the end of an earlier program.
    pub fn begin(&mut self, world: Range<u32>) {
        for rank in world {
            self.finalized.remove(&rank);
            self.missed.remove(&rank);
        }
    }

    /// Notes that a rank has finalized. A link to it that fails, before this news or after, is no loss.
    pub fn finalized(&mut self, rank: u32) {
        self.finalized.insert(rank);
        let witnesses = self.losses.extract_if(.., |loss| loss.peer == rank);
        self.missed.extend(witnesses.map(|loss| (loss.witness, rank)));
    }

    /// Whether a rank has finalized.
    pub fn has_finalized(&self, rank: u32) -> bool {
        self.finalized.contains(&rank)
    }

    /// A peer that had finalized when `witness` tried to reach it.
    pub fn missed_by(&self, witness: u32) -> Option<u32> {
        self.missed.get(&witness).copied()
    }

    /// Notes a rank's end.
    pub fn ended(&mut self, rank: u32, ending: Ending) {
        if ending == Ending::Exited(0) {
            self.settle(rank);
        } else {
            self.deferred.push((rank, ending));
        }
    }

    /// Notes a rank's fate, such as the loss of its host, that needs no finding.
    pub fn settle(&mut self, rank: u32) {
        self.settled[rank as usize] = true;
        self.losses.retain(|loss| loss.peer != rank);
    }

    /// Whether a rank's fate is known and passed on. So it is for one that is not in the job.
    pub fn is_settled(&self, rank: u32) -> bool {
        self.settled.get(rank as usize) != Some(&false)
    }

    /// Notes that the link from `witness` to `peer` has failed.
    pub fn lost_peer(&mut self, witness: u32, peer: u32, cause: String, now: Instant) {
        if self.has_finalized(peer) {
            self.missed.insert(witness, peer);
            return;
        }
        if self.is_settled(peer) {
            return;
        }
        match self.losses.iter().position(|loss| (loss.witness, loss.peer) == (peer, witness)) {
            // Each end has outlived the link.
            Some(index) => self.blame_link(index),
            None => self.losses.push(Loss { witness, peer, cause, due: now + SUSPICION }),
        }
    }

    /// When [`Verdict::take`] may have more to give, without any news.
    pub fn deadline(&self) -> Option<Instant> {
        self.losses.first().map(|loss| loss.due)
    }

    /// Takes the findings that are certain by now. With `last`, no more news will come.
    pub fn take(&mut self, now: Instant, last: bool) -> Vec<Finding> {
        loop {
            // A fatal error is an exit or an abort. SIGKILL comes from outside, whatever the rank had seen.
            let is_own = |&(rank, ending): &(u32, Ending)| {
                ending == Ending::Killed(libc::SIGKILL) || self.losses.iter().all(|loss| loss.witness != rank)
            };
            if let Some(index) = self.deferred.iter().position(is_own) {
                let (rank, ending) = self.deferred.remove(index);
                self.findings.push(Finding::Failed { rank, ending });
                self.settle(rank);
            } else if self.deadline().is_some_and(|due| last || now >= due) {
                // A peer that has failed is explained by its own loss, further up the chain.
                let is_alive = |loss: &Loss| self.deferred.iter().all(|&(rank, _)| rank != loss.peer);
                self.blame_link(self.losses.iter().position(is_alive).unwrap_or(0));
            } else {
                return std::mem::take(&mut self.findings);
            }
        }
    }

    fn blame_link(&mut self, index: usize) {
        let Loss { witness, peer, cause, .. } = self.losses.remove(index);
        self.findings.push(Finding::Cut { witness, peer, cause });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(rank: u32, code: u8) -> Finding {
        Finding::Failed { rank, ending: Ending::Exited(code) }
    }

    #[test]
    fn the_root_of_a_chain_comes_first_although_its_news_is_last() {
        let (mut verdict, now) = (Verdict::new(3), Instant::now());
        for witness in [0, 1] {
            verdict.lost_peer(witness, witness + 1, "reset".into(), now);
            verdict.ended(witness, Ending::Exited(1));
        }
        assert_eq!(verdict.take(now, false), []);
        verdict.ended(2, Ending::Exited(7));
        assert_eq!(verdict.take(now, false), [failed(2, 7), failed(1, 1), failed(0, 1)]);
    }

    #[test]
    fn the_link_is_blamed_when_the_peer_lives_on() {
        let (mut verdict, now) = (Verdict::new(2), Instant::now());
        verdict.lost_peer(0, 1, "timed out".into(), now);
        verdict.ended(0, Ending::Exited(1));
        let cut = Finding::Cut { witness: 0, peer: 1, cause: "timed out".into() };
        assert_eq!(verdict.take(now + SUSPICION, false), [cut, failed(0, 1)]);
    }

    #[test]
    fn the_link_is_blamed_at_once_when_both_ends_report_it() {
        let (mut verdict, now) = (Verdict::new(2), Instant::now());
        verdict.lost_peer(0, 1, "first".into(), now);
        verdict.lost_peer(1, 0, "second".into(), now);
        assert_eq!(verdict.take(now, false), [Finding::Cut { witness: 0, peer: 1, cause: "first".into() }]);
    }

    #[test]
    fn a_peer_that_finalized_is_no_loss_whichever_news_is_first() {
        let (mut verdict, now) = (Verdict::new(3), Instant::now());
        verdict.lost_peer(0, 2, "refused".into(), now);
        verdict.finalized(2);
        verdict.lost_peer(1, 2, "refused".into(), now);
        assert_eq!(verdict.take(now + SUSPICION, true), []);
        assert_eq!([0, 1].map(|witness| verdict.missed_by(witness)), [Some(2); 2]);
    }

    #[test]
    fn losing_a_peer_that_ended_well_excuses_nothing() {
        let (mut verdict, now) = (Verdict::new(2), Instant::now());
        verdict.lost_peer(0, 1, "refused".into(), now);
        verdict.ended(0, Ending::Exited(3));
        verdict.ended(1, Ending::Exited(0));
        assert_eq!(verdict.take(now, false), [failed(0, 3)]);
    }
}
