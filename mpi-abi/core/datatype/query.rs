//! Questions about datatypes and addresses.

use rankwire_datatype::{Bounds, Element, Scalar};

use crate::abi::*;
use crate::object::datatype::{Recipe, get};
use crate::object::predefined;

pub unsafe fn type_size(datatype: MPI_Datatype, size: Pointer<impl Integer>) -> Result {
    size.set_or_undefined(Some(get(datatype)?.layout.size()))
}

fn report<N: Integer>(bounds: Bounds, lower: Pointer<N>, extent: Pointer<N>) -> Result {
    lower.set_exactly(bounds.lower).and(extent.set_exactly(bounds.extent))
}

pub unsafe fn type_get_extent<N: Integer>(
    datatype: MPI_Datatype,
    lower: Pointer<N>,
    extent: Pointer<N>,
) -> Result {
    report(get(datatype)?.layout.bounds(), lower, extent)
}

pub unsafe fn type_get_true_extent<N: Integer>(
    datatype: MPI_Datatype,
    lower: Pointer<N>,
    extent: Pointer<N>,
) -> Result {
    report(get(datatype)?.layout.true_bounds(), lower, extent)
}

pub use {
    type_get_extent as type_get_extent_x, type_get_true_extent as type_get_true_extent_x,
    type_size as type_size_x,
};

unsafe fn refuse_large(datatype: MPI_Datatype) -> Result {
    if get(datatype)?.recipe.as_ref().is_some_and(|recipe| !recipe.large_counts.is_empty()) {
        bail!(MPI_ERR_TYPE, "a large-count constructor made the datatype; use this function's _c form");
    }
    Ok(())
}

pub unsafe fn type_get_envelope(
    datatype: MPI_Datatype,
    integers: Pointer<c_int>,
    addresses: Pointer<c_int>,
    datatypes: Pointer<c_int>,
    combiner: Pointer<c_int>,
) -> Result {
    refuse_large(datatype)?;
    type_get_envelope_c(datatype, integers, addresses, Pointer::new(&mut 0, ""), datatypes, combiner)
}

pub unsafe fn type_get_envelope_c<N: Integer>(
    datatype: MPI_Datatype,
    integers: Pointer<N>,
    addresses: Pointer<N>,
    large_counts: Pointer<N>,
    datatypes: Pointer<N>,
    combiner: Pointer<c_int>,
) -> Result {
    let recipe = get(datatype)?.recipe.as_deref();
    let lengths = recipe.map_or([0; 4], lengths);
    for (result, len) in [integers, addresses, large_counts, datatypes].into_iter().zip(lengths) {
        result.set_exactly(len)?;
    }
    combiner.set(recipe.map_or(MPI_COMBINER_NAMED, |recipe| recipe.combiner))
}

fn lengths(recipe: &Recipe) -> [usize; 4] {
    [recipe.integers.len(), recipe.addresses.len(), recipe.large_counts.len(), recipe.ingredients.len()]
}

pub unsafe fn type_get_contents(
    datatype: MPI_Datatype,
    max_integers: c_int,
    max_addresses: c_int,
    max_datatypes: c_int,
    integers: Pointer<c_int>,
    addresses: Pointer<isize>,
    datatypes: Pointer<MPI_Datatype>,
) -> Result {
    refuse_large(datatype)?;
    type_get_contents_c(
        datatype,
        Number::new(max_integers, "max_integers"),
        Number::new(max_addresses, "max_addresses"),
        Number::new(0, ""),
        Number::new(max_datatypes, "max_datatypes"),
        integers,
        addresses,
        Pointer::new(std::ptr::null_mut(), ""),
        datatypes,
    )
}

pub unsafe fn type_get_contents_c(
    datatype: MPI_Datatype,
    max_integers: Number,
    max_addresses: Number,
    max_large_counts: Number,
    max_datatypes: Number,
    integers: Pointer<c_int>,
    addresses: Pointer<isize>,
    large_counts: Pointer<i64>,
    datatypes: Pointer<MPI_Datatype>,
) -> Result {
    let Some(recipe) = get(datatype)?.recipe.as_deref() else {
        bail!(MPI_ERR_TYPE, "a predefined datatype has no contents");
    };
    for (room, len) in
        [max_integers, max_addresses, max_large_counts, max_datatypes].into_iter().zip(lengths(recipe))
    {
        if room.size()? < len {
            bail!(MPI_ERR_ARG, "{} is {}, but the datatype has {len}", room.name, room.value);
        }
    }
    integers.fill(recipe.integers.iter().copied())?;
    addresses.fill(recipe.addresses.iter().copied())?;
    large_counts.fill(recipe.large_counts.iter().copied())?;
    datatypes.fill(recipe.ingredients.iter().map(|old| recipe.handle_of(*old)).collect::<Result<Vec<_>>>()?)
}

fn search(wanted: impl Fn(Element) -> bool) -> Option<MPI_Datatype> {
    predefined::ALL.iter().find(|(_, _, element)| wanted(*element)).map(|(handle, ..)| *handle)
}

pub fn type_match_size(class: c_int, size: c_int, datatype: Pointer<MPI_Datatype>) -> Result {
    let found = search(|element| match (class, element) {
        (MPI_TYPECLASS_INTEGER, Element::Scalar(scalar @ Scalar::Integer { .. }))
        | (MPI_TYPECLASS_REAL, Element::Scalar(scalar @ Scalar::Real(_)))
        | (MPI_TYPECLASS_COMPLEX, Element::Scalar(scalar @ Scalar::Complex(_))) => {
            scalar.size() == size as usize
        }
        _ => false,
    });
    let Some(found) = found else {
        bail!(MPI_ERR_ARG, "typeclass {class} has no datatype whose size is {size}")
    };
    datatype.set(found)
}

pub unsafe fn type_get_value_index(
    value: MPI_Datatype,
    index: MPI_Datatype,
    pair: Pointer<MPI_Datatype>,
) -> Result {
    get(value).and(get(index))?;
    pair.set(match (value, index) {
        (MPI_SHORT, MPI_INT) => MPI_SHORT_INT,
        (MPI_INT, MPI_INT) => MPI_2INT,
        (MPI_LONG, MPI_INT) => MPI_LONG_INT,
        (MPI_FLOAT, MPI_INT) => MPI_FLOAT_INT,
        (MPI_DOUBLE, MPI_INT) => MPI_DOUBLE_INT,
        (MPI_LONG_DOUBLE, MPI_INT) => MPI_LONG_DOUBLE_INT,
        (MPI_INTEGER, MPI_INTEGER) => MPI_2INTEGER,
        (MPI_REAL, MPI_REAL) => MPI_2REAL,
        (MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION) => MPI_2DOUBLE_PRECISION,
        _ => MPI_DATATYPE_NULL,
    })
}

pub fn get_address(location: *mut u8, address: Pointer<isize>) -> Result {
    address.set(location.expose_provenance() as isize)
}

pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub fn aint_diff(a: isize, b: isize) -> isize {
    a.wrapping_sub(b)
}
