//! Cancelling and freeing requests.

pub mod completion;
pub mod generalized;
mod scan;

use rankwire_runtime::{ErrorKind, Request, Worker};

use self::generalized::Generalized;
use crate::abi::*;
use crate::library;
use crate::object::request::{as_plain, operation, progress, remove};

/// Fails if a plain handle names no request. The runtime ignores such handles where it returns nothing.
fn check_plain(worker: &Worker, handle: MPI_Request, request: Request) -> Result<Request> {
    match worker.peek(request) {
        Err(error) if error.kind() == ErrorKind::InvalidHandle => Err(invalid(handle)),
        _ => Ok(request),
    }
}

pub unsafe fn cancel(request: Pointer<MPI_Request>) -> Result {
    let (worker, handle) = (library::worker()?, request.get()?);
    if let Some(generalized) = operation::<Generalized>(handle)? {
        return generalized.cancel();
    }
    match as_plain(handle) {
        Some(request) => worker.cancel(check_plain(worker, handle, request)?),
        None => progress(handle)?.iter().for_each(|progress| worker.cancel(progress.main)),
    }
    Ok(())
}

pub unsafe fn request_free(request: Pointer<MPI_Request>) -> Result {
    let (worker, handle) = (library::worker()?, request.get()?);
    if let Some(generalized) = operation::<Generalized>(handle)? {
        return request.set(MPI_REQUEST_NULL).and(generalized.free(worker, handle));
    }
    let active = match as_plain(handle) {
        Some(request) => Some(check_plain(worker, handle, request)?),
        None => remove(handle)?,
    };
    if let Some(active) = active {
        worker.detach(active, None);
        // No wait will come to flush it.
        worker.flush();
    }
    request.set(MPI_REQUEST_NULL)
}
