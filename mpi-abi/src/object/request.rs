//! Request handles.
//!
//! A *plain* handle is the runtime's request, with the slot of its communicator in the top bits to find the
//! error handler by. Nothing is stored for it. Only a persistent request, or one with several parts, is an
//! object in a table. Its handle is below 2^31, where no request of the runtime is.

use std::sync::{Mutex, MutexGuard};

use rankwire_runtime::{Call, Completion, ErrorKind, Request, Worker};

use super::comm::COMMS;
use super::outgoing::Progress;
use super::plan::Plan;
use crate::abi::*;
use crate::{library, lock};

const COMM_SHIFT: u32 = 48;

/// The one handle of all operations that were complete as they started.
const DONE: MPI_Request = Handle(Request::DONE.to_bits() as usize);

#[inline(always)]
pub fn plain(request: Request, comm: MPI_Comm) -> MPI_Request {
    if request == Request::DONE { DONE } else { Handle(request.to_bits() as usize | comm.0 << COMM_SHIFT) }
}

/// The runtime's request, if the handle is a plain one.
#[inline(always)]
pub fn as_plain(handle: MPI_Request) -> Option<Request> {
    (handle.0 > u32::MAX as usize).then(|| unchecked(&handle))
}

/// The runtime's request if the handle is a plain one, and otherwise one that names nothing.
#[inline(always)]
pub fn unchecked(handle: &MPI_Request) -> Request {
    Request::from_bits(handle.0 as u64 & ((1 << COMM_SHIFT) - 1))
}

struct Stored {
    comm: MPI_Comm,
    /// How to start it again, if it is persistent.
    plan: Option<Plan>,
    /// `None` while it is inactive.
    progress: Mutex<Option<Progress>>,
}

static STORED: Table<Stored, { MPI_REQUEST_NULL.0 }, 0x10_0000> = Table::new();

pub fn persistent(plan: Plan, comm: MPI_Comm) -> Result<MPI_Request> {
    STORED.insert(Stored { comm, plan: Some(plan), progress: Mutex::new(None) })
}

/// A request of several parts. `start` runs only once the handle is certain.
pub fn compound(comm: MPI_Comm, start: impl FnOnce() -> Result<Progress>) -> Result<MPI_Request> {
    STORED.insert_with(|_| Ok(Stored { comm, plan: None, progress: Mutex::new(Some(start()?)) }))
}

pub unsafe fn start(handle: MPI_Request) -> Result {
    library::world()?;
    let stored = if as_plain(handle).is_some() { None } else { Some(STORED.get(handle)?) };
    let Some(Stored { comm, plan: Some(plan), progress }) = stored else {
        bail!(MPI_ERR_REQUEST, "the request is not persistent");
    };
    let mut progress = lock(progress);
    if progress.is_some() {
        let message = format_args!("the request is still active; wait for it first");
        return Err(Error::new(MPI_ERR_REQUEST, message).on(*comm));
    }
    *progress = Some(Progress { main: plan.start().map_err(|error| error.on(*comm))?, sends: Vec::new() });
    Ok(())
}

pub unsafe fn progress(handle: MPI_Request) -> Result<MutexGuard<'static, Option<Progress>>> {
    Ok(lock(&STORED.get(handle)?.progress))
}

/// The part to wait for next. It has ended only if all have. `None` for a null or inactive request.
#[inline]
pub unsafe fn awaited(worker: &Worker, handle: MPI_Request) -> Result<Option<Request>> {
    match as_plain(handle) {
        None if handle != MPI_REQUEST_NULL => {
            Ok(progress(handle)?.as_ref().map(|progress| progress.awaited(worker)))
        }
        plain => Ok(plain),
    }
}

/// Waits for a request, and makes it null or inactive. `alone` says that the caller waits for no other.
#[inline(always)]
pub unsafe fn finish(
    worker: &Worker,
    handle: &mut MPI_Request,
    status: *mut Status,
    alone: bool,
    call: &Call,
) -> Result {
    let Some(request) = as_plain(*handle) else { return finish_stored(worker, handle, status, call) };
    let ended = if alone { worker.wait(request, call) } else { worker.wait_among(request, call) };
    conclude_plain(std::mem::replace(handle, MPI_REQUEST_NULL), ended, status)
}

#[inline(always)]
pub unsafe fn conclude_plain(
    handle: MPI_Request,
    ended: std::result::Result<Completion, rankwire_runtime::Error>,
    status: *mut Status,
) -> Result {
    #[cold]
    #[inline(never)]
    unsafe fn failed(handle: MPI_Request, error: rankwire_runtime::Error, status: *mut Status) -> Error {
        match error.kind() {
            ErrorKind::InvalidHandle => handle.invalid(),
            _ => Status::failed(error, status).on(COMMS.occupant(handle.0 >> COMM_SHIFT)),
        }
    }
    ended.map(|completion| Status::report(completion, status)).map_err(|error| failed(handle, error, status))
}

#[inline(never)]
unsafe fn finish_stored(
    worker: &Worker,
    handle: &mut MPI_Request,
    status: *mut Status,
    call: &Call,
) -> Result {
    let Some(awaited) = awaited(worker, *handle)? else { return Status::report_empty(status) };
    let stored = STORED.get(*handle)?;
    let comm = stored.comm;
    // It stays active while this thread blocks, so that another can cancel it.
    worker.wait_any(&[awaited], call)?;
    let Some(progress) = lock(&stored.progress).take() else { return Status::report_empty(status) };
    if stored.plan.is_none() {
        STORED.remove(std::mem::replace(handle, MPI_REQUEST_NULL))?;
    }
    progress.finish(worker, call, status).map_err(|error| error.on(comm))
}

/// Reports on a request that has ended, and leaves it as it is.
pub unsafe fn inspect(worker: &Worker, handle: MPI_Request, status: *mut Status) -> Result {
    let peek = |request| worker.peek(request).map(|ended| ended.unwrap_or(Completion::NULL));
    if let Some(request) = as_plain(handle) {
        return conclude_plain(handle, peek(request), status);
    }
    if handle == MPI_REQUEST_NULL {
        return Status::report_empty(status);
    }
    let comm = STORED.get(handle)?.comm;
    let Some(progress) = &*progress(handle)? else { return Status::report_empty(status) };
    Status::conclude(peek(progress.main), status)
        .and(progress.check_sends(worker))
        .map_err(|error| error.on(comm))
}

/// Frees the handle of a stored request, and gives its main part if it is active.
pub unsafe fn remove(handle: MPI_Request) -> Result<Option<Request>> {
    Ok(lock(&STORED.remove(handle)?.progress).take().map(|progress| progress.main))
}
