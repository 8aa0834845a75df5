//! The MPI 5.0 standard ABI on rankwire.
