//! MPI's portable `external32` representation: big-endian, IEEE, with fixed sizes.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert};

use crate::{Datatype, Element, Float, Scalar};

impl Datatype {
    /// The bytes that one item takes in `external32`, at most [`Self::size`].
    pub fn external_size(&self) -> usize {
        self.signature.sum(self.size(), external_size)
    }

    /// The packed bytes after which the type's sequence of scalars repeats, and their size in `external32`. The
    /// conversions take any whole number of these periods, so a large item needs no large temporary.
    pub fn external_period(&self) -> (usize, usize) {
        let (bytes, _) = self.signature.period();
        (bytes, self.signature.sum(bytes, external_size))
    }

    /// Converts in either direction, if the type is all words that differ only in the order of their bytes.
    fn swap_words(&self, from: &[u8], to: &mut [u8], len: usize) -> bool {
        fn swap<const N: usize>(from: &[u8], to: &mut [u8]) {
            for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut::<N>().0) {
                *to = *from;
                if cfg!(target_endian = "little") {
                    to.reverse();
                }
            }
        }
        let Some(Element::Scalar(scalar)) = self.element() else { return false };
        let swap = match scalar.size() / parts(scalar) {
            _ if external_size(scalar) != scalar.size() => return false,
            1 => swap::<1>,
            2 => swap::<2>,
            4 => swap::<4>,
            8 => swap::<8>,
            _ => return false,
        };
        swap(&from[..len], &mut to[..len]);
        true
    }

    /// Converts whole packed items to `external32`.
    ///
    /// # Panics
    /// If `external` is too short for them.
    pub fn to_external(&self, mut packed: &[u8], mut external: &mut [u8]) {
        if self.swap_words(packed, external, packed.len()) {
            return;
        }
        self.signature.for_each(packed.len(), &mut |scalar| {
            let from = packed.split_off(..scalar.size()).expect("whole items");
            let to = external.split_off_mut(..external_size(scalar)).expect("room for the items");
            let parts = parts(scalar);
            for (from, to) in from.chunks(from.len() / parts).zip(to.chunks_mut(to.len() / parts)) {
                let mut bits = from_native(from);
                if is_extended(scalar) {
                    let wide: Quad = X87DoubleExtended::from_bits(bits & EXTENDED).convert(&mut false).value;
                    bits = wide.to_bits();
                }
                to.copy_from_slice(&bits.to_be_bytes()[16 - to.len()..]);
            }
        });
    }

    /// Fills `packed`, which holds whole items, from `external32`.
    ///
    /// # Panics
    /// If `external` is too short for them.
    pub fn from_external(&self, mut external: &[u8], mut packed: &mut [u8]) {
        if self.swap_words(external, packed, packed.len()) {
            return;
        }
        self.signature.for_each(packed.len(), &mut |scalar| {
            let from = external.split_off(..external_size(scalar)).expect("enough bytes for the items");
            let to = packed.split_off_mut(..scalar.size()).expect("whole items");
            let parts = parts(scalar);
            for (from, to) in from.chunks(from.len() / parts).zip(to.chunks_mut(to.len() / parts)) {
                let negative = matches!(scalar, Scalar::Integer { signed: true, .. }) && from[0] >= 0x80;
                let sign = if negative { u128::MAX } else { 0 };
                let mut bits = from.iter().fold(sign, |bits, &byte| bits << 8 | u128::from(byte));
                if is_extended(scalar) {
                    let narrow: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
                    bits = narrow.to_bits();
                }
                to.copy_from_slice(&bits.to_ne_bytes()[low_bytes(to.len())]);
            }
        });
    }
}

/// The bits of an x87 number; the rest of its 16 bytes are padding.
const EXTENDED: u128 = (1 << 80) - 1;

fn external_size(scalar: Scalar) -> usize {
    if let Scalar::Integer { external, .. } = scalar { external.into() } else { scalar.size() }
}

fn parts(scalar: Scalar) -> usize {
    if matches!(scalar, Scalar::Complex(_)) { 2 } else { 1 }
}

fn is_extended(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Real(Float::Extended) | Scalar::Complex(Float::Extended))
}

/// Where a `u128` keeps its `len` least significant bytes.
fn low_bytes(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "little") { 0..len } else { 16 - len..16 }
}

fn from_native(bytes: &[u8]) -> u128 {
    let mut wide = [0; 16];
    wide[low_bytes(bytes.len())].copy_from_slice(bytes);
    u128::from_ne_bytes(wide)
}
