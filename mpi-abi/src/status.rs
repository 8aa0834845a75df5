//! `MPI_Status` and its accessors.

use rankwire_runtime::{ANY_SOURCE, ANY_TAG, Completion, Error as RuntimeError, NULL_RANK};

use crate::abi::*;
use crate::datatype;

// Ranks and tags pass between C and the runtime untranslated.
const _: () = assert!(ANY_SOURCE == MPI_ANY_SOURCE && ANY_TAG == MPI_ANY_TAG && NULL_RANK == MPI_PROC_NULL);

/// The C type. It has the alignment of `int`, so the length is kept as bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    len: [u8; 8],
    cancelled: c_int,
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

    fn len(self) -> usize {
        u64::from_ne_bytes(self.len) as usize
    }
}

pub unsafe fn get_count(
    status: Pointer<Status>,
    datatype: MPI_Datatype,
    count: Pointer<impl Integer>,
) -> Result {
    let (len, size) = (status.get()?.len(), datatype::get(datatype)?.layout.size());
    count.set_or_undefined(if size == 0 { Some(0) } else { (len % size == 0).then_some(len / size) })
}

pub unsafe fn get_elements(
    status: Pointer<Status>,
    datatype: MPI_Datatype,
    count: Pointer<impl Integer>,
) -> Result {
    count.set_or_undefined(datatype::get(datatype)?.layout.scalars_in(status.get()?.len()))
}

pub unsafe fn status_set_elements(status: Pointer<Status>, datatype: MPI_Datatype, count: Number) -> Result {
    let Some(len) = datatype::get(datatype)?.layout.bytes_of(count.count()?) else {
        bail!(MPI_ERR_COUNT, "count is {}, more than memory can hold", count.value);
    };
    (*status.check()?.raw).len = (len as u64).to_ne_bytes();
    Ok(())
}

pub use {get_elements as get_elements_x, status_set_elements as status_set_elements_x};

macro_rules! accessors {
    ($($field:ident $get:ident $set:ident,)*) => {$(
        pub unsafe fn $get(status: Pointer<Status>, value: Pointer<c_int>) -> Result {
            value.set((*status.check()?.raw).$field)
        }

        pub unsafe fn $set(status: Pointer<Status>, value: c_int) -> Result {
            (*status.check()?.raw).$field = value;
            Ok(())
        }
    )*};
}
accessors! {
    source status_get_source status_set_source,
    tag status_get_tag status_set_tag,
    error status_get_error status_set_error,
    cancelled test_cancelled status_set_cancelled,
}
