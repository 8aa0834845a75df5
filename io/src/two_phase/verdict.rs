//! The end of a collective transfer: each rank hears whether an aggregator failed on its bytes.

use std::collections::BTreeMap;

use bytemuck::{cast_slice, cast_slice_mut};
use rankwire_runtime::{Call, Comm, Input, Output};

use crate::agreement::LONGEST_ERROR;
use crate::error::{Error, Result};

/// The first failure that touched each rank's bytes.
pub type Failures = BTreeMap<i32, Error>;

/// Returns when all aggregators have finished.
pub fn exchange(comm: &Comm, failures: Failures, call: &Call) -> Result {
    let collectives = comm.collectives();
    if collectives.largest((!failures.is_empty()).into(), call)? == 0 {
        return Ok(());
    }
    let encode = |rank| failures.get(&rank).map(Error::encode).unwrap_or_default();
    let mut told: Vec<Vec<u8>> = (0..comm.size()).map(encode).collect();
    told.iter_mut().for_each(|error| error.truncate(LONGEST_ERROR));
    let lens: Vec<u64> = told.iter().map(|error| error.len() as u64).collect();
    let mut heard_lens = vec![0u64; lens.len()];
    collectives.alltoall(Some(cast_slice(&lens)), cast_slice_mut(&mut heard_lens), call)?;
    let mut heard: Vec<_> =
        heard_lens.into_iter().map(|len| vec![0; LONGEST_ERROR.min(len as usize)]).collect();
    let inputs: Vec<Input> = told.iter().map(|error| error[..].into()).collect();
    let mut outputs: Vec<Output> = heard.iter_mut().map(|error| (&mut error[..]).into()).collect();
    collectives.alltoallv(Some(&inputs), &mut outputs, call)?;
    drop(outputs);
    if let Some(own) = failures.get(&comm.rank()) {
        return Err(own.clone());
    }
    let first = heard.iter().enumerate().find(|(_, error)| !error.is_empty());
    first.map_or(Ok(()), |(rank, error)| Err(Error::decode(error).on_rank(rank)))
}
