//! Contexts: the numbers that keep one communicator's messages from another's.
//!
//! All members of a communicator use the same ones, so it needs no table of them. It has four in a row: one for each
//! [`Purpose`], and the same again as an *annex*.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_pml::Context;

use crate::error::{Error, ErrorKind};
use crate::worker::Worker;

pub(crate) const PER_COMMUNICATOR: u32 = 4;
pub(crate) const ANNEX: u32 = 2;
/// An agreement fails this often only where it stands in its own way.
const ATTEMPTS: u32 = 10_000;

/// What a channel carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The program's messages. When a member is lost, a receive from any source fails once.
    Messages = 0,
    /// The steps of collectives. When a member is lost, every receive fails from then on.
    Collectives = 1,
}

impl Purpose {
    /// What the channel with this context carries.
    pub fn of(context: Context) -> Self {
        if context.0.is_multiple_of(2) { Self::Messages } else { Self::Collectives }
    }
}

/// How the members of a new communicator come to its contexts, while other threads do the same for others.
///
/// In each round all vote, and all hear the largest vote. First each proposes contexts that it has never used. Then
/// each says whether the largest has gone to another communicator meanwhile, and if so they begin again.
pub struct Agreement {
    worker: Arc<Worker>,
    proposal: u32,
    /// The largest proposal, in a second round.
    candidate: Option<u32>,
    attempts: u32,
    abstains: bool,
}

impl Agreement {
    /// The vote of a member that has failed. It fails all.
    pub const FAILED: u32 = u32::MAX;

    /// One that has had no round.
    pub fn new(worker: &Arc<Worker>) -> Self {
        Self { worker: Arc::clone(worker), proposal: 0, candidate: None, attempts: 0, abstains: false }
    }

    /// One that only listens, as another thread of this rank votes in it.
    pub fn abstaining(self) -> Self {
        Self { abstains: true, ..self }
    }

    /// Our vote in the next round.
    pub fn vote(&mut self) -> u32 {
        if self.abstains {
            return 0;
        } else if let Some(candidate) = self.candidate {
            let claim = |next| (next <= candidate).then(|| candidate + PER_COMMUNICATOR);
            let is_ours = candidate == self.proposal
                || self.worker.next_context.fetch_update(Relaxed, Relaxed, claim).is_ok();
            return u32::from(!is_ours);
        }
        // Two agreements that stood in each other's way are unlikely to come to the same number again.
        let skipped = RandomState::new().hash_one(()) % (1 << self.attempts.min(6));
        self.attempts += 1;
        let proposal = (0..=skipped).try_fold(Context(0), |_, _| self.worker.new_context());
        self.proposal = proposal.map_or(Self::FAILED, |context| context.0);
        self.proposal
    }

    /// Hears the largest vote, and gives the first context once there is agreement.
    pub fn hear(&mut self, largest: u32) -> Result<Option<Context>, Error> {
        match self.candidate.take() {
            Some(_) if largest != 0 && self.attempts == ATTEMPTS => Err(Error::new(
                ErrorKind::InvalidArgument,
                "the members cannot agree, as one rank is two of them",
            )),
            Some(candidate) if largest != Self::FAILED => Ok((largest == 0).then_some(Context(candidate))),
            None if largest.is_multiple_of(PER_COMMUNICATOR)
                && largest.checked_add(PER_COMMUNICATOR).is_some() =>
            {
                self.candidate = Some(largest);
                Ok(None)
            }
            _ => Err(Error::new(ErrorKind::System, format!("a member has failed, or {USED_UP}"))),
        }
    }

    /// Holds all rounds. `largest` takes our vote, and gives the largest.
    pub fn reach(mut self, mut largest: impl FnMut(u32) -> Result<u32, Error>) -> Result<Context, Error> {
        loop {
            let vote = self.vote();
            if let Some(context) = self.hear(largest(vote)?)? {
                return Ok(context);
            }
        }
    }
}

const USED_UP: &str = "has made 2^30 communicators, which is the limit";

impl Worker {
    /// The first of four contexts that this rank has never used.
    pub fn new_context(&self) -> Result<Context, Error> {
        let first =
            self.next_context.fetch_update(Relaxed, Relaxed, |first| first.checked_add(PER_COMMUNICATOR));
        first.map(Context).map_err(|_| Error::new(ErrorKind::System, format!("this rank {USED_UP}")))
    }
}
