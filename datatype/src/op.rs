//! MPI's predefined reduction operations, on packed bytes of any alignment.

use std::ops::{Add, Mul, Sub};

use rustc_apfloat::Float as _;
use rustc_apfloat::ieee::{Half, Quad, X87DoubleExtended};

use crate::{Element, Float, Scalar};

/// Sets each element of the second slice to `first op second`.
pub type Kernel = fn(&[u8], &mut [u8]);

/// The loops of one operation on one type of element.
#[derive(Clone, Copy)]
pub struct Kernels {
    /// For a result that replaces the second operand.
    pub in_place: Kernel,
    /// Sets each element of the third slice to `first op second`.
    pub apart: fn(&[u8], &[u8], &mut [u8]),
}

/// A predefined operation. All are commutative, and integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are MPI's")]
pub enum Op {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    MinLoc,
    MaxLoc,
}

/// Evaluates `$body` with `$T` as the Rust type of an integer.
macro_rules! with_integer {
    ($size:expr, $signed:expr, $T:ident => $body:expr) => {
        with_integer!(($size, $signed), $T => $body; 1 i8 u8, 2 i16 u16, 4 i32 u32, 8 i64 u64, 16 i128 u128)
    };
    ($key:expr, $T:ident => $body:expr; $($size:literal $signed:ident $unsigned:ident),*) => {
        match $key {
            $(($size, true) => { type $T = $signed; $body }
              ($size, false) => { type $T = $unsigned; $body })*
            _ => None,
        }
    };
}

/// Evaluates `$body` with `$T` as the Rust type of a floating-point format.
macro_rules! with_float {
    ($format:expr, $T:ident => $body:expr) => {
        with_float!($format, $T => $body;
            Half Soft<Half>, Single f32, Double f64, Extended Soft<X87DoubleExtended>, Quad Soft<Quad>)
    };
    ($format:expr, $T:ident => $body:expr; $($name:ident $type:ty),*) => {
        match $format { $(Float::$name => { type $T = $type; $body })* }
    };
}

macro_rules! kernel {
    ($T:ty, $combine:expr) => {
        Some(Kernels {
            in_place: |input, inout| in_place::<$T>(input, inout, $combine),
            apart: |left, right, result| apart::<$T>(left, right, result, $combine),
        })
    };
}

impl Op {
    /// The loop that applies this operation to `element`, if it is defined there.
    pub fn kernel(self, element: Element) -> Option<Kernel> {
        self.kernels(element).map(|kernels| kernels.in_place)
    }

    /// The same in both forms.
    pub fn kernels(self, element: Element) -> Option<Kernels> {
        match element {
            Element::Scalar(Scalar::Integer { size, signed, .. }) => self.on_integer(size, signed),
            Element::Scalar(Scalar::Logical(size)) => {
                let logical = matches!(self, Self::LogicalAnd | Self::LogicalOr | Self::LogicalXor);
                self.on_integer(size, false).filter(|_| logical)
            }
            Element::Scalar(Scalar::Real(format)) => with_float!(format, T => match self {
                Self::Sum => kernel!(T, |a, b| a + b),
                Self::Product => kernel!(T, |a, b| a * b),
                _ => self.by_order::<T>(),
            }),
            Element::Scalar(Scalar::Complex(format)) => with_float!(format, T => match self {
                Self::Sum => kernel!(T, |a, b| a + b),
                Self::Product => kernel!((T, T), |a, b| (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)),
                _ => None,
            }),
            Element::Pair(value, Scalar::Integer { size: 4, signed: true, .. }) => match value {
                Scalar::Integer { size, signed, .. } => {
                    with_integer!(size, signed, T => self.located::<T, i32>())
                }
                Scalar::Real(format) => with_float!(format, T => self.located::<T, i32>()),
                _ => None,
            },
            Element::Pair(Scalar::Real(Float::Single), Scalar::Real(Float::Single)) => {
                self.located::<f32, f32>()
            }
            Element::Pair(Scalar::Real(Float::Double), Scalar::Real(Float::Double)) => {
                self.located::<f64, f64>()
            }
            Element::Pair(..) => None,
        }
    }

    #[inline(always)]
    fn on_integer(self, size: u8, signed: bool) -> Option<Kernels> {
        if matches!(self, Self::Min | Self::Max) {
            return with_integer!(size, signed, T => self.by_order::<T>());
        }
        // In two's complement the other operations do not depend on the sign.
        with_integer!(size, false, T => match self {
            Self::Sum => kernel!(T, T::wrapping_add),
            Self::Product => kernel!(T, T::wrapping_mul),
            Self::BitAnd => kernel!(T, |a, b| a & b),
            Self::BitOr => kernel!(T, |a, b| a | b),
            Self::BitXor => kernel!(T, |a, b| a ^ b),
            Self::LogicalAnd => kernel!(T, |a, b| T::from(a != 0 && b != 0)),
            Self::LogicalOr => kernel!(T, |a, b| T::from(a != 0 || b != 0)),
            Self::LogicalXor => kernel!(T, |a, b| T::from((a != 0) != (b != 0))),
            _ => None,
        })
    }

    fn by_order<T: Packed + PartialOrd>(self) -> Option<Kernels> {
        match self {
            Self::Min => kernel!(T, |a, b| if a < b { a } else { b }),
            Self::Max => kernel!(T, |a, b| if a > b { a } else { b }),
            _ => None,
        }
    }

    /// Of equal values, the one with the lower index wins.
    fn located<V: Packed + PartialOrd, I: Packed + PartialOrd>(self) -> Option<Kernels> {
        match self {
            Self::MinLoc => kernel!((V, I), |a, b| if a < b { a } else { b }),
            Self::MaxLoc => kernel!((V, I), |a, b| if (b.0, a.1) < (a.0, b.1) { a } else { b }),
            _ => None,
        }
    }
}

/// Defines a loop that uses the widest vectors that this CPU has. Each element is computed by itself, and no
/// multiplication is fused with an addition, so the bits are the same on every CPU.
macro_rules! vectorized {
    (fn $name:ident($($slice:ident: $type:ty),*; $op:ident) $body:block) => {
        #[inline(always)]
        fn $name<T: Packed>($($slice: $type,)* $op: impl Fn(T, T) -> T) {
            #[cfg(target_arch = "x86_64")]
            if $($slice.len() >= 64 &&)* is_x86_feature_detected!("avx2") {
                #[target_feature(enable = "avx2")]
                fn wide<T: Packed>($($slice: $type,)* $op: impl Fn(T, T) -> T) $body
                // SAFETY: the CPU has the feature.
                return unsafe { wide($($slice,)* $op) };
            }
            $body
        }
    };
}

vectorized!(fn in_place(input: &[u8], inout: &mut [u8]; op) {
    for (a, b) in input.chunks_exact(T::SIZE).zip(inout.chunks_exact_mut(T::SIZE)) {
        op(T::load(a), T::load(b)).store(b);
    }
});

vectorized!(fn apart(left: &[u8], right: &[u8], result: &mut [u8]; op) {
    let operands = left.chunks_exact(T::SIZE).zip(right.chunks_exact(T::SIZE));
    for ((a, b), result) in operands.zip(result.chunks_exact_mut(T::SIZE)) {
        op(T::load(a), T::load(b)).store(result);
    }
});

/// A value that is kept in exactly `SIZE` packed bytes.
trait Packed: Copy {
    const SIZE: usize;
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
}

macro_rules! packed_natively {
    ($($T:ty)*) => {$(
        impl Packed for $T {
            const SIZE: usize = size_of::<$T>();

            #[inline(always)]
            fn load(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("SIZE bytes"))
            }

            #[inline(always)]
            fn store(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}
packed_natively!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64);

impl<A: Packed, B: Packed> Packed for (A, B) {
    const SIZE: usize = A::SIZE + B::SIZE;

    fn load(bytes: &[u8]) -> Self {
        (A::load(&bytes[..A::SIZE]), B::load(&bytes[A::SIZE..]))
    }

    fn store(self, bytes: &mut [u8]) {
        self.0.store(&mut bytes[..A::SIZE]);
        self.1.store(&mut bytes[A::SIZE..]);
    }
}

/// A format that Rust has no type for, computed in software.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Soft<F>(F);

macro_rules! packed_as_bits {
    ($($F:ident $Bits:ident),*) => {$(
        impl Packed for Soft<$F> {
            const SIZE: usize = $Bits::SIZE;

            fn load(bytes: &[u8]) -> Self {
                // The mask drops the padding of an x87 number.
                Self($F::from_bits(u128::from($Bits::load(bytes)) & u128::MAX >> (128 - $F::BITS)))
            }

            fn store(self, bytes: &mut [u8]) {
                (self.0.to_bits() as $Bits).store(bytes);
            }
        }
    )*};
}
packed_as_bits!(Half u16, X87DoubleExtended u128, Quad u128);

macro_rules! soft_arithmetic {
    ($($Trait:ident $method:ident),*) => {$(
        impl<F: rustc_apfloat::Float> $Trait for Soft<F> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0).value)
            }
        }
    )*};
}
soft_arithmetic!(Add add, Sub sub, Mul mul);

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies `op` at an odd address.
    fn apply<T: Packed>(op: Op, element: Element, a: T, b: T) -> T {
        let (mut input, mut inout) = (vec![0; T::SIZE + 1], vec![0; T::SIZE + 1]);
        a.store(&mut input[1..]);
        b.store(&mut inout[1..]);
        op.kernel(element).unwrap()(&input[1..], &mut inout[1..]);
        T::load(&inout[1..])
    }

    #[test]
    fn integers_wrap_and_compare_by_their_sign() {
        let byte = |signed| Element::Scalar(Scalar::integer(1, signed));
        assert_eq!(apply(Op::Sum, byte(true), 127i8, 1), -128);
        assert_eq!(apply(Op::Max, byte(true), 0xffu8, 1), 1);
        assert_eq!(apply(Op::Max, byte(false), 0xffu8, 1), 0xff);
        assert_eq!(apply(Op::LogicalXor, byte(false), 2u8, 4), 0);
    }

    #[test]
    fn ties_go_to_the_lower_index() {
        let pair = Element::Pair(Scalar::Real(Float::Double), Scalar::integer(4, true));
        for (a, b) in [((1.0, 3), (1.0, 5)), ((1.0, 5), (1.0, 3))] {
            assert_eq!(apply(Op::MinLoc, pair, a, b), (1.0, 3));
            assert_eq!(apply(Op::MaxLoc, pair, a, b), (1.0, 3));
        }
        assert_eq!(apply(Op::MaxLoc, pair, (2.0, 9), (1.0, 0)), (2.0, 9));
        assert_eq!(apply(Op::MinLoc, pair, (2.0, 0), (1.0, 9)), (1.0, 9));
    }

    #[test]
    fn complex_and_extended_numbers_are_computed_in_full() {
        let complex = Element::Scalar(Scalar::Complex(Float::Single));
        assert_eq!(apply(Op::Product, complex, (1f32, 2f32), (3.0, 4.0)), (-5.0, 10.0));
        let extended = |n: u128| X87DoubleExtended::from_u128(n).value.to_bits();
        let sum =
            apply(Op::Sum, Element::Scalar(Scalar::Real(Float::Extended)), extended(1 << 63), extended(1));
        assert_eq!(sum, extended((1 << 63) + 1));
    }

    #[test]
    fn long_and_short_loops_give_the_same_bits() {
        let floats =
            |step: f32| (0..203).flat_map(|at| (at as f32 * step).sin().to_ne_bytes()).collect::<Vec<_>>();
        let (left, right) = (floats(0.7), floats(1.9));
        let (real, complex) = (Scalar::Real(Float::Single), Scalar::Complex(Float::Single));
        for (op, scalar) in
            [(Op::Sum, real), (Op::Max, real), (Op::Product, complex), (Op::Min, Scalar::integer(2, true))]
        {
            let (kernels, left, right) =
                (op.kernels(Element::Scalar(scalar)).unwrap(), &left[4..], &right[4..]);
            let [mut singly, mut whole, mut apart] = [right; 3].map(<[u8]>::to_vec);
            left.chunks(8)
                .zip(singly.chunks_mut(8))
                .for_each(|(left, right)| (kernels.in_place)(left, right));
            (kernels.in_place)(left, &mut whole);
            (kernels.apart)(left, right, &mut apart);
            assert!(singly != right && whole == singly && apart == singly, "{op:?}");
        }
    }

    #[test]
    fn undefined_combinations_have_no_kernel() {
        let double = Element::Scalar(Scalar::Real(Float::Double));
        assert!(Op::BitAnd.kernel(double).is_none() && Op::MinLoc.kernel(double).is_none());
        assert!(Op::Sum.kernel(Element::Scalar(Scalar::Logical(1))).is_none());
    }
}
