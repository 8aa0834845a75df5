//! Looking through an array of requests.

use std::cell::Cell;
use std::ops::Range;

use rankwire_runtime::Worker;

use crate::abi::*;
use crate::object::request::{as_plain, awaited};

/// A search of a shorter array starts at its beginning, so it finds the lowest index.
pub const LONG: usize = 64;

/// Calls `visit` with the index of each active request in `range`, and whether it has ended, until that gives
/// true. Returns that index. `visit` may run inside the engine.
pub unsafe fn scan(
    worker: &Worker,
    handles: &[MPI_Request],
    mut range: Range<usize>,
    mut visit: impl FnMut(usize, bool) -> bool,
) -> Result<Option<usize>> {
    loop {
        let stop = worker.survey(|survey| {
            let stops = |(handle, index): &(&MPI_Request, usize)| match as_plain(**handle) {
                Some(request) => visit(*index, survey.is_done(request)),
                None => **handle != MPI_REQUEST_NULL,
            };
            handles[range.clone()].iter().zip(range.clone()).find(stops).map(|(_, index)| index)
        });
        let Some(stop) = stop else { return Ok(None) };
        if as_plain(handles[stop]).is_some() {
            return Ok(Some(stop));
        }
        // A stored request has a lock, which is never taken inside the engine.
        range.start = stop;
        while !range.is_empty() && as_plain(handles[range.start]).is_none() {
            let index = range.start;
            if awaited(worker, handles[index])?.is_some_and(|request| visit(index, worker.is_done(request))) {
                return Ok(Some(index));
            }
            range.start += 1;
        }
    }
}

/// As [`scan`], over all of `handles`. In a long array it starts where this thread's last search ended, so that a
/// loop of calls does not pass the same requests again and again.
pub unsafe fn search(
    worker: &Worker,
    handles: &[MPI_Request],
    mut visit: impl FnMut(usize, bool) -> bool,
) -> Result<Option<usize>> {
    thread_local!(static LAST: Cell<usize> = const { Cell::new(0) });
    if handles.len() < LONG {
        return scan(worker, handles, 0..handles.len(), visit);
    }
    let start = LAST.get() % handles.len();
    for range in [start..handles.len(), 0..start] {
        if let Some(index) = scan(worker, handles, range, &mut visit)? {
            LAST.set(index);
            return Ok(Some(index));
        }
    }
    Ok(None)
}
