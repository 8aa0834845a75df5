//! The predefined datatypes. Fortran's have the sizes that gfortran gives them by default.

use rankwire_datatype::Float::{Double, Half, Quad, Single};
use rankwire_datatype::Scalar::{Complex, Logical, Real};
use rankwire_datatype::{Element, Float, Scalar, TypeCode};

use crate::abi::*;

const fn signed(size: u8) -> Scalar {
    Scalar::integer(size, true)
}

const fn unsigned(size: u8) -> Scalar {
    Scalar::integer(size, false)
}

const INT: Scalar = signed(4);
const LONG: Scalar = Scalar::Integer { size: size_of::<libc::c_long>() as u8, signed: true, external: 4 };

macro_rules! predefined {
    (scalars { $($($scalar_name:ident)+ => $scalar:expr,)* } pairs { $($($pair_name:ident)+ => $pair:expr,)* }) => {
        &[
            $($(($scalar_name, stringify!($scalar_name), Element::Scalar($scalar)),)+)*
            $($(($pair_name, stringify!($pair_name), Element::Pair($pair.0, $pair.1)),)+)*
        ]
    };
}

/// Where several handles mean the same, searches by meaning find the first.
pub const ALL: &[(MPI_Datatype, &str, Element)] = predefined! {
    scalars {
        MPI_INTEGER1 MPI_INT8_T MPI_SIGNED_CHAR => signed(1),
        MPI_INTEGER2 MPI_INT16_T MPI_SHORT => signed(2),
        MPI_INTEGER4 MPI_INT32_T MPI_INT MPI_INTEGER MPI_WCHAR => INT,
        MPI_INTEGER8 MPI_INT64_T MPI_LONG_LONG MPI_COUNT MPI_OFFSET MPI_AINT => signed(8),
        MPI_INTEGER16 => signed(16),
        MPI_UINT8_T MPI_UNSIGNED_CHAR MPI_BYTE MPI_PACKED MPI_CHARACTER => unsigned(1),
        MPI_UINT16_T MPI_UNSIGNED_SHORT => unsigned(2),
        MPI_UINT32_T MPI_UNSIGNED => unsigned(4),
        MPI_UINT64_T MPI_UNSIGNED_LONG_LONG => unsigned(8),
        MPI_CHAR => Scalar::integer(1, c_char::MIN != 0),
        MPI_LONG => LONG,
        MPI_UNSIGNED_LONG => Scalar::Integer { size: LONG.size() as u8, signed: false, external: 4 },
        MPI_LOGICAL1 MPI_C_BOOL MPI_CXX_BOOL => Logical(1),
        MPI_LOGICAL2 => Logical(2),
        MPI_LOGICAL4 MPI_LOGICAL => Logical(4),
        MPI_LOGICAL8 => Logical(8),
        MPI_LOGICAL16 => Logical(16),
        MPI_REAL2 => Real(Half),
        MPI_REAL4 MPI_FLOAT MPI_REAL => Real(Single),
        MPI_REAL8 MPI_DOUBLE MPI_DOUBLE_PRECISION => Real(Double),
        MPI_REAL16 => Real(Quad),
        MPI_LONG_DOUBLE => Real(Float::LONG_DOUBLE),
        MPI_COMPLEX4 => Complex(Half),
        MPI_COMPLEX8 MPI_C_FLOAT_COMPLEX MPI_CXX_FLOAT_COMPLEX MPI_COMPLEX => Complex(Single),
        MPI_COMPLEX16 MPI_C_DOUBLE_COMPLEX MPI_CXX_DOUBLE_COMPLEX MPI_DOUBLE_COMPLEX => Complex(Double),
        MPI_COMPLEX32 => Complex(Quad),
        MPI_C_LONG_DOUBLE_COMPLEX MPI_CXX_LONG_DOUBLE_COMPLEX => Complex(Float::LONG_DOUBLE),
    }
    pairs {
        MPI_SHORT_INT => (signed(2), INT),
        MPI_2INT MPI_2INTEGER => (INT, INT),
        MPI_LONG_INT => (LONG, INT),
        MPI_FLOAT_INT => (Real(Single), INT),
        MPI_DOUBLE_INT => (Real(Double), INT),
        MPI_LONG_DOUBLE_INT => (Real(Float::LONG_DOUBLE), INT),
        MPI_2REAL => (Real(Single), Real(Single)),
        MPI_2DOUBLE_PRECISION => (Real(Double), Real(Double)),
    }
};

/// How many places there are for predefined types.
pub const RANGE: usize = 256;

/// The place of a predefined type. Other handles have one too, so a table keeps the handle to compare with.
#[inline(always)]
pub const fn index(handle: MPI_Datatype) -> usize {
    crate::face::type_index(handle.0 as _) as usize
}

/// The size of a predefined scalar type.
#[inline(always)]
pub fn scalar_size(handle: MPI_Datatype) -> Option<usize> {
    static SIZES: [(MPI_Datatype, u8); RANGE] = {
        // No handle has the place of another, so `MPI_BYTE` marks a place as empty.
        let (mut sizes, mut rest) = ([(MPI_BYTE, 0); RANGE], ALL);
        while let [(handle, _, element), tail @ ..] = rest {
            if let Element::Scalar(scalar) = element {
                sizes[index(*handle)] = (*handle, scalar.size() as u8);
            }
            rest = tail;
        }
        sizes
    };
    let (known, size) = SIZES[index(handle)];
    (known == handle).then_some(size.into())
}

/// What a predefined scalar type holds.
#[inline(always)]
pub fn scalar(handle: MPI_Datatype) -> Option<Scalar> {
    static SCALARS: [Scalar; RANGE] = {
        let (mut scalars, mut rest) = ([INT; RANGE], ALL);
        while let [(handle, _, element), tail @ ..] = rest {
            if let Element::Scalar(scalar) = element {
                scalars[index(*handle)] = *scalar;
            }
            rest = tail;
        }
        scalars
    };
    scalar_size(handle).map(|_| SCALARS[index(handle)])
}

/// The code of a predefined type. Any other matches anything.
#[cold]
pub fn code(handle: MPI_Datatype) -> TypeCode {
    static CODES: [TypeCode; RANGE] = {
        let (mut codes, mut rest) = ([TypeCode::ANY; RANGE], ALL);
        while let [(handle, name, _), tail @ ..] = rest {
            codes[index(*handle)] = TypeCode::named(name);
            rest = tail;
        }
        codes
    };
    if handle.is_made() { TypeCode::ANY } else { CODES[index(handle)] }
}
