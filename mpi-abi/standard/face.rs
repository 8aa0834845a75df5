//! The types of the MPI 5.0 standard ABI.

use std::ffi::c_int;

/// What C passes for a handle: a pointer.
pub type RawHandle = usize;

/// Numbers the predefined datatypes from 0 to 255.
#[inline(always)]
pub const fn type_index(handle: usize) -> u8 {
    handle as u8
}

/// `MPI_Status`. It has the alignment of `int`, so the length is kept as bytes.
#[derive(Clone, Copy, Default)]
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
    pub fn len(self) -> usize {
        usize::from_ne_bytes(self.len)
    }

    pub fn is_cancelled(self) -> bool {
        self.cancelled != 0
    }

    #[inline(always)]
    pub fn set_outcome(&mut self, len: usize, cancelled: bool) {
        (self.len, self.cancelled) = (len.to_ne_bytes(), cancelled.into());
    }
}
