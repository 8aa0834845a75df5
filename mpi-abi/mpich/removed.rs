//! The functions that MPI 3.0 removed, and that programs built for MPICH may still call.

use crate::abi::*;
use crate::datatype::construct::{type_create_hindexed, type_create_hvector, type_create_struct};
pub use crate::datatype::query::get_address as address;
pub use crate::error::handler::{
    comm_create_errhandler as errhandler_create, comm_get_errhandler as errhandler_get,
    comm_set_errhandler as errhandler_set,
};
use crate::object::datatype;

pub unsafe fn type_hindexed(
    count: c_int,
    lengths: Pointer<c_int>,
    displacements: Pointer<isize>,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    type_create_hindexed(Number::new(count, "count"), lengths, displacements, old, new)
}

pub unsafe fn type_hvector(
    count: c_int,
    length: c_int,
    stride: isize,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let (count, length) = (Number::new(count, "count"), Number::new(length, "blocklength"));
    type_create_hvector(count, length, Number::new(stride, "stride"), old, new)
}

pub unsafe fn type_struct(
    count: c_int,
    lengths: Pointer<c_int>,
    displacements: Pointer<isize>,
    types: Pointer<MPI_Datatype>,
    new: Pointer<MPI_Datatype>,
) -> Result {
    type_create_struct(Number::new(count, "count"), lengths, displacements, types, new)
}

pub unsafe fn type_extent(handle: MPI_Datatype, extent: Pointer<isize>) -> Result {
    extent.set(datatype::get(handle)?.layout.bounds().extent)
}

pub unsafe fn type_lb(handle: MPI_Datatype, lower: Pointer<isize>) -> Result {
    lower.set(datatype::get(handle)?.layout.bounds().lower)
}

pub unsafe fn type_ub(handle: MPI_Datatype, upper: Pointer<isize>) -> Result {
    let bounds = datatype::get(handle)?.layout.bounds();
    upper.set(bounds.lower.wrapping_add(bounds.extent))
}
