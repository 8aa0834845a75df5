//! Generalized requests: operations of the program's own, which it waits for like any other.

use std::mem::{transmute, zeroed};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use rankwire_runtime::{Request, Worker};

use crate::abi::*;
use crate::library;
use crate::object::request::{Operation, operation, remove, started};

/// Addresses stand for the program's `void *`, which the library never follows.
type Query = unsafe extern "C" fn(usize, *mut Status) -> c_int;
type Free = unsafe extern "C" fn(usize) -> c_int;
type Cancel = unsafe extern "C" fn(usize, c_int) -> c_int;

/// `MPI_Grequest_complete` and `MPI_Request_free` have been called. They come in either order, from any threads,
/// and the later one ends the request.
const COMPLETE: u8 = 1;
const FREED: u8 = 2;

pub struct Generalized {
    query: Option<Query>,
    free: Option<Free>,
    cancel: Option<Cancel>,
    state: usize,
    promise: Request,
    calls: AtomicU8,
}

fn outcome(code: Option<c_int>, which: &str) -> Result {
    if let Some(code) = code.filter(|&code| code != MPI_SUCCESS) {
        bail!(code, "the {which} callback of a generalized request failed");
    }
    Ok(())
}

impl Operation for Generalized {
    unsafe fn conclude(&self, status: *mut Status) -> Result {
        // The callback gets a status even if the program wants none, and has no say in its error field.
        let mut own: Status = zeroed();
        Status::report_empty(&raw mut own)?;
        let code = self.query.map(|query| query(self.state, &raw mut own));
        if !status.is_null() {
            own.error = (*status).error;
            status.write(own);
        }
        outcome(code, "query")
    }

    unsafe fn release(&self) -> Result {
        outcome(self.free.map(|free| free(self.state)), "free")
    }
}

impl Generalized {
    pub unsafe fn cancel(&self) -> Result {
        let is_complete = self.calls.load(Acquire) & COMPLETE != 0;
        outcome(self.cancel.map(|cancel| cancel(self.state, is_complete.into())), "cancel")
    }

    /// Until the request is complete too, a copy of its handle stays valid for saying so.
    pub unsafe fn free(&self, worker: &Worker, handle: MPI_Request) -> Result {
        match self.calls.fetch_or(FREED, AcqRel) {
            0 => Ok(()),
            COMPLETE => self.end(worker, handle),
            _ => Err(invalid(handle)),
        }
    }

    unsafe fn end(&self, worker: &Worker, handle: MPI_Request) -> Result {
        worker.detach(self.promise, None);
        self.release().and(remove(handle).map(drop))
    }
}

pub unsafe fn grequest_start(
    query: *const (),
    free: *const (),
    cancel: *const (),
    state: *mut u8,
    request: Pointer<MPI_Request>,
) -> Result {
    let (worker, request) = (library::worker()?, request.check()?);
    let promise = worker.promise();
    let generalized = Generalized {
        query: transmute::<*const (), Option<Query>>(query),
        free: transmute::<*const (), Option<Free>>(free),
        cancel: transmute::<*const (), Option<Cancel>>(cancel),
        state: state as usize,
        promise,
        calls: AtomicU8::new(0),
    };
    let handle =
        started(Some(Arc::new(generalized)), MPI_COMM_SELF, || Ok(promise.into())).inspect_err(|_| {
            worker.fulfil(promise);
            worker.detach(promise, None);
        });
    request.set(handle?)
}

pub unsafe fn grequest_complete(handle: MPI_Request) -> Result {
    let worker = library::worker()?;
    let Some(request) = operation::<Generalized>(handle)? else {
        bail!(MPI_ERR_REQUEST, "the request is not a generalized one");
    };
    // Unless it has been freed, another thread may end the request as soon as it is marked.
    let promise = request.promise;
    let earlier = request.calls.fetch_or(COMPLETE, AcqRel);
    if earlier & COMPLETE != 0 {
        bail!(MPI_ERR_REQUEST, "the request is complete already");
    }
    worker.fulfil(promise);
    if earlier == FREED { request.end(worker, handle) } else { Ok(()) }
}
