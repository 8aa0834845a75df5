//! The constants that MPICH's `mpi.h` leaves to the library.

use crate::types::{self, MPI_Comm, MPI_SUCCESS, c_int};

/// An address that nothing follows.
#[repr(transparent)]
struct Sentinel<T>(*mut T);

// SAFETY: it is only compared.
unsafe impl<T> Sync for Sentinel<T> {}

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: Sentinel<c_int> = Sentinel(types::MPI_UNWEIGHTED);
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: Sentinel<c_int> = Sentinel(types::MPI_WEIGHTS_EMPTY);
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = types::MPI_T_PVAR_ALL_HANDLES;

/// `MPI_COMM_DUP_FN` and its siblings.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _owner: MPI_Comm,
    _key: c_int,
    _state: usize,
    value: usize,
    copy: *mut usize,
    keep: *mut c_int,
) -> c_int {
    (*copy, *keep) = (value, 1);
    MPI_SUCCESS
}
