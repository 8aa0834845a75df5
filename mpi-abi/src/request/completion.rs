//! The wait, test and get-status families.

use rankwire_runtime::{Call, Engine};

use super::{as_plain, awaited, conclude_plain, finish, inspect, unchecked};
use crate::abi::*;
use crate::environment::engine;

/// What a call does about requests that have not ended, and with those that have.
#[derive(Clone, Copy)]
enum Manner {
    Wait(&'static Call),
    Test(&'static Call),
    GetStatus,
}

impl Manner {
    /// Deals with a request that has ended, or is null or inactive.
    unsafe fn collect(self, engine: &Engine, handle: *mut MPI_Request, status: *mut Status) -> Result {
        match self {
            Self::Wait(call) | Self::Test(call) => finish(engine, &mut *handle, status, false, call),
            Self::GetStatus => inspect(engine, *handle, status),
        }
    }

    /// The indices of at most `limit` requests that have ended, or `None` if none is active.
    unsafe fn select(
        self,
        engine: &Engine,
        handles: &[MPI_Request],
        limit: usize,
    ) -> Result<Option<Vec<usize>>> {
        let mut first_look = true;
        loop {
            let (mut ended, mut pending) = (Vec::new(), Vec::new());
            for (index, handle) in handles.iter().enumerate() {
                match awaited(engine, *handle)? {
                    Some(request) if engine.is_done(request) => ended.push(index),
                    request => pending.extend(request),
                }
                if ended.len() == limit {
                    break;
                }
            }
            match self {
                _ if !ended.is_empty() => return Ok(Some(ended)),
                _ if pending.is_empty() => return Ok(None),
                Self::Wait(call) => drop(engine.wait_any(&pending, call)?),
                _ if first_look => engine.advance(),
                _ => return Ok(Some(ended)),
            }
            first_look = false;
        }
    }

    unsafe fn any(
        self,
        count: c_int,
        requests: Pointer<MPI_Request>,
        index: Pointer<c_int>,
        status: *mut Status,
        flag: Pointer<c_int>,
    ) -> Result {
        let (engine, handles) = (engine()?, requests.slice(Number::new(count, "count").count()?)?);
        let selected = self.select(engine, handles, 1)?;
        let first = selected.as_ref().and_then(|ended| ended.first().copied());
        index.set_or_undefined(first)?;
        flag.set((selected.is_none() || first.is_some()).into())?;
        match first {
            Some(first) => self.collect(engine, requests.raw.add(first), status),
            None if selected.is_none() => Status::report_empty(status),
            None => Ok(()),
        }
    }

    unsafe fn some(
        self,
        count: c_int,
        requests: Pointer<MPI_Request>,
        found: Pointer<c_int>,
        indices: Pointer<c_int>,
        statuses: *mut Status,
    ) -> Result {
        let (engine, handles) = (engine()?, requests.slice(Number::new(count, "incount").count()?)?);
        // So that a request which is always ready cannot keep the others from advancing.
        engine.advance();
        let selected = self.select(engine, handles, usize::MAX)?;
        found.set_or_undefined(selected.as_ref().map(Vec::len))?;
        let ended = selected.unwrap_or_default();
        indices.fill(ended.iter().map(|index| *index as c_int))?;
        self.collect_each(engine, requests.raw, ended.into_iter(), statuses)
    }

    /// For the calls that do not wait.
    unsafe fn all(
        self,
        count: c_int,
        requests: Pointer<MPI_Request>,
        flag: Pointer<c_int>,
        statuses: *mut Status,
    ) -> Result {
        let (engine, handles) = (engine()?, requests.slice(Number::new(count, "count").count()?)?);
        engine.advance();
        for handle in handles {
            if !has_ended(engine, *handle)? {
                return flag.set(0);
            }
        }
        flag.set(1)?;
        self.collect_each(engine, requests.raw, 0..handles.len(), statuses)
    }

    unsafe fn collect_each(
        self,
        engine: &Engine,
        handles: *mut MPI_Request,
        indices: impl Iterator<Item = usize>,
        statuses: *mut Status,
    ) -> Result {
        let mut outcomes = Outcomes { statuses, error: None };
        for (position, index) in indices.enumerate() {
            outcomes.record(
                position,
                index,
                self.collect(engine, handles.add(index), nth(statuses, position)),
            );
        }
        outcomes.error.map_or(Ok(()), Err)
    }
}

unsafe fn has_ended(engine: &Engine, handle: MPI_Request) -> Result<bool> {
    Ok(awaited(engine, handle)?.is_none_or(|request| engine.is_done(request)))
}

/// An element of an array that may be `MPI_STATUSES_IGNORE`.
#[inline(always)]
unsafe fn nth(statuses: *mut Status, position: usize) -> *mut Status {
    if statuses.is_null() { statuses } else { statuses.add(position) }
}

/// The results of a call on many requests. The statuses get error codes only if one request fails.
struct Outcomes {
    statuses: *mut Status,
    error: Option<Error>,
}

impl Outcomes {
    unsafe fn record(&mut self, position: usize, index: usize, result: Result) {
        let code = result.as_ref().map_or_else(Error::code, |()| MPI_SUCCESS);
        if let (Err(error), None) = (result, &self.error) {
            self.error = Some(error.in_status(index));
            (0..position).for_each(|earlier| self.set(earlier, MPI_SUCCESS));
        }
        if self.error.is_some() {
            self.set(position, code);
        }
    }

    unsafe fn set(&self, position: usize, code: c_int) {
        if !self.statuses.is_null() {
            (*self.statuses.add(position)).error = code;
        }
    }
}

#[inline(always)]
pub unsafe fn wait(request: Pointer<MPI_Request>, status: Pointer<Status>) -> Result {
    finish(engine()?, &mut *request.check()?.raw, status.raw, true, call!("MPI_Wait"))
}

pub unsafe fn test(request: Pointer<MPI_Request>, flag: Pointer<c_int>, status: Pointer<Status>) -> Result {
    let (engine, handle, flag) = (engine()?, request.get()?, flag.check()?);
    let Some(plain) = as_plain(handle) else {
        return Manner::Test(call!("MPI_Test")).any(1, request, Pointer::new(&mut 0, ""), status.raw, flag);
    };
    let Some(ended) = engine.test(plain).transpose() else { return flag.set(0) };
    flag.set(1).and(request.set(MPI_REQUEST_NULL)).and(conclude_plain(handle, ended, status.raw))
}

pub unsafe fn request_get_status(
    mut request: MPI_Request,
    flag: Pointer<c_int>,
    status: Pointer<Status>,
) -> Result {
    Manner::GetStatus.any(1, Pointer::new(&mut request, ""), Pointer::new(&mut 0, ""), status.raw, flag)
}

const WAITALL: &Call = call!("MPI_Waitall");

#[inline(always)]
pub unsafe fn waitall(count: c_int, requests: Pointer<MPI_Request>, statuses: Pointer<Status>) -> Result {
    let (engine, handles) = (engine()?, requests.slice_mut(Number::new(count, "count").count()?)?);
    let mut next = 0;
    loop {
        let (rest, first) = (&mut handles[next..], nth(statuses.raw, next));
        next += if first.is_null() {
            engine.take_run(rest, unchecked, |_, handle, _| *handle = MPI_REQUEST_NULL)
        } else {
            engine.take_run(rest, unchecked, |place, handle, completion| {
                *handle = MPI_REQUEST_NULL;
                Status::report(completion, first.add(place));
            })
        };
        let Some(handle) = handles.get_mut(next) else { return Ok(()) };
        if let Err(error) = finish(engine, handle, nth(statuses.raw, next), false, WAITALL) {
            return waitall_after(error, next, engine, handles, statuses.raw);
        }
        next += 1;
    }
}

/// After a truncation the other requests still end. After any other failure they might never, so they stay
/// pending unless they have ended already.
#[cold]
#[inline(never)]
unsafe fn waitall_after(
    error: Error,
    failed: usize,
    engine: &Engine,
    handles: &mut [MPI_Request],
    statuses: *mut Status,
) -> Result {
    let mut patient = error.code() == MPI_ERR_TRUNCATE;
    let mut outcomes = Outcomes { statuses, error: None };
    outcomes.record(failed, failed, Err(error));
    for (index, handle) in handles.iter_mut().enumerate().skip(failed + 1) {
        if patient || has_ended(engine, *handle).unwrap_or(true) {
            let result = finish(engine, handle, nth(statuses, index), false, WAITALL);
            patient &= result.as_ref().err().is_none_or(|error| error.code() == MPI_ERR_TRUNCATE);
            outcomes.record(index, index, result);
        } else {
            outcomes.set(index, MPI_ERR_PENDING);
        }
    }
    outcomes.error.map_or(Ok(()), Err)
}

pub unsafe fn testall(
    count: c_int,
    requests: Pointer<MPI_Request>,
    flag: Pointer<c_int>,
    statuses: Pointer<Status>,
) -> Result {
    Manner::Test(call!("MPI_Testall")).all(count, requests, flag, statuses.raw)
}

pub unsafe fn request_get_status_all(
    count: c_int,
    requests: Pointer<MPI_Request>,
    flag: Pointer<c_int>,
    statuses: Pointer<Status>,
) -> Result {
    Manner::GetStatus.all(count, requests, flag, statuses.raw)
}

pub unsafe fn waitany(
    count: c_int,
    requests: Pointer<MPI_Request>,
    index: Pointer<c_int>,
    status: Pointer<Status>,
) -> Result {
    Manner::Wait(call!("MPI_Waitany")).any(count, requests, index, status.raw, Pointer::new(&mut 0, ""))
}

pub unsafe fn testany(
    count: c_int,
    requests: Pointer<MPI_Request>,
    index: Pointer<c_int>,
    flag: Pointer<c_int>,
    status: Pointer<Status>,
) -> Result {
    Manner::Test(call!("MPI_Testany")).any(count, requests, index, status.raw, flag)
}

pub unsafe fn request_get_status_any(
    count: c_int,
    requests: Pointer<MPI_Request>,
    index: Pointer<c_int>,
    flag: Pointer<c_int>,
    status: Pointer<Status>,
) -> Result {
    Manner::GetStatus.any(count, requests, index, status.raw, flag)
}

pub unsafe fn waitsome(
    count: c_int,
    requests: Pointer<MPI_Request>,
    found: Pointer<c_int>,
    indices: Pointer<c_int>,
    statuses: Pointer<Status>,
) -> Result {
    Manner::Wait(call!("MPI_Waitsome")).some(count, requests, found, indices, statuses.raw)
}

pub unsafe fn testsome(
    count: c_int,
    requests: Pointer<MPI_Request>,
    found: Pointer<c_int>,
    indices: Pointer<c_int>,
    statuses: Pointer<Status>,
) -> Result {
    Manner::Test(call!("MPI_Testsome")).some(count, requests, found, indices, statuses.raw)
}

pub unsafe fn request_get_status_some(
    count: c_int,
    requests: Pointer<MPI_Request>,
    found: Pointer<c_int>,
    indices: Pointer<c_int>,
    statuses: Pointer<Status>,
) -> Result {
    Manner::GetStatus.some(count, requests, found, indices, statuses.raw)
}
