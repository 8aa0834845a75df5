//! The common blocks of MPICH's `mpif.h`, and the variables of its `mpi_f08`.

use super::Sentinel::{self, *};

/// The dynamic linker complains if one is longer than in MPICH.
macro_rules! variables {
    ($($name:ident: $type:ty,)*) => {$(
        #[unsafe(no_mangle)]
        static mut $name: $type = [0; size_of::<$type>() / align_of::<$type>()];
    )*};
}
variables! {
    mpipriv1_: [u32; 7],
    mpipriv2_: [u32; 6],
    mpiprivc_: [u8; 2],
    mpifcmb5_: [u32; 1],
    mpifcmb9_: [u32; 1],
    mpifcmba_: [u32; 1],
    MPIR_F08_MPI_BOTTOM: [u32; 1],
    MPIR_F08_MPI_IN_PLACE: [u32; 1],
    MPIR_F08_MPI_STATUS_IGNORE_OBJ: [u32; 5],
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: [u32; 5],
    __mpi_f08_link_constants_MOD_mpi_buffer_automatic: [u32; 1],
    __mpi_f08_link_constants_MOD_mpi_errcodes_ignore: [u32; 1],
    __mpi_f08_link_constants_MOD_mpi_unweighted: [u32; 1],
    __mpi_f08_link_constants_MOD_mpi_weights_empty: [u32; 1],
    __mpi_f08_link_constants_MOD_mpi_argv_null: [u8; 1],
    __mpi_f08_link_constants_MOD_mpi_argvs_null: [u8; 1],
}

macro_rules! at {
    ($variable:ident $(+ $offset:literal)?) => {
        (&raw mut $variable).cast::<u8>()$(.wrapping_add($offset))?
    };
}

#[inline(always)]
pub const fn in_header(sentinel: Sentinel) -> *mut u8 {
    match sentinel {
        Bottom => at!(mpipriv1_),
        InPlace => at!(mpipriv1_ + 4),
        StatusIgnore => at!(mpipriv1_ + 8),
        StatusesIgnore => at!(mpipriv2_),
        ErrcodesIgnore => at!(mpipriv2_ + 20),
        ArgvsNull => at!(mpiprivc_),
        ArgvNull => at!(mpiprivc_ + 1),
        Unweighted => at!(mpifcmb5_),
        WeightsEmpty => at!(mpifcmb9_),
        BufferAutomatic => at!(mpifcmba_),
    }
}

#[inline(always)]
pub const fn in_f08(sentinel: Sentinel) -> *mut u8 {
    match sentinel {
        Bottom => at!(MPIR_F08_MPI_BOTTOM),
        InPlace => at!(MPIR_F08_MPI_IN_PLACE),
        StatusIgnore => at!(MPIR_F08_MPI_STATUS_IGNORE_OBJ),
        StatusesIgnore => at!(MPIR_F08_MPI_STATUSES_IGNORE_OBJ),
        ErrcodesIgnore => at!(__mpi_f08_link_constants_MOD_mpi_errcodes_ignore),
        ArgvsNull => at!(__mpi_f08_link_constants_MOD_mpi_argvs_null),
        ArgvNull => at!(__mpi_f08_link_constants_MOD_mpi_argv_null),
        Unweighted => at!(__mpi_f08_link_constants_MOD_mpi_unweighted),
        WeightsEmpty => at!(__mpi_f08_link_constants_MOD_mpi_weights_empty),
        BufferAutomatic => at!(__mpi_f08_link_constants_MOD_mpi_buffer_automatic),
    }
}
