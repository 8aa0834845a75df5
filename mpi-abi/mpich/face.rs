//! The types of MPICH's ABI, and the symbols that only it has.

pub mod conversion;
mod extensions;
pub mod removed;
mod symbols;

use std::ffi::c_int;

/// What C passes for a handle, but for a file's: an `int`.
pub type RawHandle = u32;

/// Numbers the predefined datatypes from 0 to 255. The pairs, whose top bit is set, count from 0 again.
#[inline(always)]
pub const fn type_index(handle: usize) -> u8 {
    handle as u8 | (handle >> 24) as u8 & 0x80
}

/// `MPI_Status`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    len_low: u32,
    /// The rest of the length, above a bit that says whether the request was cancelled.
    len_high: u32,
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
}

impl Status {
    pub fn len(self) -> usize {
        (self.len_high as usize >> 1) << 32 | self.len_low as usize
    }

    pub fn is_cancelled(self) -> bool {
        self.len_high & 1 != 0
    }

    #[inline(always)]
    pub fn set_outcome(&mut self, len: usize, cancelled: bool) {
        (self.len_low, self.len_high) = (len as u32, ((len >> 32) as u32) << 1 | u32::from(cancelled));
    }
}
