//! Fortran's types as gfortran has them: the datatypes of its kinds, and what the ABI says of it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rankwire_datatype::{Datatype, Element, Float, Scalar};

use crate::abi::*;
use crate::lock;
use crate::object::datatype::Recipe;
use crate::object::info;

/// The kinds of `INTEGER`: their decimal ranges and sizes.
const INTEGERS: [(c_int, u8); 5] = [(2, 1), (4, 2), (9, 4), (18, 8), (38, 16)];

/// The kinds of `REAL`: their decimal precisions and ranges.
const REALS: [(c_int, c_int, Float); 4] = [
    (6, 37, Float::Single),
    (15, 307, Float::Double),
    (18, 4931, Float::LONG_DOUBLE),
    (33, 4931, Float::Quad),
];

/// These types are never freed, so the same question gets the same handle.
fn give(combiner: c_int, integers: &[c_int], scalar: Scalar, new: Pointer<MPI_Datatype>) -> Result {
    static MADE: Mutex<BTreeMap<(c_int, Vec<c_int>), MPI_Datatype>> = Mutex::new(BTreeMap::new());
    let (mut made, question) = (lock(&MADE), (combiner, integers.to_vec()));
    if let Some(known) = made.get(&question) {
        return new.set(*known);
    }
    let mut recipe = Recipe::new(combiner, false);
    recipe.counts(integers);
    recipe.finish(Datatype::of(Element::Scalar(scalar)), new)?;
    made.insert(question, new.get()?);
    Ok(())
}

pub fn type_create_f90_integer(range: c_int, new: Pointer<MPI_Datatype>) -> Result {
    let Some((_, size)) = INTEGERS.into_iter().find(|(most, _)| range != MPI_UNDEFINED && range <= *most)
    else {
        bail!(MPI_ERR_ARG, "no kind of INTEGER has a range of {range}");
    };
    give(MPI_COMBINER_F90_INTEGER, &[range], Scalar::integer(size, true), new)
}

/// `MPI_UNDEFINED` is negative, so every kind has that much.
fn float(precision: c_int, range: c_int) -> Result<Float> {
    if precision == MPI_UNDEFINED && range == MPI_UNDEFINED {
        bail!(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED");
    }
    let Some((.., float)) = REALS.into_iter().find(|kind| precision <= kind.0 && range <= kind.1) else {
        bail!(MPI_ERR_ARG, "no kind of REAL has a precision of {precision} and a range of {range}");
    };
    Ok(float)
}

pub fn type_create_f90_real(precision: c_int, range: c_int, new: Pointer<MPI_Datatype>) -> Result {
    give(MPI_COMBINER_F90_REAL, &[precision, range], Scalar::Real(float(precision, range)?), new)
}

pub fn type_create_f90_complex(precision: c_int, range: c_int, new: Pointer<MPI_Datatype>) -> Result {
    give(MPI_COMBINER_F90_COMPLEX, &[precision, range], Scalar::Complex(float(precision, range)?), new)
}

pub fn abi_get_fortran_info(new: Pointer<MPI_Info>) -> Result {
    let sizes = [("logical", "4"), ("integer", "4"), ("real", "4"), ("double_precision", "8")];
    let optional = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 integer16 \
                    real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";
    let sizes = sizes.map(|(name, size)| (format!("mpi_{name}_size").into(), size.into()));
    let optional = optional.split(' ').map(|name| (format!("mpi_{name}_supported").into(), "true".into()));
    info::create(sizes.into_iter().chain(optional).collect(), new)
}

pub unsafe fn abi_get_fortran_booleans(
    size: c_int,
    truth: *mut u8,
    falsity: *mut u8,
    is_set: Pointer<c_int>,
) -> Result {
    if ![1, 2, 4, 8, 16].contains(&size) {
        bail!(MPI_ERR_ARG, "logical_size is {size}, but a LOGICAL has 1, 2, 4, 8 or 16 bytes");
    }
    let one = if cfg!(target_endian = "little") { 0 } else { size - 1 };
    Pointer::new(truth, "logical_true").fill((0..size).map(|byte| (byte == one).into()))?;
    Pointer::new(falsity, "logical_false").fill((0..size).map(|_| 0))?;
    is_set.set(1)
}

/// The standard lets a program tell these things only to a library that does not know them.
fn known() -> Result {
    bail!(MPI_ERR_ABI, "the library has gfortran's types built in, and they cannot be changed")
}

pub fn abi_set_fortran_info(_info: MPI_Info) -> Result {
    known()
}

pub fn abi_set_fortran_booleans(_size: c_int, _truth: *mut u8, _falsity: *mut u8) -> Result {
    known()
}
