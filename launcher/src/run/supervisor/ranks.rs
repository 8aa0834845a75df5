//! The launcher's end of the ranks' control channels.

use std::sync::Arc;
use std::time::Instant;

use rankwire_bootstrap::{Answer, FromRank, Request, ToRank, frame};
use rankwire_diagnose::hang::Standing;

use super::state::{Asker, Supervisor};
use crate::failure::{Failure, printable};
use crate::protocol::ToAgent;
use crate::run::event::Event;
use crate::run::threads::spawn_thread;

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
        let world = self.plan.world_of(sender);
        match message {
            _ if self.worlds[world].is_abandoned() => {}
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
            FromRank::Joined(lineage) => self.worlds[world].joins.add(sender, lineage),
            FromRank::Waits { thread, serial, caller } => {
                self.stacks.add_wait(sender, thread, serial, caller)
            }
            FromRank::Crashed { depth, frame } => self.stacks.add_crash(sender, depth, frame),
            FromRank::IdleAdapter(line) => {
                if !std::mem::replace(&mut self.mentioned_adapter, true) {
                    self.sinks.say(&printable(&line));
                }
            }
            FromRank::AwaitsVerdict { rank } => self.witnesses.push((sender, rank)),
            FromRank::LostPeer { .. } if self.ending => {}
            FromRank::LostPeer { rank, cause } => {
                self.verdict.lost_peer(sender, rank, printable(&cause), Instant::now())
            }
            FromRank::Healed { .. } if self.saw_healing => {}
            FromRank::Healed { notice } => {
                self.saw_healing = true;
                self.sinks.say(&printable(&notice));
            }
            FromRank::Asks { ticket, request } => self.serve(Asker { rank: sender, ticket }, request),
            FromRank::Met { world } => self.met_parents(world),
            FromRank::Abandons { world } => self.abandon_children(sender, Some(world)),
        }
    }

    fn serve(&mut self, asker: Asker, request: Request) {
        match request {
            Request::Spawn(programs) => {
                let answer = self.spawn(asker.rank, programs);
                self.answer(asker, answer);
            }
            Request::Swap { world, bytes } => self.swap(asker, world, bytes),
            Request::Name(request) => {
                // A look-up may wait for another job.
                let (names, events, Asker { rank, ticket }) =
                    (Arc::clone(&self.names), self.events.clone(), asker);
                let work = move || {
                    let _ = events
                        .send(Event::Answer(rank, ToRank::Answers { ticket, answer: names.answer(request) }));
                };
                if let Err(error) = spawn_thread("names", work) {
                    self.answer(asker, Err(format!("the launcher cannot start a thread: {error}")));
                }
            }
        }
    }

    pub(super) fn answer(&self, Asker { rank, ticket }: Asker, answer: Answer) {
        self.tell(rank, &ToRank::Answers { ticket, answer });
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
