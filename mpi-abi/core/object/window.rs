//! Windows.

use std::sync::Mutex;

use rankwire_rma::Window;

use super::attribute::Attributes;
use super::handler::Handled;
use crate::abi::*;

pub static WINDOWS: Table<Win, MPI_Win> = Table::new();

/// A window, with what only C programs attach to it.
pub struct Win {
    pub window: Window,
    pub attributes: Attributes,
    pub name: Mutex<Vec<u8>>,
    /// The values of the predefined attributes to which programs get a pointer.
    pub size: isize,
    pub unit: c_int,
    pub flavor: c_int,
    /// Whether the program let the parts of a shared window lie apart.
    pub is_scattered: bool,
    pub _handled: Handled,
}

/// The window for a call that communicates, which a forked child may not make.
#[inline(always)]
pub unsafe fn communicating(handle: MPI_Win) -> Result<&'static Window> {
    Ok(&WINDOWS.get_unsealed(handle)?.window)
}
