//! Operations on packed elements.

/// An associative operation on packed elements.
pub struct Reduction<F: ?Sized> {
    /// The bytes in one element.
    pub element: usize,
    /// Whether operands may change places. If not, they keep the order of their ranks.
    pub commutative: bool,
    /// `combine(left, right)` stores `left op right` in `right`. The two have one length, of at
    /// least one element. Each starts a whole number of elements into a buffer of the caller's or
    /// one aligned to 16 bytes.
    pub combine: F,
}

/// A reduction with any closure. A reference to a [`Reduction`] turns into one by itself.
pub type AnyReduction<'a> = Reduction<dyn Fn(&[u8], &mut [u8]) + 'a>;

pub type Plain = Reduction<fn(&[u8], &mut [u8])>;

/// For plans that only move bytes.
pub const NO_REDUCTION: Plain = Reduction { element: 1, commutative: true, combine: |_, _| {} };

/// The length of a vote, which is big-endian, so that its bytes compare as it does.
pub const VOTE: usize = 4;

pub const LARGEST: Plain = Reduction {
    element: VOTE,
    commutative: true,
    combine: |left, right| {
        if left > right {
            right.copy_from_slice(left);
        }
    },
};
