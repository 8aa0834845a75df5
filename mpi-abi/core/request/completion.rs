//! The wait, test and get-status families.

use rankwire_runtime::{Call, Worker};

use super::scan::{LONG, scan, search};
use crate::abi::*;
use crate::library::worker;
use crate::object::request::{as_plain, awaited, conclude_plain, finish, inspect, owner, unchecked};

/// What a call does about requests that have not ended, and with those that have.
#[derive(Clone, Copy)]
enum Manner {
    Wait(&'static Call),
    Test(&'static Call),
    GetStatus,
}

impl Manner {
    /// Deals with a request that has ended, or is null or inactive.
    unsafe fn collect(self, worker: &Worker, handle: *mut MPI_Request, status: *mut Status) -> Result {
        match self {
            Self::Wait(call) | Self::Test(call) => finish(worker, &mut *handle, status, false, call),
            Self::GetStatus => inspect(worker, *handle, status),
        }
    }

    /// Waits, if this manner does, until one of `handles` has ended. Some are active.
    unsafe fn pause(self, worker: &Worker, handles: &[MPI_Request]) -> Result {
        if let Self::Wait(call) = self {
            let pending = handles.iter().filter_map(|handle| awaited(worker, *handle).transpose());
            worker.wait_any(&pending.collect::<Result<Vec<_>>>()?, call)?;
        }
        Ok(())
    }

    fn waits(self) -> bool {
        matches!(self, Self::Wait(_))
    }

    unsafe fn any(
        self,
        count: c_int,
        requests: Pointer<MPI_Request>,
        index: Pointer<c_int>,
        status: *mut Status,
        flag: Pointer<c_int>,
    ) -> Result {
        let (worker, handles) = (worker()?, requests.slice(Number::new(count, "count").count()?)?);
        let (mut is_active, mut has_advanced) = (false, false);
        let first = loop {
            let first = search(worker, handles, |_, has_ended| {
                is_active = true;
                has_ended
            })?;
            if first.is_some() || !is_active || (has_advanced && !self.waits()) {
                break first;
            }
            // A long array is worth a try at catching up, before it is copied for a wait.
            if has_advanced || handles.len() < LONG {
                self.pause(worker, handles)?;
            }
            if !self.waits() || handles.len() >= LONG {
                worker.catch_up(handles.len());
            }
            has_advanced = true;
        };
        index.set_or_undefined(first)?;
        flag.set((!is_active || first.is_some()).into())?;
        match first {
            Some(first) => self.collect(worker, requests.raw.add(first), status),
            None if is_active => Ok(()),
            None => Status::report_empty(status),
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
        let (worker, handles) = (worker()?, requests.slice(Number::new(count, "incount").count()?)?);
        let (mut is_active, mut ended) = (false, Vec::new());
        // So that a request which is always ready cannot keep the others from advancing.
        worker.catch_up(handles.len());
        loop {
            scan(worker, handles, 0..handles.len(), |index, has_ended| {
                is_active = true;
                if has_ended {
                    ended.push(index);
                }
                false
            })?;
            if !ended.is_empty() || !is_active || !self.waits() {
                break;
            }
            self.pause(worker, handles)?;
            if handles.len() >= LONG {
                worker.catch_up(handles.len());
            }
        }
        found.set_or_undefined(is_active.then_some(ended.len()))?;
        indices.fill(ended.iter().map(|index| *index as c_int))?;
        self.collect_each(worker, requests.raw, ended.into_iter(), statuses)
    }

    /// For the calls that do not wait.
    unsafe fn all(
        self,
        count: c_int,
        requests: Pointer<MPI_Request>,
        flag: Pointer<c_int>,
        statuses: *mut Status,
    ) -> Result {
        let (worker, handles) = (worker()?, requests.slice(Number::new(count, "count").count()?)?);
        worker.advance();
        if search(worker, handles, |_, has_ended| !has_ended)?.is_some() {
            return flag.set(0);
        }
        flag.set(1)?;
        self.collect_each(worker, requests.raw, 0..handles.len(), statuses)
    }

    unsafe fn collect_each(
        self,
        worker: &Worker,
        handles: *mut MPI_Request,
        indices: impl Iterator<Item = usize>,
        statuses: *mut Status,
    ) -> Result {
        let mut outcomes = Outcomes { statuses, error: None };
        for (position, index) in indices.enumerate() {
            outcomes.record(
                position,
                index,
                self.collect(worker, handles.add(index), nth(statuses, position)),
            );
        }
        outcomes.error.map_or(Ok(()), Err)
    }
}

unsafe fn has_ended(worker: &Worker, handle: MPI_Request) -> Result<bool> {
    Ok(awaited(worker, handle)?.is_none_or(|request| worker.is_done(request)))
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
    finish(worker()?, &mut *request.check()?.raw, status.raw, true, call!("MPI_Wait"))
}

pub unsafe fn test(request: Pointer<MPI_Request>, flag: Pointer<c_int>, status: Pointer<Status>) -> Result {
    let (worker, handle, flag) = (worker()?, request.get()?, flag.check()?);
    let Some(plain) = as_plain(handle) else {
        return Manner::Test(call!("MPI_Test")).any(1, request, Pointer::new(&mut 0, ""), status.raw, flag);
    };
    let owner = owner(plain);
    let Some(ended) = worker.test(plain).transpose() else { return flag.set(0) };
    flag.set(1).and(request.set(MPI_REQUEST_NULL)).and(conclude_plain(handle, owner, ended, status.raw))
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
    let (worker, handles) = (worker()?, requests.slice_mut(Number::new(count, "count").count()?)?);
    let mut next = 0;
    loop {
        let (rest, first) = (&mut handles[next..], nth(statuses.raw, next));
        next += if first.is_null() {
            worker.take_run(rest, unchecked, |_, handle, _| *handle = MPI_REQUEST_NULL)
        } else {
            worker.take_run(rest, unchecked, |place, handle, completion| {
                *handle = MPI_REQUEST_NULL;
                Status::report(completion, first.add(place));
            })
        };
        let Some(handle) = handles.get_mut(next) else { return Ok(()) };
        if let Err(error) = finish(worker, handle, nth(statuses.raw, next), false, WAITALL) {
            return waitall_after(error, next, worker, handles, statuses.raw);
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
    worker: &Worker,
    handles: &mut [MPI_Request],
    statuses: *mut Status,
) -> Result {
    let mut patient = error.code() == MPI_ERR_TRUNCATE;
    let mut outcomes = Outcomes { statuses, error: None };
    outcomes.record(failed, failed, Err(error));
    for (index, handle) in handles.iter_mut().enumerate().skip(failed + 1) {
        if patient || has_ended(worker, *handle).unwrap_or(true) {
            let result = finish(worker, handle, nth(statuses, index), false, WAITALL);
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
