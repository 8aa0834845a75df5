//! Collectives on serializable values. They need the feature `serde`.

use rankwire_runtime::Call;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::value::{decode, encode};
use crate::{Communicator, Error, ErrorKind, Result};

impl Communicator {
    /// Gives every rank the `value` of `root`. The other ranks' are not used, and may be `None`.
    ///
    /// Here and in the other `_values` collectives, values travel as in [`Communicator::send_value`], and the
    /// [limit](Communicator::with_limit) applies to each.
    ///
    /// ```
    /// # rankwire::run_local(3, |world| {
    /// let path = world.broadcast_value(0, (world.rank() == 0).then(|| String::from("in.dat")))?;
    /// assert_eq!(path, "in.dat");
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: Option<T>,
    ) -> Result<T> {
        let (call, mut bytes) = (Call::here("broadcast_value"), Vec::new());
        if root != self.rank() {
            self.broadcast_any_length(root, &mut bytes, &call)?;
            return unpack(&bytes, root, &call);
        }
        let value = value.ok_or_else(|| Error::invalid_argument("broadcast_value: the root has no value"));
        let encoded = value.as_ref().map_err(Error::clone).and_then(encode);
        taking_part(encoded, |mut bytes| self.broadcast_any_length(root, &mut bytes, &call)).and(value)
    }

    /// Gives `root` every rank's `value`, in rank order. The other ranks get none.
    #[track_caller]
    pub fn gather_values<T: Serialize + DeserializeOwned>(&self, root: usize, value: &T) -> Result<Vec<T>> {
        let call = Call::here("gather_values");
        unpack_each(&taking_part(encode(value), |bytes| self.gather_any_lengths(root, &bytes, &call))?, &call)
    }

    /// As [`Communicator::gather_values`], to every rank.
    #[track_caller]
    pub fn all_gather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let call = Call::here("all_gather_values");
        unpack_each(&taking_part(encode(value), |bytes| self.all_gather_any_lengths(&bytes, &call))?, &call)
    }
}

/// A rank that has no value to give sends no bytes, so that the others do not wait for it.
fn taking_part<R>(encoded: Result<Vec<u8>>, collective: impl FnOnce(Vec<u8>) -> Result<R>) -> Result<R> {
    match encoded {
        Ok(bytes) => collective(bytes),
        Err(error) => {
            let _ = collective(Vec::new());
            Err(error)
        }
    }
}

fn unpack_each<T: DeserializeOwned>(blocks: &[Vec<u8>], call: &Call) -> Result<Vec<T>> {
    blocks.iter().enumerate().map(|(rank, bytes)| unpack(bytes, rank, call)).collect()
}

fn unpack<T: DeserializeOwned>(bytes: &[u8], rank: usize, call: &Call) -> Result<T> {
    let value =
        if bytes.is_empty() { Err("is missing, or could not be serialized".into()) } else { decode(bytes) };
    value.map_err(|problem| {
        Error::new(ErrorKind::InvalidData, format!("{}: the value of rank {rank} {problem}", call.name))
    })
}
