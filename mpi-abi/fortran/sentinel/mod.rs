//! The constants that are variables in Fortran, and that the library knows by their addresses.
//!
//! They lie in common blocks. A program has its own copy of a block, and the dynamic linker points the library at it.

#[cfg_attr(face = "standard", path = "standard.rs")]
#[cfg_attr(face = "mpich", path = "mpich.rs")]
mod blocks;

use self::blocks::{in_f08, in_header};

#[derive(Clone, Copy)]
pub enum Sentinel {
    Bottom,
    InPlace,
    BufferAutomatic,
    ErrcodesIgnore,
    Unweighted,
    WeightsEmpty,
    StatusIgnore,
    StatusesIgnore,
    ArgvNull,
    ArgvsNull,
}

impl Sentinel {
    #[inline(always)]
    pub fn is_at(self, address: *mut u8) -> bool {
        address == in_header(self) || address == in_f08(self)
    }

    pub fn f08_address(self) -> *mut u8 {
        in_f08(self)
    }
}

/// For C functions that are given a Fortran status.
macro_rules! export {
    ($($name:ident = $address:expr;)*) => {$(
        #[unsafe(no_mangle)]
        static mut $name: *mut u8 = $address;
    )*};
}
export! {
    MPI_F_STATUS_IGNORE = in_header(Sentinel::StatusIgnore);
    MPI_F_STATUSES_IGNORE = in_header(Sentinel::StatusesIgnore);
    MPI_F08_STATUS_IGNORE = in_f08(Sentinel::StatusIgnore);
    MPI_F08_STATUSES_IGNORE = in_f08(Sentinel::StatusesIgnore);
}
