//! The *swap*: a program that was linked with another MPI gets rankwire's library in its place.
//!
//! `LD_LIBRARY_PATH` loses to a `DT_RPATH` and to a `dlopen` by path. `LD_PRELOAD` would force one ABI's functions on
//! the programs of the other. So this is an *auditor* (see `rtld-audit(7)`), which the loader asks about each library
//! that it looks for. The build script makes the auditor; as an ordinary crate this is only the table of names.

#![no_std]

#[cfg(any(auditor, clippy))]
mod auditor;

/// The auditor's file, which lies beside the libraries.
pub const AUDITOR: &str = "librankwire_swap.so";
/// The library of the standard ABI.
pub const STANDARD: &str = "libmpi_abi.so.1";
/// The library of MPICH's ABI, with its Fortran and C++ parts.
pub const MPICH: &str = "libmpi.so.12";

/// Why an Open MPI program is stopped. It follows the program's name.
pub const REFUSAL: &str = " was built for Open MPI, whose ABI rankwire does not have, so each rank would run alone; \
    rebuild it with rankwire's mpicc, or install its build for MPICH";

/// The interface that a library has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// MPI 5.0's.
    Standard,
    /// That of MPICH, MVAPICH and Intel MPI.
    Mpich,
    /// Open MPI's.
    OpenMpi,
}

const NAMES: [(&str, Abi); 9] = [
    (STANDARD, Abi::Standard),
    (MPICH, Abi::Mpich),
    ("libmpifort.so.12", Abi::Mpich),
    ("libmpicxx.so.12", Abi::Mpich),
    // Debian's names.
    ("libmpich.so.12", Abi::Mpich),
    ("libmpichfort.so.12", Abi::Mpich),
    ("libmpichcxx.so.12", Abi::Mpich),
    ("libmpi.so.20", Abi::OpenMpi),
    ("libmpi.so.40", Abi::OpenMpi),
];

impl Abi {
    /// Tells an MPI library by its name, with or without a folder and a minor version.
    pub fn of(library: &[u8]) -> Option<Self> {
        let file = library.rsplit(|&byte| byte == b'/').next()?;
        match file {
            // A program that opens this name takes what it finds, as mpi4py does.
            b"libmpi.so" => Some(Self::Mpich),
            b"libmpi_abi.so" => Some(Self::Standard),
            _ => NAMES.iter().find_map(|&(name, abi)| {
                matches!(file.strip_prefix(name.as_bytes())?, [] | [b'.', ..]).then_some(abi)
            }),
        }
    }
}

#[test]
fn only_whole_names_count() {
    let of = |name: &str| Abi::of(name.as_bytes());
    assert_eq!(of("/opt/lib/libmpi.so.12.6.1"), Some(Abi::Mpich));
    assert_eq!(of("libmpi.so.40"), Some(Abi::OpenMpi));
    for other in ["", "libmpi.so.120", "xlibmpi.so.12", "libmpi.so.12/libc.so.6", "libfftw3_mpi.so.3"] {
        assert_eq!(of(other), None, "{other}");
    }
}
