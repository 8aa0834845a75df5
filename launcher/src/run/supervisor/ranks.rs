//! The launcher's end of the ranks' control channels.

use std::time::Instant;

use rankwire_bootstrap::{FromRank, ToRank, frame};
use rankwire_diagnose::hang::Standing;

use super::state::Supervisor;
use crate::failure::{Failure, printable};
use crate::protocol::ToAgent;

impl Supervisor<'_> {
    pub(super) fn hear_rank(&mut self, rank: u32, bytes: &[u8]) {
        self.ranks[rank as usize].control.feed(bytes);
        loop {
            match self.ranks[rank as usize].control.take() {
                Ok(Some(message)) => self.act_on(rank, message),
                Ok(None) => return,
                Err(_) if self.ending => return,
                Err(_) => {
                    let who = self.name(rank);
                    let message =
                        format!("cannot understand {who}; is its library newer than this launcher?");
                    return self.fail(Failure::new(message));
                }
            }
        }
    }

    fn act_on(&mut self, sender: u32, message: FromRank) {
        match message {
            FromRank::Snapshot { round, snapshot } => self.inquiry.hear(sender, round, snapshot),
            FromRank::Finalized => {
                self.inquiry.lose(sender, Standing::Finalized);
                self.verdict.finalized(sender);
            }
            FromRank::Trace(batch) => {
                if let Some(trace) = &mut self.trace {
                    trace.add(sender, batch);
                }
            }
            FromRank::Joined(lineage) => self.joins.add(sender, lineage),
            FromRank::Waits { thread, serial, caller } => {
                self.stacks.add_wait(sender, thread, serial, caller)
            }
            FromRank::Crashed { depth, frame } => self.stacks.add_crash(sender, depth, frame),
            FromRank::AwaitsVerdict { rank } => self.witnesses.push((sender, rank)),
            FromRank::LostPeer { .. } if self.ending => {}
            FromRank::LostPeer { rank, cause } => {
                self.verdict.lost_peer(sender, rank, printable(&cause), Instant::now())
            }
        }
    }

    /// Lets ranks see their lost peers, once the cause is printed and any signal that ends the job is ahead.
    pub(super) fn release_witnesses(&mut self) {
        let is_told = if self.ending { !self.delays_end() } else { self.code.is_some() };
        for (witness, rank) in std::mem::take(&mut self.witnesses) {
            let finalized = self.verdict.has_finalized(rank);
            if is_told || finalized || !self.ending && self.verdict.is_settled(rank) {
                self.tell(witness, &ToRank::Verdict { rank, ends_job: self.ending, finalized });
            } else {
                self.witnesses.push((witness, rank));
            }
        }
    }

    pub(super) fn tell(&self, rank: u32, message: &ToRank) {
        self.send(
            self.plan.site_of(rank),
            &ToAgent::Control { rank: Some(rank), frame: frame::encode(message) },
        );
    }

    pub(super) fn tell_all(&self, message: &ToRank) {
        self.broadcast(&ToAgent::Control { rank: None, frame: frame::encode(message) });
    }

    /// A rank as messages name it.
    pub(super) fn name(&self, rank: u32) -> String {
        format!("rank {rank} on {}", self.plan.host_of(rank).name)
    }
}
