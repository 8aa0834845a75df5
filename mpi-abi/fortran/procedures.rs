//! The procedures that only Fortran has. Names that begin with `__` are those in the objects of MPICH's modules.

use super::argument::Argument;
use crate::abi::*;

/// Exports a subroutine under each of these names, and in MPICH's face also under those in brackets.
macro_rules! subroutine {
    ($($name:ident)* $([$($mpich:ident)*])?: |$($parameter:ident),*| $body:expr) => {
        subroutine!(@typed $($name)* [$($($mpich)*)?] ($($parameter: Argument),*) $body);
    };
    (@typed $($name:ident)* [$($mpich:ident)*] $parameters:tt $body:expr) => {
        $(#[unsafe(no_mangle)] unsafe extern "C-unwind" fn $name $parameters { $body })*
        $(#[cfg(face = "mpich")] #[unsafe(no_mangle)] unsafe extern "C-unwind" fn $mpich $parameters { $body })*
    };
}
#[cfg(face = "mpich")]
pub(super) use subroutine;

// The compiler cannot see that it does nothing.
subroutine!(mpi_f_sync_reg_ pmpi_f_sync_reg_ mpi_f_sync_reg_f08ts_ pmpi_f_sync_reg_f08ts_: |_buffer| {});

pub unsafe fn report_size(bytes: usize, size: Argument, ierror: Argument) {
    size.set(bytes as c_int);
    ierror.report(MPI_SUCCESS);
}

subroutine!(mpi_sizeof_f08ts_ pmpi_sizeof_f08ts_: |x, size, ierror| report_size(x.element_size(), size, ierror));

subroutine!(
    mpi_status_f2f08_ mpi_status_f2f08_f08_ mpi_status_f082f_ mpi_status_f082f_f08_
    pmpi_status_f2f08_ pmpi_status_f2f08_f08_ pmpi_status_f082f_ pmpi_status_f082f_f08_
    [
        __mpi_f08_types_MOD_mpi_status_f2f08 __mpi_f08_types_MOD_pmpi_status_f2f08
        __mpi_f08_types_MOD_mpi_status_f082f __mpi_f08_types_MOD_pmpi_status_f082f
    ]: |from, to, ierror| {
        to.set(from.value::<Status>());
        ierror.report(MPI_SUCCESS);
    }
);

unsafe fn keep<N>(value: Argument, copy: Argument, flag: Argument, ierror: Argument) {
    copy.set(value.value::<N>());
    flag.set::<c_int>(1);
    ierror.report(MPI_SUCCESS);
}

subroutine!(
    mpi_comm_dup_fn_ mpi_type_dup_fn_ mpi_win_dup_fn_
    [
        __mpi_f08_callbacks_MOD_mpi_comm_dup_fn __mpi_f08_callbacks_MOD_mpi_type_dup_fn
        __mpi_f08_callbacks_MOD_mpi_win_dup_fn
    ]: |_holder, _key, _state, value, copy, flag, ierror| keep::<isize>(value, copy, flag, ierror)
);

subroutine!(mpi_dup_fn_: |_holder, _key, _state, value, copy, flag, ierror| keep::<c_int>(value, copy, flag, ierror));

subroutine!(
    mpi_null_copy_fn_ mpi_comm_null_copy_fn_ mpi_type_null_copy_fn_ mpi_win_null_copy_fn_
    [
        __mpi_f08_callbacks_MOD_mpi_comm_null_copy_fn __mpi_f08_callbacks_MOD_mpi_type_null_copy_fn
        __mpi_f08_callbacks_MOD_mpi_win_null_copy_fn
    ]: |_holder, _key, _state, _value, _copy, flag, ierror| {
        flag.set::<c_int>(0);
        ierror.report(MPI_SUCCESS);
    }
);

subroutine!(
    mpi_null_delete_fn_ mpi_comm_null_delete_fn_ mpi_type_null_delete_fn_ mpi_win_null_delete_fn_
    [
        __mpi_f08_callbacks_MOD_mpi_comm_null_delete_fn __mpi_f08_callbacks_MOD_mpi_type_null_delete_fn
        __mpi_f08_callbacks_MOD_mpi_win_null_delete_fn
    ]: |_holder, _key, _value, _state, ierror| ierror.report(MPI_SUCCESS)
);

// These only stand for no conversion.
subroutine!(
    mpi_conversion_fn_null_ mpi_conversion_fn_null_c_
    [__mpi_f08_callbacks_MOD_mpi_conversion_fn_null __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c]:
    |_memory, _datatype, _count, _file, _position, _state, ierror| ierror.report(MPI_ERR_CONVERSION)
);

pub fn is_null_conversion(subroutine: Argument) -> bool {
    let known: &[*const ()] = &[
        mpi_conversion_fn_null_ as _,
        mpi_conversion_fn_null_c_ as _,
        #[cfg(face = "mpich")]
        (__mpi_f08_callbacks_MOD_mpi_conversion_fn_null as _),
        #[cfg(face = "mpich")]
        (__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c as _),
    ];
    known.contains(&subroutine.procedure())
}
