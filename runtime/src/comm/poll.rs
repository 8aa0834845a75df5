//! Questions that the members of a communicator answer together. Each takes a vote or two, and no table of members.

use rankwire_p2p::{Call, Error, ErrorKind};

use super::members::Comm;

impl Comm {
    /// Whether `claim` is true at every member.
    pub(super) fn all(&self, claim: bool, call: &Call) -> Result<bool, Error> {
        Ok(self.collectives().largest((!claim).into(), call)? == 0)
    }

    /// Fails on all members if `outcome` is an error on any.
    pub(super) fn share_failure<T>(&self, outcome: Result<T, Error>, call: &Call) -> Result<T, Error> {
        let all_are_well = self.all(outcome.is_ok(), call);
        match (outcome?, all_are_well?) {
            (outcome, true) => Ok(outcome),
            _ => Err(Error::new(ErrorKind::InvalidArgument, format!("{} failed on another rank", call.name))),
        }
    }

    /// Fails on all members unless they give the same `numbers`, which are `what`.
    pub(super) fn require_alike(
        &self,
        what: &str,
        numbers: impl Iterator<Item = i32>,
        call: &Call,
    ) -> Result<(), Error> {
        let mut hasher = blake3::Hasher::new();
        numbers.for_each(|number| _ = hasher.update(&number.to_le_bytes()));
        let digest =
            u32::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"));
        if self.all(self.collectives().largest(digest, call)? == digest, call)? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("the ranks gave different {what} to {}", call.name),
        ))
    }
}
