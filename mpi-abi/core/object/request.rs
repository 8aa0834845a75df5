//! Request handles.
//!
//! A *plain* handle is the runtime's request, and all that is stored for it is whose error handler hears of its
//! failure. Only a persistent request, or one with several parts or an [`Operation`], is an object in a table.

use std::any::Any;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use rankwire_runtime::{Call, Completion, ErrorKind, Request, Worker};

use super::outgoing::Progress;
use crate::abi::*;
use crate::{library, lock};

/// The [`Owner`] of the plain request in each slot. Only the pages in use cost memory.
static OWNERS: [AtomicU32; Request::SLOTS] = [const { AtomicU32::new(0) }; Request::SLOTS];

#[inline(always)]
pub fn plain(request: Request, owner: impl Into<Owner>) -> MPI_Request {
    if request != Request::DONE {
        OWNERS[request.slot()].store(owner.into().0, Relaxed);
    }
    MPI_Request::from_bits(request.to_bits() as usize)
}

/// Ask before the request is taken, as another thread may then use its slot.
#[inline(always)]
pub fn owner(request: Request) -> Owner {
    Owner(OWNERS[request.slot()].load(Relaxed))
}

/// The runtime's request, if the handle is a plain one.
#[inline(always)]
pub fn as_plain(handle: MPI_Request) -> Option<Request> {
    (handle.bits() as u64 >= Request::LOWEST_BITS).then(|| unchecked(&handle))
}

/// The runtime's request if the handle is a plain one, and otherwise one that names nothing.
#[inline(always)]
pub fn unchecked(handle: &MPI_Request) -> Request {
    Request::from_bits(handle.bits() as u64)
}

/// What a stored request does beyond waiting for its parts.
pub trait Operation: Any + Send + Sync {
    /// Starts a persistent request once more.
    unsafe fn start(&self) -> Result<Progress> {
        bail!(MPI_ERR_REQUEST, "the request is not persistent")
    }

    /// Has the last word on the status, which may be null, of a request whose parts have ended well.
    unsafe fn conclude(&self, _status: *mut Status) -> Result {
        Ok(())
    }

    /// Runs after a wait or a test has ended a request that is not persistent.
    unsafe fn release(&self) -> Result {
        Ok(())
    }
}

struct Stored {
    owner: Owner,
    operation: Option<Arc<dyn Operation>>,
    is_persistent: bool,
    /// `None` while it is inactive.
    progress: Mutex<Option<Progress>>,
}

impl Stored {
    unsafe fn conclude(&self, parts: Result, status: *mut Status) -> Result {
        let last_word = |()| self.operation.as_ref().map_or(Ok(()), |operation| operation.conclude(status));
        parts.and_then(last_word).map_err(|error| error.on(self.owner))
    }
}

static STORED: Table<Stored, MPI_Request, 0x10_0000> = Table::new();

pub fn persistent(operation: impl Operation, owner: impl Into<Owner>) -> Result<MPI_Request> {
    let (owner, progress) = (owner.into(), Mutex::new(None));
    STORED.insert(Stored { owner, operation: Some(Arc::new(operation)), is_persistent: true, progress })
}

/// A request of several parts. `start` runs only once the handle is certain.
pub fn compound(owner: impl Into<Owner>, start: impl FnOnce() -> Result<Progress>) -> Result<MPI_Request> {
    started(None, owner, start)
}

/// As [`compound`], with an operation that lives as long as the handle.
pub fn started(
    operation: Option<Arc<dyn Operation>>,
    owner: impl Into<Owner>,
    start: impl FnOnce() -> Result<Progress>,
) -> Result<MPI_Request> {
    STORED.insert_with(|_| {
        Ok(Stored {
            owner: owner.into(),
            operation,
            is_persistent: false,
            progress: Mutex::new(Some(start()?)),
        })
    })
}

/// Replaces a request that the program has not seen yet. `outer` is given its operation, and whether it is active.
pub unsafe fn wrap(
    handle: MPI_Request,
    outer: impl FnOnce(Option<Arc<dyn Operation>>, bool) -> Arc<dyn Operation>,
) -> Result<MPI_Request> {
    if let Some(request) = as_plain(handle) {
        return started(Some(outer(None, true)), owner(request), || Ok(request.into()));
    }
    let inner = STORED.remove(handle)?;
    let progress = lock(&inner.progress).take();
    let operation = Some(outer(inner.operation.clone(), progress.is_some()));
    STORED.insert(Stored { operation, progress: Mutex::new(progress), ..*inner })
}

/// The operation of a request, if that is a `T`.
pub unsafe fn operation<T: Operation>(handle: MPI_Request) -> Result<Option<&'static T>> {
    let stored = if as_plain(handle).is_some() { None } else { Some(STORED.get(handle)?) };
    Ok(stored.and_then(|stored| (stored.operation.as_deref()? as &dyn Any).downcast_ref()))
}

pub unsafe fn start(handle: MPI_Request) -> Result {
    library::world()?;
    let stored = if as_plain(handle).is_some() { None } else { Some(STORED.get(handle)?) };
    let Some(Stored { owner, operation: Some(operation), is_persistent: true, progress }) = stored else {
        bail!(MPI_ERR_REQUEST, "the request is not persistent");
    };
    let mut progress = lock(progress);
    if progress.is_some() {
        let message = format_args!("the request is still active; wait for it first");
        return Err(Error::new(MPI_ERR_REQUEST, message).on(*owner));
    }
    *progress = Some(operation.start().map_err(|error| error.on(*owner))?);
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
    let owner = owner(request);
    let ended = if alone { worker.wait(request, call) } else { worker.wait_among(request, call) };
    conclude_plain(std::mem::replace(handle, MPI_REQUEST_NULL), owner, ended, status)
}

#[inline(always)]
pub unsafe fn conclude_plain(
    handle: MPI_Request,
    owner: Owner,
    ended: std::result::Result<Completion, rankwire_runtime::Error>,
    status: *mut Status,
) -> Result {
    #[cold]
    #[inline(never)]
    unsafe fn failed(
        handle: MPI_Request,
        owner: Owner,
        error: rankwire_runtime::Error,
        status: *mut Status,
    ) -> Error {
        match error.kind() {
            ErrorKind::InvalidHandle => invalid(handle),
            _ => Status::failed(error, status).on(owner),
        }
    }
    ended
        .map(|completion| Status::report(completion, status))
        .map_err(|error| failed(handle, owner, error, status))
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
    // It stays active while this thread blocks, so that another can cancel it.
    worker.wait_any(&[awaited], call)?;
    let Some(progress) = lock(&stored.progress).take() else { return Status::report_empty(status) };
    if stored.is_persistent {
        return stored.conclude(progress.finish(worker, call, status), status);
    }
    let stored = STORED.remove(std::mem::replace(handle, MPI_REQUEST_NULL))?;
    let concluded = stored.conclude(progress.finish(worker, call, status), status);
    let released = stored.operation.as_ref().map_or(Ok(()), |operation| operation.release());
    concluded.and(released.map_err(|error| error.on(stored.owner)))
}

/// Reports on a request that has ended, and leaves it as it is.
pub unsafe fn inspect(worker: &Worker, handle: MPI_Request, status: *mut Status) -> Result {
    let peek = |request| worker.peek(request).map(|ended| ended.unwrap_or(Completion::NULL));
    if let Some(request) = as_plain(handle) {
        return conclude_plain(handle, owner(request), peek(request), status);
    }
    if handle == MPI_REQUEST_NULL {
        return Status::report_empty(status);
    }
    let parts = match &*progress(handle)? {
        Some(progress) => Status::conclude(peek(progress.main), status).and(progress.check_sends(worker)),
        None => return Status::report_empty(status),
    };
    STORED.get(handle)?.conclude(parts, status)
}

/// Frees the handle of a stored request, and gives its main part if it is active.
pub unsafe fn remove(handle: MPI_Request) -> Result<Option<Request>> {
    Ok(lock(&STORED.remove(handle)?.progress).take().map(|progress| progress.main))
}
