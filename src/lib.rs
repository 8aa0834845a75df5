//! MPI-style messaging for Rust.
