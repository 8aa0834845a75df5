//! Operations on packed elements.

/// An associative operation on packed elements.
pub struct Reduction<F: ?Sized> {
    /// The bytes in one element.
    pub element: usize,
    /// Whether operands may change places. If not, they keep the order of their ranks.
    pub commutative: bool,
    /// A [`Combine`], such as a closure.
    pub combine: F,
}

/// Applies an operation. The slices have one length, of at least one element. Each starts a whole number of
/// elements into a buffer of the caller's or one aligned to 16 bytes.
pub trait Combine {
    /// Stores `left op right` in `right`.
    fn combine(&self, left: &[u8], right: &mut [u8]);

    /// Stores it in `result`.
    fn combine_into(&self, left: &[u8], right: &[u8], result: &mut [u8]) {
        result.copy_from_slice(right);
        self.combine(left, result);
    }

    /// What `--strict` compares between ranks.
    fn name(&self) -> &'static str {
        ""
    }
}

impl<F: Fn(&[u8], &mut [u8])> Combine for F {
    #[inline]
    fn combine(&self, left: &[u8], right: &mut [u8]) {
        self(left, right);
    }
}

/// A reduction of any type. A reference to a [`Reduction`] turns into one by itself.
pub type AnyReduction<'a> = Reduction<dyn Combine + 'a>;

/// A reduction that outlives its call.
pub type OwnedReduction = Box<Reduction<dyn Combine + Send + Sync>>;

type Plain = Reduction<fn(&[u8], &mut [u8])>;

/// For collectives that only move bytes.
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
