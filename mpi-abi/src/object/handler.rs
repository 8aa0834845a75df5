//! Error handlers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use crate::abi::*;

pub type Callback = unsafe extern "C-unwind" fn(*mut MPI_Comm, *mut c_int, ...);

/// One of the program's handlers. It keeps one handle, as programs compare what they get with what they set.
pub struct Custom {
    pub callback: Callback,
    pub references: AtomicUsize,
}

pub static HANDLERS: Table<Custom, { MPI_ERRHANDLER_NULL.0 }> = Table::new();

/// A counted reference to an error handler.
pub struct Handler(pub MPI_Errhandler);

fn is_predefined(handle: MPI_Errhandler) -> bool {
    matches!(handle, MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN)
}

impl Handler {
    pub unsafe fn new(handle: MPI_Errhandler) -> Result<Self> {
        if !is_predefined(handle) {
            HANDLERS.get(handle)?.references.fetch_add(1, Relaxed);
        }
        Ok(Self(handle))
    }

    pub fn into_handle(self) -> MPI_Errhandler {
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

pub unsafe fn release(handle: MPI_Errhandler) -> Result {
    if !is_predefined(handle) && HANDLERS.get(handle)?.references.fetch_sub(1, AcqRel) == 1 {
        HANDLERS.remove(handle)?;
    }
    Ok(())
}
