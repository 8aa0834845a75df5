//! The types and constants of `mpi.h`, and the arguments and errors of its functions.

pub mod argument;
pub mod error;
mod handle;
mod status;

pub use std::ffi::{c_char, c_int};

pub use self::argument::{Integer, Number, Pointer};
pub use self::constants::*;
pub(crate) use self::error::{Error, Result, bail};
pub use self::handle::Handle;
pub use self::handle::kinds::*;
pub use self::status::Status;

#[allow(dead_code, reason = "most constants belong to functions that are not supported")]
mod constants {
    use std::ffi::c_int;

    use super::handle::Handle;
    use super::handle::kinds::*;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
