//! The job beyond this world: the processes that this one has spawned, or was spawned by.
//!
//! The launcher counts the processes of all of a job's worlds in one row. A place in that is a *job rank*.

use std::sync::atomic::Ordering::Relaxed;

use rankwire_bootstrap::{Control, FromRank, Request};
use rankwire_progress::Supervisor;
use rankwire_ptl::PeerId;

use crate::error::{Error, ErrorKind};
use crate::worker::Worker;

impl Worker {
    /// What the launcher calls a peer, if it is of this world or a relative.
    pub fn job_rank(&self, peer: PeerId) -> Option<u32> {
        let facts = self.roster.facts();
        if peer.0 < facts.size {
            Some(facts.first + peer.0)
        } else {
            self.launcher.relatives().get(&peer).copied()
        }
    }

    /// The other way round.
    pub fn peer_of(&self, job_rank: u32) -> Option<PeerId> {
        let facts = self.roster.facts();
        let relative =
            || self.launcher.relatives().iter().find(|(_, rank)| **rank == job_rank).map(|it| *it.0);
        job_rank.checked_sub(facts.first).filter(|&rank| rank < facts.size).map(PeerId).or_else(relative)
    }

    /// Notes the job rank of a parent or a child, or that a slot has none any more.
    pub fn relate(&self, peer: PeerId, job_rank: Option<u32>) {
        match job_rank {
            Some(rank) => self.launcher.relatives().insert(peer, rank),
            None => self.launcher.relatives().remove(&peer),
        };
    }

    /// Makes sure that this rank has a channel to `rankwire run`. If it has none, `start` gives one.
    pub fn require_launcher(&self, start: impl FnOnce() -> Result<Control, Error>) -> Result<(), Error> {
        self.launcher.connect(start)?;
        self.engine.watch_launcher();
        Ok(())
    }

    /// Sends `rankwire run` a message that has no answer.
    pub fn tell_launcher(&self, message: &FromRank) {
        self.launcher.tell(message);
    }

    /// Asks `rankwire run`, and waits for as long as it lives.
    pub fn ask_launcher(&self, request: Request) -> Result<Vec<u8>, Error> {
        let launcher = &self.launcher;
        let ticket = launcher.next_ticket.fetch_add(1, Relaxed);
        launcher.tell(&FromRank::Asks { ticket, request });
        loop {
            self.hear();
            if let Some(answer) = launcher.answers().remove(&ticket) {
                return answer.map_err(|cause| Error::new(ErrorKind::Launcher, cause));
            } else if launcher.fd().is_none() {
                return Err(rankwire_bootstrap::Error::LauncherGone.into());
            } else if self.engine.policy().has_thread {
                launcher.wait_for_answer(ticket);
            } else {
                self.advance();
                launcher.wait_briefly();
            }
        }
    }
}
