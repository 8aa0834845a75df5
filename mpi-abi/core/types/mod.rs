//! The types and constants of `mpi.h`, and the arguments and errors of its functions.

pub mod argument;
pub mod error;
pub mod handle;
mod rank;
mod status;

pub use std::ffi::{c_char, c_int};

pub use self::argument::{Integer, Number, Pointer};
pub use self::constants::*;
pub(crate) use self::error::{Error, Result, bail};
pub use self::handle::*;
pub use self::rank::*;
pub use crate::face::Status;

#[allow(dead_code, reason = "programs use more constants than the library does")]
mod constants {
    use std::ffi::c_int;

    use super::handle::*;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
