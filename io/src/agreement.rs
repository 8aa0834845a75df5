//! How the ranks of a file come to one outcome, so that none goes on to wait for another that has given up.

use bytemuck::{cast_slice, cast_slice_mut};
use rankwire_runtime::{Call, Comm};

use crate::error::{Error, ErrorKind, Result};

/// The longest error that a rank takes from another. It has room for any path.
pub const LONGEST_ERROR: usize = 1 << 16;

/// Gives each rank the words of all, or fails on all if any has an error. One that has none gets the first rank's.
pub fn share<const N: usize>(comm: &Comm, ours: Result<[u64; N]>, call: &Call) -> Result<Vec<[u64; N]>> {
    let mut error = ours.as_ref().err().map(Error::encode).unwrap_or_default();
    let row = [&[error.len() as u64][..], ours.as_ref().unwrap_or(&[0; N])].concat();
    let mut rows = vec![0u64; row.len() * comm.size() as usize];
    comm.collectives().allgather(Some(cast_slice(&row)), cast_slice_mut(&mut rows), call)?;
    let rows = rows.chunks(row.len());
    let Some((rank, failed)) = rows.clone().enumerate().find(|(_, row)| row[0] != 0) else {
        return Ok(rows.map(|row| std::array::from_fn(|index| row[1 + index])).collect());
    };
    error.resize(LONGEST_ERROR.min(failed[0] as usize), 0);
    comm.collectives().broadcast(&mut error, rank as i32, call)?;
    Err(ours.err().unwrap_or_else(|| Error::decode(&error).on_rank(rank)))
}

/// Returns when all ranks have called it, and fails on all if any has an error.
pub fn conclude(comm: &Comm, ours: Result, call: &Call) -> Result {
    share(comm, ours.map(|()| []), call).map(drop)
}

/// As [`conclude`], and fails too unless all have the same words, which stand for `what`.
pub fn insist<const N: usize>(comm: &Comm, ours: Result<[u64; N]>, what: &str, call: &Call) -> Result {
    require_same(share(comm, ours, call)?.iter(), what, call)
}

/// Fails unless the ranks' `values` are all equal.
pub fn require_same<T: PartialEq>(mut values: impl Iterator<Item = T>, what: &str, call: &Call) -> Result {
    let first = values.next();
    values.position(|value| Some(value) != first).map_or(Ok(()), |index| {
        let message = format!("ranks 0 and {} of the file gave different {what} to {}", index + 1, call.name);
        Err(Error::new(ErrorKind::NotSame, message))
    })
}

/// Gives all ranks what `work` gives on rank 0.
pub fn from_first<const N: usize>(
    comm: &Comm,
    work: impl FnOnce() -> Result<[u64; N]>,
    call: &Call,
) -> Result<[u64; N]> {
    Ok(share(comm, if comm.rank() == 0 { work() } else { Ok([0; N]) }, call)?[0])
}
