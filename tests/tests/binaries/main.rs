//! Binaries that were built for another MPI.

mod solvers;
mod swap;

use std::path::PathBuf;

use rankwire_tests::repository;

fn source(file: &str) -> PathBuf {
    repository().join("tests/tests/binaries/programs").join(file)
}
