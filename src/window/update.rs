//! What an atomic update does, and the numbers that it does it to.

use bytemuck::Pod;
use rankwire_rma::{self as rma, Action};
use rankwire_runtime::datatype::op::Op;
use rankwire_runtime::datatype::{Element, Float, Scalar};

use crate::{Error, Result};

/// How an element and an operand give the element's new value. Integers wrap, and only they have the bitwise ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Update {
    /// The element stays as it is.
    Keep,
    /// The operand takes its place.
    Replace,
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
}

/// One of Rust's integer and floating-point types.
pub trait Number: Pod + sealed::Typed {}

mod sealed {
    pub trait Typed {
        const SCALAR: super::Scalar;
    }
}

macro_rules! numbers {
    ($($($T:ident)+ => $scalar:expr;)*) => {$($(
        impl Number for $T {}
        impl sealed::Typed for $T {
            const SCALAR: Scalar = $scalar;
        }
    )+)*};
}
numbers! {
    u8 u16 u32 u64 u128 usize => Scalar::integer(size_of::<Self>() as u8, false);
    i8 i16 i32 i64 i128 isize => Scalar::integer(size_of::<Self>() as u8, true);
    f32 => Scalar::Real(Float::Single);
    f64 => Scalar::Real(Float::Double);
}

impl Update {
    #[inline]
    pub(super) fn on<T: Number>(self) -> Result<rma::Update> {
        let action = match self {
            Self::Keep => Action::Keep,
            Self::Replace => Action::Replace,
            Self::Sum => Action::Combine(Op::Sum),
            Self::Product => Action::Combine(Op::Product),
            Self::Min => Action::Combine(Op::Min),
            Self::Max => Action::Combine(Op::Max),
            Self::BitAnd => Action::Combine(Op::BitAnd),
            Self::BitOr => Action::Combine(Op::BitOr),
            Self::BitXor => Action::Combine(Op::BitXor),
        };
        let undefined =
            || Error::invalid_argument(format!("{self:?} is not defined on {}", std::any::type_name::<T>()));
        rma::Update::new(action, Element::Scalar(T::SCALAR)).ok_or_else(undefined)
    }
}
