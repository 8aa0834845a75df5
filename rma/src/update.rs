//! What an accumulate does to each element.

use rankwire_datatype::op::{Kernel, Op};
use rankwire_datatype::{Element, Float, Scalar};

/// What becomes of an element at the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It stays, and is only read.
    Keep,
    /// The operand takes its place.
    Replace,
    /// It is combined with the operand.
    Combine(Op),
}

/// An [`Action`] on elements of a type for which it is defined.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub(crate) action: Action,
    pub(crate) element: Element,
    pub(crate) kernel: Kernel,
}

/// The places in these lists are the codes on the wire.
const ACTIONS: [Action; 14] = {
    use Action::Combine;
    use Op::*;
    [
        Action::Keep,
        Action::Replace,
        Combine(Sum),
        Combine(Product),
        Combine(Min),
        Combine(Max),
        Combine(BitAnd),
        Combine(BitOr),
        Combine(BitXor),
        Combine(LogicalAnd),
        Combine(LogicalOr),
        Combine(LogicalXor),
        Combine(MinLoc),
        Combine(MaxLoc),
    ]
};
const FLOATS: [Float; 5] = [Float::Half, Float::Single, Float::Double, Float::Extended, Float::Quad];
/// Each of the five kinds of scalars comes in five sizes.
const SIZES: u16 = 5;
const SCALARS: u16 = 5 * SIZES;

fn encode(scalar: Scalar) -> u16 {
    let place = |format| FLOATS.iter().position(|&known| known == format).unwrap_or(0) as u16;
    match scalar {
        Scalar::Integer { size, signed, .. } => u16::from(signed) * SIZES + size.ilog2() as u16,
        Scalar::Logical(size) => 2 * SIZES + size.ilog2() as u16,
        Scalar::Real(format) => 3 * SIZES + place(format),
        Scalar::Complex(format) => 4 * SIZES + place(format),
    }
}

fn decode(code: u16) -> Option<Scalar> {
    let (size, format) = (1 << (code % SIZES), FLOATS[usize::from(code % SIZES)]);
    match code / SIZES {
        kind @ (0 | 1) => Some(Scalar::integer(size, kind == 1)),
        2 => Some(Scalar::Logical(size)),
        3 => Some(Scalar::Real(format)),
        4 => Some(Scalar::Complex(format)),
        _ => None,
    }
}

impl Update {
    /// `None` if the action is not defined on such elements.
    #[inline]
    pub fn new(action: Action, element: Element) -> Option<Self> {
        let kernel: Kernel = match action {
            Action::Keep => |_, _| {},
            Action::Replace => |operand, memory| memory.copy_from_slice(operand),
            Action::Combine(op) => op.kernel(element)?,
        };
        Some(Self { action, element, kernel })
    }

    /// The packed size of an element.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        match self.element {
            Element::Scalar(scalar) => scalar.size(),
            Element::Pair(value, index) => value.size() + index.size(),
        }
    }

    pub(crate) fn code(&self) -> u16 {
        let element = match self.element {
            Element::Scalar(scalar) => encode(scalar),
            Element::Pair(value, index) => encode(value) + SCALARS * (1 + encode(index)),
        };
        let action = ACTIONS.iter().position(|&known| known == self.action).expect("all actions are listed");
        element * ACTIONS.len() as u16 + action as u16
    }

    pub(crate) fn from_code(code: u16) -> Option<Self> {
        let (element, action) = (code / ACTIONS.len() as u16, ACTIONS[usize::from(code) % ACTIONS.len()]);
        let value = decode(element % SCALARS)?;
        let element = match element / SCALARS {
            0 => Element::Scalar(value),
            index => Element::Pair(value, decode(index - 1)?),
        };
        Self::new(action, element)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_that_is_accepted_is_that_of_its_update() {
        let accepted = (0..=u16::MAX).filter_map(|code| Some((code, Update::from_code(code)?)));
        assert!(accepted.inspect(|(code, update)| assert_eq!(update.code(), *code)).count() > 1000);
    }
}
