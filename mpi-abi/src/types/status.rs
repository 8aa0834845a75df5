//! `MPI_Status`.

use std::ffi::c_int;

use rankwire_runtime::{ANY_SOURCE, ANY_TAG, Completion, Error as RuntimeError, NULL_RANK};

use super::constants::*;
use super::error::{Error, Result};

// Ranks and tags pass between C and the runtime untranslated.
const _: () = assert!(ANY_SOURCE == MPI_ANY_SOURCE && ANY_TAG == MPI_ANY_TAG && NULL_RANK == MPI_PROC_NULL);

/// The C type. It has the alignment of `int`, so the length is kept as bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    pub len: [u8; 8],
    pub cancelled: c_int,
    unused: [c_int; 2],
}

impl Status {
    /// Stores all but the error field, which the standard leaves to the program in most calls.
    /// Here and below, `to` may be `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub unsafe fn report(ended: Completion, to: *mut Self) {
        if !to.is_null() {
            ((*to).source, (*to).tag) = (ended.source, ended.tag);
            ((*to).len, (*to).cancelled) = ((ended.len as u64).to_ne_bytes(), ended.cancelled.into());
        }
    }

    /// Stores the status of a null or inactive request.
    pub unsafe fn report_empty(to: *mut Self) -> Result {
        Self::report(Completion { source: MPI_ANY_SOURCE, ..Completion::NULL }, to);
        if !to.is_null() {
            (*to).error = MPI_SUCCESS;
        }
        Ok(())
    }

    /// Stores how a request ended, well or not.
    #[inline(always)]
    pub unsafe fn conclude(ended: std::result::Result<Completion, RuntimeError>, to: *mut Self) -> Result {
        ended.map(|completion| Self::report(completion, to)).map_err(|error| Self::failed(error, to))
    }

    #[cold]
    #[inline(never)]
    pub unsafe fn failed(error: RuntimeError, to: *mut Self) -> Error {
        if let Some(completion) = error.completion() {
            Self::report(completion, to);
        }
        error.into()
    }

    pub fn len(self) -> usize {
        u64::from_ne_bytes(self.len) as usize
    }
}
