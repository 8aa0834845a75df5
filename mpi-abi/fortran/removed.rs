//! The calls of MPI 1 that the standard has removed and MPICH keeps. Their addresses are plain integers.

use super::argument::Argument;
use super::entry_points as fortran;
use super::procedures::subroutine;
use crate::abi::*;
use crate::entry_points as c;
use crate::error::enter;

subroutine!(mpi_errhandler_create_ pmpi_errhandler_create_: |subroutine, handler, ierror| {
    fortran::Comm_create_errhandler(subroutine, handler, ierror)
});
subroutine!(mpi_errhandler_set_ pmpi_errhandler_set_: |comm, handler, ierror| {
    fortran::Comm_set_errhandler(comm, handler, ierror)
});
subroutine!(mpi_errhandler_get_ pmpi_errhandler_get_: |comm, handler, ierror| {
    fortran::Comm_get_errhandler(comm, handler, ierror)
});

// Only differences of these mean anything, and they are right as long as they fit.
subroutine!(mpi_address_ pmpi_address_: |location, address, ierror| {
    address.set(location.buffer() as c_int);
    ierror.report(MPI_SUCCESS);
});

/// Gives the program what `pick` makes of a datatype's lower bound and extent.
unsafe fn bound(
    call: &'static str,
    datatype: Argument,
    result: Argument,
    pick: fn(isize, isize) -> isize,
) -> c_int {
    let (mut lower, mut extent) = (0, 0);
    match c::Type_get_extent(datatype.handle(), &mut lower, &mut extent) {
        MPI_SUCCESS => enter(call, MPI_COMM_NULL.into(), || {
            Pointer::<c_int>::new(result.pointer(), "the result").set_exactly(pick(lower, extent))
        }),
        code => code,
    }
}

subroutine!(mpi_type_extent_ pmpi_type_extent_: |datatype, result, ierror| {
    ierror.report(bound("MPI_Type_extent", datatype, result, |_, extent| extent))
});
subroutine!(mpi_type_lb_ pmpi_type_lb_: |datatype, result, ierror| {
    ierror.report(bound("MPI_Type_lb", datatype, result, |lower, _| lower))
});
subroutine!(mpi_type_ub_ pmpi_type_ub_: |datatype, result, ierror| {
    ierror.report(bound("MPI_Type_ub", datatype, result, |lower, extent| lower + extent))
});

/// Calls with `count` displacements as addresses.
unsafe fn widened(count: c_int, displacements: Argument, call: impl FnOnce(Argument)) {
    let narrow = (0..count).map(|index| *displacements.pointer::<c_int>().add(index as usize));
    let mut wide: Vec<isize> = narrow.map(|displacement| displacement as isize).collect();
    call(Argument(wide.as_mut_ptr().cast()));
}

subroutine!(mpi_type_hvector_ pmpi_type_hvector_: |count, length, stride, old, new, ierror| {
    widened(1, stride, |stride| fortran::Type_create_hvector(count, length, stride, old, new, ierror))
});
subroutine!(mpi_type_hindexed_ pmpi_type_hindexed_: |count, lengths, places, old, new, ierror| {
    widened(count.value(), places, |places| fortran::Type_create_hindexed(count, lengths, places, old, new, ierror))
});
subroutine!(mpi_type_struct_ pmpi_type_struct_: |count, lengths, places, types, new, ierror| {
    widened(count.value(), places, |places| fortran::Type_create_struct(count, lengths, places, types, new, ierror))
});
