//! A datatype's name, commitment and end.

pub mod construct;
pub mod fortran;
pub mod pack;
pub mod query;

use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::lock;
use crate::object::datatype::{DERIVED, get};

pub unsafe fn type_commit(handle: Pointer<MPI_Datatype>) -> Result {
    get(handle.get()?)?.committed.store(true, Relaxed);
    Ok(())
}

pub unsafe fn type_free(pointer: Pointer<MPI_Datatype>) -> Result {
    let handle = pointer.get()?;
    let datatype = get(handle)?;
    if datatype.recipe.as_ref().is_none_or(|recipe| recipe.is_f90()) {
        bail!(MPI_ERR_TYPE, "a predefined datatype cannot be freed");
    }
    datatype.attributes.clear(handle)?;
    DERIVED.remove(handle)?;
    pointer.set(MPI_DATATYPE_NULL)
}

pub unsafe fn type_set_name(handle: MPI_Datatype, name: Pointer<c_char>) -> Result {
    *lock(&get(handle)?.name) = name.text()?.to_vec();
    Ok(())
}

pub unsafe fn type_get_name(handle: MPI_Datatype, name: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    let text = if handle == MPI_DATATYPE_NULL {
        "MPI_DATATYPE_NULL".into()
    } else {
        lock(&get(handle)?.name).clone()
    };
    len.set(name.set_text(&text, MPI_MAX_OBJECT_NAME)?)
}
