//! Filling in an `MPI_Status`.

use rankwire_runtime::{Completion, Error as RuntimeError};

use super::argument::Pointer;
use super::constants::*;
use super::error::{Error, Result};
use super::rank::{MPI_ANY_SOURCE, rank_out, tag_out};
use crate::face::Status;

impl Status {
    /// A status parameter, which is null if it is to be ignored.
    #[inline(always)]
    pub unsafe fn argument(raw: *mut Self, name: &'static str) -> Pointer<Self> {
        Pointer::new(if raw == MPI_STATUS_IGNORE { std::ptr::null_mut() } else { raw }, name)
    }

    /// Stores all but the error field, which the standard leaves to the program in most calls.
    /// Here and below, `to` may be null.
    #[inline(always)]
    pub unsafe fn report(ended: Completion, to: *mut Self) {
        if !to.is_null() {
            ((*to).source, (*to).tag) = (rank_out(ended.source), tag_out(ended.tag));
            (*to).set_outcome(ended.len, ended.cancelled);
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
}
