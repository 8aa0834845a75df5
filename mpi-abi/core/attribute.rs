//! The calls on attributes and their keys.

use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;

use crate::abi::*;
use crate::error::code::LAST_USED;
use crate::library;
use crate::object::attribute::{PREDEFINED_KEYS, create_key, free_key};
use crate::object::comm::COMMS;
use crate::object::datatype;
use crate::types::argument::pointer_result;

/// Where the value of a predefined attribute is.
fn predefined(key: c_int) -> Option<*mut c_int> {
    static TAG_UB: AtomicI32 = AtomicI32::new(c_int::MAX);
    static HOST: AtomicI32 = AtomicI32::new(FACE_PROC_NULL);
    static IO: AtomicI32 = AtomicI32::new(FACE_ANY_SOURCE);
    static WTIME_IS_GLOBAL: AtomicI32 = AtomicI32::new(0);
    static APPNUM: OnceLock<AtomicI32> = OnceLock::new();
    static UNIVERSE_SIZE: OnceLock<AtomicI32> = OnceLock::new();
    let instance = library::latest()?;
    let value = match key {
        MPI_TAG_UB => &TAG_UB,
        MPI_HOST => &HOST,
        MPI_IO => &IO,
        MPI_WTIME_IS_GLOBAL => &WTIME_IS_GLOBAL,
        MPI_LASTUSEDCODE => &LAST_USED,
        MPI_APPNUM => APPNUM.get_or_init(|| (instance.facts().appnum as c_int).into()),
        MPI_UNIVERSE_SIZE => {
            UNIVERSE_SIZE.get_or_init(|| instance.universe_size().try_into().unwrap_or(c_int::MAX).into())
        }
        _ => return None,
    };
    Some(value.as_ptr())
}

unsafe fn answer(found: Option<*mut u8>, value: *mut u8, flag: Pointer<c_int>) -> Result {
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |found| pointer_result(value, "attribute_val")?.set(found))
}

pub unsafe fn comm_create_keyval(
    copy: *const (),
    delete: *const (),
    number: Pointer<c_int>,
    state: *mut u8,
) -> Result {
    create_key(MPI_Comm::KIND, copy, delete, number, state)
}

pub unsafe fn type_create_keyval(
    copy: *const (),
    delete: *const (),
    number: Pointer<c_int>,
    state: *mut u8,
) -> Result {
    create_key(MPI_Datatype::KIND, copy, delete, number, state)
}

pub unsafe fn comm_free_keyval(number: Pointer<c_int>) -> Result {
    free_key::<MPI_Comm>(number)
}

pub unsafe fn type_free_keyval(number: Pointer<c_int>) -> Result {
    free_key::<MPI_Datatype>(number)
}

pub unsafe fn comm_set_attr(comm: MPI_Comm, number: c_int, value: *mut u8) -> Result {
    COMMS.get(comm)?.attributes.set(comm, number, value)
}

pub unsafe fn type_set_attr(datatype: MPI_Datatype, number: c_int, value: *mut u8) -> Result {
    datatype::get(datatype)?.attributes.set(datatype, number, value)
}

pub unsafe fn comm_get_attr(comm: MPI_Comm, number: c_int, value: *mut u8, flag: Pointer<c_int>) -> Result {
    let comm = COMMS.get(comm)?;
    let found = match number {
        _ if PREDEFINED_KEYS.contains(&number) => predefined(number).map(<*mut c_int>::cast),
        _ => comm.attributes.get::<MPI_Comm>(number)?,
    };
    answer(found, value, flag)
}

pub unsafe fn type_get_attr(
    datatype: MPI_Datatype,
    number: c_int,
    value: *mut u8,
    flag: Pointer<c_int>,
) -> Result {
    answer(datatype::get(datatype)?.attributes.get::<MPI_Datatype>(number)?, value, flag)
}

pub unsafe fn comm_delete_attr(comm: MPI_Comm, number: c_int) -> Result {
    COMMS.get(comm)?.attributes.delete(comm, number)
}

pub unsafe fn type_delete_attr(datatype: MPI_Datatype, number: c_int) -> Result {
    datatype::get(datatype)?.attributes.delete(datatype, number)
}

// The names from MPI 1.
pub use {
    comm_create_keyval as keyval_create, comm_delete_attr as attr_delete, comm_free_keyval as keyval_free,
    comm_get_attr as attr_get, comm_set_attr as attr_put,
};
