//! What a program takes from the objects of MPICH's modules, beyond what has a twin in [`super::procedures`].

use super::argument::Argument;
use super::procedures::{report_size, subroutine};

include!(concat!(env!("OUT_DIR"), "/mpich_modules.rs"));

subroutine!(
    __mpi_f08_types_MOD_mpi_sizeof_character __mpi_f08_types_MOD_mpi_sizeof_logical
    __mpi_f08_types_MOD_mpi_sizeof_xint8 __mpi_f08_types_MOD_mpi_sizeof_xint16 __mpi_f08_types_MOD_mpi_sizeof_xint32
    __mpi_f08_types_MOD_mpi_sizeof_xint64 __mpi_f08_types_MOD_mpi_sizeof_xreal32 __mpi_f08_types_MOD_mpi_sizeof_xreal64
    __mpi_f08_types_MOD_mpi_sizeof_xreal128 __mpi_f08_types_MOD_mpi_sizeof_xcomplex32
    __mpi_f08_types_MOD_mpi_sizeof_xcomplex64 __mpi_f08_types_MOD_mpi_sizeof_xcomplex128:
    |x, size, ierror| report_size(x.element_size(), size, ierror)
);

/// The module `mpi` has one `MPI_SIZEOF` for each type, and another for its vectors.
macro_rules! sizes {
    ($($bytes:literal: $($name:ident)*;)*) => {
        $(subroutine!($($name)*: |_x, size, ierror| report_size($bytes, size, ierror));)*
    };
}
sizes! {
    1: __mpi_sizeofs_MOD_mpi_sizeof_ch1 __mpi_sizeofs_MOD_mpi_sizeof_ch1v
        __mpi_sizeofs_MOD_mpi_sizeof_i1 __mpi_sizeofs_MOD_mpi_sizeof_i1v;
    2: __mpi_sizeofs_MOD_mpi_sizeof_i2 __mpi_sizeofs_MOD_mpi_sizeof_i2v;
    4: __mpi_sizeofs_MOD_mpi_sizeof_i4 __mpi_sizeofs_MOD_mpi_sizeof_i4v
        __mpi_sizeofs_MOD_mpi_sizeof_l4 __mpi_sizeofs_MOD_mpi_sizeof_l4v
        __mpi_sizeofs_MOD_mpi_sizeof_r4 __mpi_sizeofs_MOD_mpi_sizeof_r4v;
    8: __mpi_sizeofs_MOD_mpi_sizeof_i8 __mpi_sizeofs_MOD_mpi_sizeof_i8v
        __mpi_sizeofs_MOD_mpi_sizeof_r8 __mpi_sizeofs_MOD_mpi_sizeof_r8v
        __mpi_sizeofs_MOD_mpi_sizeof_cx8 __mpi_sizeofs_MOD_mpi_sizeof_cx8v;
    16: __mpi_sizeofs_MOD_mpi_sizeof_cx16 __mpi_sizeofs_MOD_mpi_sizeof_cx16v;
}
