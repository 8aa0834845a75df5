//! The Fortran bindings: the entry points in Rust, and `mpif.h` and the modules' source.

pub mod entry_points;
pub mod mpich;
mod procedure;
pub mod source;

/// The kinds of handles, by their names in C and in `mpi_f08`.
const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];
