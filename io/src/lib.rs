//! MPI's files, on POSIX calls.
//!
//! This crate is internal to rankwire, and its items change between releases. A [`File`] is opened by the ranks of a
//! communicator, and each sees it through a [`View`].
//!
//! A write reads in one direction. `access` finds its place in the view. `task` locks it, and converts it in stages
//! if the file has another representation. Each stage is a `transfer`, which `direct` does alone, or `two_phase` does
//! together with the other ranks. `descriptor` has the system calls.

mod access;
mod agreement;
mod background;
mod control;
mod conversion;
mod descriptor;
mod direct;
mod error;
mod file;
mod hints;
mod mode;
mod piece;
mod task;
mod transfer;
mod two_phase;
mod view;

pub use access::{Access, Position};
pub use background::Pending;
pub use control::Whence;
pub use conversion::{Conversion, External32, Unit};
pub use descriptor::delete;
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use hints::{Buffering, Hint, Hints};
pub use mode::{Direction, Mode};
pub use view::View;

/// Locks `mutex`. What it guards is whole after any panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
