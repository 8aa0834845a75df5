//! Choosing and calling error handlers.

use std::sync::atomic::AtomicUsize;

use super::code;
use crate::abi::*;
use crate::face::RawHandle;
use crate::object::comm::COMMS;
use crate::object::handler::{Callback, Choice, Custom, HANDLERS, Handler, choice, chosen, release};
use crate::types::error::code_name;
use crate::{library, lock};

/// Calls the handler of `owner`, and returns if that does.
///
/// An error with no valid object belongs to `MPI_COMM_SELF` since MPI 4, and to `MPI_COMM_WORLD` in
/// older programs. So the world's handler serves until the program gives `MPI_COMM_SELF` one.
pub(super) unsafe fn invoke(owner: Owner, code: c_int, message: &str) {
    let owner = match owner {
        _ if choice(owner).is_some() => owner,
        _ if chosen(MPI_COMM_SELF).is_some() => MPI_COMM_SELF.into(),
        _ => MPI_COMM_WORLD.into(),
    };
    let handler = chosen(owner).unwrap_or(Handler(MPI_ERRORS_ARE_FATAL));
    call(handler.0, owner, code, message);
}

pub(super) unsafe fn call(handler: MPI_Errhandler, owner: Owner, mut code: c_int, message: &str) {
    if handler == MPI_ERRORS_RETURN {
        return;
    }
    let (mut file, mut other) = (MPI_File(owner.0 as usize), owner.0 as RawHandle);
    match HANDLERS.get(handler) {
        Ok(custom) if custom.kind == MPI_File::KIND => (custom.callback)((&raw mut file).cast(), &mut code),
        Ok(custom) => (custom.callback)((&raw mut other).cast(), &mut code),
        // A rank that outlives the signal which ends the job has nothing to add to the cause.
        Err(_) if library::worker().is_ok_and(|worker| worker.is_failure_explained()) => {
            library::end_job(code)
        }
        Err(_) => library::fail(code, &format!("{message} ({})", code_name(code))),
    }
}

unsafe fn choice_of<H: Handle + Into<Owner>>(handle: H) -> Result<Choice> {
    let is_valid = match H::KIND {
        MPI_Comm::KIND => COMMS.get(Handle::from_bits(handle.bits())).is_ok(),
        _ => handle.is_made() || (H::KIND == MPI_File::KIND && handle == H::NULL),
    };
    choice(handle).filter(|_| is_valid).ok_or_else(|| invalid(handle))
}

macro_rules! handlers {
    ($($Handle:ident $create:ident $set:ident $get:ident $call:ident $name:literal,)*) => {$(
        pub unsafe fn $create(callback: *const (), handler: Pointer<MPI_Errhandler>) -> Result {
            let Some(callback) = std::mem::transmute::<*const (), Option<Callback>>(callback) else {
                bail!(MPI_ERR_ARG, "the function is a null pointer");
            };
            let custom = Custom { callback, kind: $Handle::KIND, references: AtomicUsize::new(1) };
            handler.check()?.set(HANDLERS.insert(custom)?)
        }

        pub unsafe fn $set(owner: $Handle, handler: MPI_Errhandler) -> Result {
            let (choice, handler) = (choice_of(owner)?, Handler::new::<$Handle>(handler)?);
            *lock(&choice) = Some(handler);
            Ok(())
        }

        pub unsafe fn $get(owner: $Handle, handler: Pointer<MPI_Errhandler>) -> Result {
            let current = lock(&*choice_of(owner)?).clone();
            handler.check()?.set(current.map_or(MPI_ERRORS_ARE_FATAL, Handler::into_handle))
        }

        pub unsafe fn $call(owner: $Handle, code: c_int) -> Result {
            choice_of(owner)?;
            let text = code::text(code).unwrap_or_default();
            invoke(owner.into(), code, &format!("{}: {}", $name, String::from_utf8_lossy(&text)));
            Ok(())
        }
    )*};
}
handlers! {
    MPI_Comm comm_create_errhandler comm_set_errhandler comm_get_errhandler comm_call_errhandler
        "MPI_Comm_call_errhandler",
    MPI_Win win_create_errhandler win_set_errhandler win_get_errhandler win_call_errhandler
        "MPI_Win_call_errhandler",
    MPI_File file_create_errhandler file_set_errhandler file_get_errhandler file_call_errhandler
        "MPI_File_call_errhandler",
    MPI_Session session_create_errhandler session_set_errhandler session_get_errhandler session_call_errhandler
        "MPI_Session_call_errhandler",
}

pub unsafe fn errhandler_free(handler: Pointer<MPI_Errhandler>) -> Result {
    release(handler.get()?)?;
    handler.set(MPI_ERRHANDLER_NULL)
}
