//! Datatype handles, and the memory that a buffer, a count and a datatype describe together.

pub mod construct;
pub mod pack;
pub mod predefined;
pub mod query;
mod region;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rankwire_datatype::Datatype;
pub use region::{Region, zeroed};

use crate::abi::*;
use crate::attribute::Attributes;
use crate::lock;

pub struct Type {
    pub layout: Arc<Datatype>,
    /// `None` for a predefined type.
    recipe: Option<Arc<construct::Recipe>>,
    committed: AtomicBool,
    name: Mutex<Vec<u8>>,
    pub attributes: Attributes,
}

static DERIVED: Table<Type, { MPI_DATATYPE_NULL.0 }, 0x10_0000> = Table::new();

impl Type {
    fn predefined(name: &str, layout: Datatype) -> Self {
        Self { name: Mutex::new(name.into()), ..Self::new(Arc::new(layout), None, true) }
    }

    fn new(layout: Arc<Datatype>, recipe: Option<Arc<construct::Recipe>>, committed: bool) -> Self {
        Self {
            layout,
            recipe,
            committed: committed.into(),
            name: Mutex::default(),
            attributes: Attributes::default(),
        }
    }
}

pub unsafe fn get(handle: MPI_Datatype) -> Result<&'static Type> {
    predefined::get(handle).map_or_else(|| DERIVED.get(handle), Ok)
}

/// The layout of a type that is ready for communication.
pub unsafe fn committed(handle: MPI_Datatype) -> Result<&'static Arc<Datatype>> {
    let datatype = get(handle)?;
    if !datatype.committed.load(Relaxed) {
        bail!(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit first");
    }
    Ok(&datatype.layout)
}

/// The type that stands for `handle` in a call on `count` items. With none, programs may leave it null.
pub fn unless_unused(handle: MPI_Datatype, count: usize) -> MPI_Datatype {
    if count == 0 && handle == MPI_DATATYPE_NULL { MPI_BYTE } else { handle }
}

/// As [`committed`], for a call on `count` items.
pub unsafe fn for_count(handle: MPI_Datatype, count: usize) -> Result<&'static Arc<Datatype>> {
    committed(unless_unused(handle, count))
}

pub unsafe fn type_commit(handle: Pointer<MPI_Datatype>) -> Result {
    get(handle.get()?)?.committed.store(true, Relaxed);
    Ok(())
}

pub unsafe fn type_free(pointer: Pointer<MPI_Datatype>) -> Result {
    let handle = pointer.get()?;
    let datatype = get(handle)?;
    if datatype.recipe.is_none() {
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
