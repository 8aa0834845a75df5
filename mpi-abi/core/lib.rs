//! MPI on rankwire: every function, once. It is compiled for each ABI, or *face*: the standard one in
//! `libmpi_abi.so.1`, and MPICH's in `libmpi.so.12`.
//!
//! The build generates every exported symbol from the tables in `interface/`, so the compiler checks each
//! function here against its C prototype. A function checks its arguments, translates handles, calls the
//! runtime and returns a `Result`; its entry point passes an error to the error handler.
//!
//! Imports point down these layers: the functions, in a module for each heading of the tables; `object`,
//! what handles stand for; `table`; `library`; `types`; the types of `face`.
//!
//! # Safety
//! Every `unsafe fn` here has the same contract, that of its C caller: a pointer that is not null is valid
//! for what the standard says the call does with it, for as long as the standard says.

#![allow(unsafe_op_in_unsafe_fn, reason = "all unsafe functions share the one contract above")]
#![allow(clippy::too_many_arguments, reason = "the standard fixes the signatures")]

mod attribute;
mod collective;
mod comm;
mod datatype;
mod environment;
mod error;
#[cfg_attr(face = "standard", path = "../standard/face.rs")]
#[cfg_attr(face = "mpich", path = "../mpich/face.rs")]
mod face;
mod file;
#[path = "../fortran/mod.rs"]
mod fortran;
mod group;
mod hardware;
mod info;
mod inquiry;
mod integer_handle;
mod library;
mod lifetime;
mod memory;
mod object;
mod op;
mod p2p;
mod port;
mod request;
mod session;
mod spawn;
mod status;
mod table;
mod tool;
mod types;
mod window;

/// The names of `mpi.h`, and the few types that every module uses.
mod abi {
    pub use crate::table::{Table, invalid};
    pub(crate) use crate::types::*;

    /// How the runtime names a call that blocks, in its reports.
    macro_rules! call {
        ($name:literal) => {
            const { &rankwire_runtime::Call::named($name) }
        };
    }
    pub(crate) use call;
}

#[allow(
    non_snake_case,
    unused_variables,
    clippy::redundant_closure_call,
    reason = "generated from the C prototypes"
)]
mod entry_points {
    use crate::abi::*;
    use crate::error::enter;
    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}

/// Locks `mutex`. A panic has already been reported as an error, so poison adds nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
