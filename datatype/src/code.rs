//! The type of a message's elements, in one byte of its header.

use std::fmt;

/// The types that may receive each other's messages share a row, as their values look alike. Rust's names come first.
const NAMES: [&[&str]; 26] = [
    &["bytes"],
    &["i8", "MPI_INT8_T", "MPI_SIGNED_CHAR", "MPI_INTEGER1"],
    &["i16", "MPI_INT16_T", "MPI_SHORT", "MPI_INTEGER2"],
    &["i32", "MPI_INT32_T", "MPI_INT", "MPI_INTEGER", "MPI_INTEGER4", "MPI_WCHAR"],
    &[
        "i64",
        "MPI_INT64_T",
        "MPI_LONG",
        "MPI_LONG_LONG",
        "MPI_COUNT",
        "MPI_OFFSET",
        "MPI_AINT",
        "MPI_INTEGER8",
    ],
    &["i128", "MPI_INTEGER16"],
    &["u16", "MPI_UINT16_T", "MPI_UNSIGNED_SHORT"],
    &["u32", "MPI_UINT32_T", "MPI_UNSIGNED"],
    &["u64", "MPI_UINT64_T", "MPI_UNSIGNED_LONG", "MPI_UNSIGNED_LONG_LONG"],
    &["u128"],
    &["f32", "MPI_FLOAT", "MPI_REAL", "MPI_REAL4"],
    &["f64", "MPI_DOUBLE", "MPI_DOUBLE_PRECISION", "MPI_REAL8"],
    &["MPI_CHAR", "MPI_UNSIGNED_CHAR", "MPI_UINT8_T", "MPI_CHARACTER"],
    &["MPI_C_BOOL", "MPI_CXX_BOOL", "MPI_LOGICAL1"],
    &["MPI_LOGICAL2"],
    &["MPI_LOGICAL", "MPI_LOGICAL4"],
    &["MPI_LOGICAL8"],
    &["MPI_LOGICAL16"],
    &["MPI_REAL2"],
    &["MPI_REAL16"],
    &["MPI_LONG_DOUBLE"],
    &["MPI_COMPLEX4"],
    &["MPI_C_FLOAT_COMPLEX", "MPI_CXX_FLOAT_COMPLEX", "MPI_COMPLEX", "MPI_COMPLEX8"],
    &["MPI_C_DOUBLE_COMPLEX", "MPI_CXX_DOUBLE_COMPLEX", "MPI_DOUBLE_COMPLEX", "MPI_COMPLEX16"],
    &["MPI_COMPLEX32"],
    &["MPI_C_LONG_DOUBLE_COMPLEX", "MPI_CXX_LONG_DOUBLE_COMPLEX"],
];

const ROW_BITS: u32 = 5;

/// `==`, which a constant cannot use.
const fn is_same(one: &[u8], other: &[u8]) -> bool {
    match (one, other) {
        ([first, one @ ..], [second, other @ ..]) => *first == *second && is_same(one, other),
        _ => one.is_empty() && other.is_empty(),
    }
}

/// A row of the table of names in the low bits, and a place in that row above them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeCode(pub u8);

impl TypeCode {
    /// Bytes, structs, and whatever is not to be checked.
    pub const ANY: Self = Self(0);

    /// The code of a Rust number type or a predefined datatype, or else [`TypeCode::ANY`].
    pub const fn named(name: &str) -> Self {
        let mut code = u8::MAX;
        while code != 0 {
            if matches!(Self(code).name(), Some(known) if is_same(known.as_bytes(), name.as_bytes())) {
                break;
            }
            code -= 1;
        }
        Self(code)
    }

    const fn row(self) -> usize {
        self.0 as usize % (1 << ROW_BITS)
    }

    const fn name(self) -> Option<&'static str> {
        let (row, place) = (self.row(), (self.0 >> ROW_BITS) as usize);
        if row < NAMES.len() && place < NAMES[row].len() { Some(NAMES[row][place]) } else { None }
    }

    /// Whether a message of one type may be received as the other.
    pub fn suits(self, other: Self) -> bool {
        self.row() == other.row() || self == Self::ANY || other == Self::ANY
    }
}

impl fmt::Display for TypeCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name().unwrap_or("an unknown type"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_a_code_that_suits_only_its_row_and_bytes() {
        let all =
            || NAMES.iter().enumerate().flat_map(|(row, names)| names.iter().map(move |name| (row, *name)));
        for (row, name) in all() {
            assert_eq!(TypeCode::named(name).to_string(), name);
            for (other_row, other) in all() {
                let suits = TypeCode::named(name).suits(TypeCode::named(other));
                assert_eq!(suits, row == other_row || row == 0 || other_row == 0, "{name} and {other}");
            }
        }
        assert_eq!(TypeCode::named("MPI_BYTE"), TypeCode::ANY);
    }
}
