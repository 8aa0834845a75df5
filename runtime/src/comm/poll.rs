//! Questions that the members of an intracommunicator answer together, each in one short all-reduce.

use rankwire_coll::Reduction;
use rankwire_p2p::{Call, Error, ErrorKind};

use super::members::Comm;

impl Comm {
    /// For each of the `values`, whether all members give the same.
    pub(super) fn are_unanimous<const N: usize>(
        &self,
        values: [u64; N],
        call: &Call,
    ) -> Result<[bool; N], Error> {
        // They do if no bit is set at one member and clear at another.
        let mut bits = values.map(|value| [value.to_ne_bytes(), (!value).to_ne_bytes()]);
        let combine = |left: &[u8], right: &mut [u8]| right.iter_mut().zip(left).for_each(|(a, b)| *a |= b);
        let or = Reduction { element: 1, commutative: true, combine };
        self.collectives().allreduce(None, bits.as_flattened_mut().as_flattened_mut(), &or, call)?;
        Ok(bits.map(|[set, clear]| u64::from_ne_bytes(set) & u64::from_ne_bytes(clear) == 0))
    }

    /// Fails on all members if `outcome` is an error on any.
    pub(super) fn share_failure<T>(&self, outcome: Result<T, Error>, call: &Call) -> Result<T, Error> {
        self.concur(outcome, ("arguments", []), call)
    }

    /// As [`Comm::share_failure`], and also if they give different `numbers`, which are `what`.
    pub(super) fn concur<T>(
        &self,
        outcome: Result<T, Error>,
        (what, numbers): (&str, impl IntoIterator<Item = i32>),
        call: &Call,
    ) -> Result<T, Error> {
        let answers = self.are_unanimous([outcome.is_ok().into(), digest(numbers)], call);
        let (outcome, [all_are_well, are_alike]) = (outcome?, answers?);
        let message = match (all_are_well, are_alike) {
            (true, true) => return Ok(outcome),
            (false, _) => format!("{} failed on another rank", call.name),
            (true, false) => format!("the ranks gave different {what} to {}", call.name),
        };
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

/// The same on every rank for the same numbers.
fn digest(numbers: impl IntoIterator<Item = i32>) -> u64 {
    let mut hasher = blake3::Hasher::new();
    numbers.into_iter().for_each(|number| _ = hasher.update(&number.to_le_bytes()));
    u64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"))
}
