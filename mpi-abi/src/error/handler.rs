//! Error handlers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::code;
use crate::abi::*;
use crate::comm::COMMS;
use crate::{environment, lock};

type Callback = unsafe extern "C-unwind" fn(*mut MPI_Comm, *mut c_int, ...);

/// One of the program's handlers. It keeps one handle, as programs compare what they get with what they set.
struct Custom {
    callback: Callback,
    references: AtomicUsize,
}

static HANDLERS: Table<Custom, { MPI_ERRHANDLER_NULL.0 }> = Table::new();

/// A counted reference to an error handler.
pub struct Handler(MPI_Errhandler);

fn is_predefined(handle: MPI_Errhandler) -> bool {
    matches!(handle, MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN)
}

impl Handler {
    unsafe fn new(handle: MPI_Errhandler) -> Result<Self> {
        if !is_predefined(handle) {
            HANDLERS.get(handle)?.references.fetch_add(1, Relaxed);
        }
        Ok(Self(handle))
    }

    fn into_handle(self) -> MPI_Errhandler {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Clone for Handler {
    fn clone(&self) -> Self {
        // SAFETY: this reference keeps the handler alive, unless the program freed its handle twice.
        unsafe { Self::new(self.0) }.unwrap_or(Self(MPI_ERRORS_ARE_FATAL))
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: the object goes only with its last reference.
        let _ = unsafe { release(self.0) };
    }
}

unsafe fn release(handle: MPI_Errhandler) -> Result {
    if !is_predefined(handle) && HANDLERS.get(handle)?.references.fetch_sub(1, AcqRel) == 1 {
        HANDLERS.remove(handle)?;
    }
    Ok(())
}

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
        Err(_) if environment::engine().is_ok_and(|engine| engine.is_failure_explained()) => {
            let _ = environment::abort(comm, code);
        }
        Err(_) => environment::fail(code, &format!("{message} ({})", code::name(code))),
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
