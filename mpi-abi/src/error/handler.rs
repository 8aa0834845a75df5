//! Choosing and calling error handlers.

use std::sync::atomic::AtomicUsize;

use super::code;
use crate::abi::*;
use crate::object::comm::COMMS;
use crate::object::handler::{Callback, Custom, HANDLERS, Handler, release};
use crate::types::error::code_name;
use crate::{library, lock};

unsafe fn handler_of(comm: MPI_Comm) -> Result<Option<Handler>> {
    Ok(lock(&COMMS.get(comm)?.handler).clone())
}

/// Calls the handler of `comm`, and returns if that does.
///
/// An error with no valid communicator belongs to `MPI_COMM_SELF` since MPI 4, and to `MPI_COMM_WORLD` in
/// older programs. So the world's handler serves until the program gives `MPI_COMM_SELF` one.
pub(super) unsafe fn invoke(comm: MPI_Comm, mut code: c_int, message: &str) {
    let (mut comm, handler) = match (handler_of(comm), handler_of(MPI_COMM_SELF)) {
        (Ok(handler), _) => (comm, handler),
        (_, Ok(Some(handler))) => (MPI_COMM_SELF, Some(handler)),
        _ => (MPI_COMM_WORLD, handler_of(MPI_COMM_WORLD).ok().flatten()),
    };
    let handle = handler.as_ref().map_or(MPI_ERRORS_ARE_FATAL, |handler| handler.0);
    if handle == MPI_ERRORS_RETURN {
        return;
    }
    match HANDLERS.get(handle) {
        Ok(custom) => (custom.callback)(&mut comm, &mut code),
        // A rank that outlives the signal which ends the job has nothing to add to the cause.
        Err(_) if library::worker().is_ok_and(|worker| worker.is_failure_explained()) => {
            library::end_job(code)
        }
        Err(_) => library::fail(code, &format!("{message} ({})", code_name(code))),
    }
}

pub unsafe fn comm_create_errhandler(callback: *const (), handler: Pointer<MPI_Errhandler>) -> Result {
    let Some(callback) = std::mem::transmute::<*const (), Option<Callback>>(callback) else {
        bail!(MPI_ERR_ARG, "comm_errhandler_fn is a null pointer");
    };
    handler.check()?.set(HANDLERS.insert(Custom { callback, references: AtomicUsize::new(1) })?)
}

pub unsafe fn comm_set_errhandler(comm: MPI_Comm, handler: MPI_Errhandler) -> Result {
    let (comm, handler) = (COMMS.get(comm)?, Handler::new(handler)?);
    *lock(&comm.handler) = Some(handler);
    Ok(())
}

pub unsafe fn comm_get_errhandler(comm: MPI_Comm, handler: Pointer<MPI_Errhandler>) -> Result {
    handler.check()?.set(handler_of(comm)?.map_or(MPI_ERRORS_ARE_FATAL, Handler::into_handle))
}

pub unsafe fn comm_call_errhandler(comm: MPI_Comm, code: c_int) -> Result {
    COMMS.get(comm)?;
    let text = code::text(code).unwrap_or_default();
    invoke(comm, code, &format!("MPI_Comm_call_errhandler: {}", String::from_utf8_lossy(&text)));
    Ok(())
}

pub unsafe fn errhandler_free(handler: Pointer<MPI_Errhandler>) -> Result {
    release(handler.get()?)?;
    handler.set(MPI_ERRHANDLER_NULL)
}
