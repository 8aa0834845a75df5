//! What Fortran programs call: a thin layer over the C entry points, for the conventions of gfortran.
//!
//! The build generates a procedure for each function in the tables, from the conversions here. A handle is its
//! Fortran integer, a status has C's layout and a `LOGICAL` is C's flag, so most arguments are only dereferenced.
//! Reduction functions and error handlers are called as C's are: they read the low half of a handle that C keeps in
//! a pointer.

mod argument;
mod attribute;
mod callback;
mod descriptor;
mod handles;
#[cfg(face = "mpich")]
mod mpich_modules;
mod procedures;
#[cfg(face = "mpich")]
mod removed;
mod section;
mod sentinel;
mod text;

#[allow(non_snake_case, unused_mut, unused_variables, reason = "generated from the C prototypes")]
#[allow(clippy::let_and_return, clippy::unused_unit, reason = "the same")]
mod entry_points {
    use super::argument::Argument;
    use super::handles::{Handles, degrees, is_root, partners};
    use super::text::{Text, WordTable, Words};
    use super::{attribute, callback, section};
    use crate::abi::*;
    use crate::entry_points as c;
    use crate::error::enter;
    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}
