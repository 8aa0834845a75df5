//! The datatype, and what can be asked of it.

use crate::element::{Element, Signature};
use crate::layout::Layout;
use crate::shape::Shape;

/// Why a datatype cannot be built.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TypeError {
    /// Its size or one of its bounds overflows.
    #[error("the datatype's size or extent does not fit in an address")]
    TooLarge,
    /// It nests more constructors than the stack is trusted with.
    #[error("the datatype nests more than {MAX_DEPTH} constructors; describe it with one struct instead")]
    TooDeep,
    /// A dimension of an array is inconsistent.
    #[error("dimension {0}: {1}")]
    Dimension(usize, String),
}

pub(crate) const MAX_DEPTH: usize = 1000;

/// A range of displacements from a buffer's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// The lowest displacement.
    pub lower: isize,
    /// The distance from there to the upper bound. It is negative only if a resize made it so.
    pub extent: isize,
}

/// The layout and meaning of one item of a message. Items follow each other at the type's extent.
#[derive(Clone, Debug)]
pub struct Datatype {
    pub(crate) shape: Shape,
    pub(crate) signature: Signature,
    pub(crate) bounds: Bounds,
    pub(crate) true_bounds: Bounds,
    /// Whether `bounds` come from a resize. Such bounds override those of unresized neighbours.
    pub(crate) resized: bool,
    pub(crate) alignment: usize,
    pub(crate) depth: usize,
}

impl Datatype {
    /// The bytes that one item packs into.
    pub fn size(&self) -> usize {
        self.shape.len
    }

    /// The bounds that place consecutive items.
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// The bounds of the bytes that one item touches.
    pub fn true_bounds(&self) -> Bounds {
        self.true_bounds
    }

    /// Where `count` items start, if they are one run of bytes in packed order.
    #[inline]
    pub fn contiguous_at(&self, count: usize) -> Option<isize> {
        if count == 0 || self.size() == 0 {
            return Some(0);
        }
        let abut = count == 1 || self.bounds.extent == self.size() as isize;
        (abut && self.shape.is_run()).then_some(self.shape.offset)
    }

    /// The one element that the type is made of, if it has only one.
    pub fn element(&self) -> Option<Element> {
        self.signature.element()
    }

    /// How many scalars lie in the first `bytes` of packed items. `None` if that ends inside a scalar.
    pub fn scalars_in(&self, bytes: usize) -> Option<usize> {
        if self.size() == 0 { (bytes == 0).then_some(0) } else { self.signature.scalars_in(bytes) }
    }

    /// How many packed bytes the first `scalars` scalars take. `None` on overflow.
    pub fn bytes_of(&self, scalars: usize) -> Option<usize> {
        if self.size() == 0 { Some(0) } else { self.signature.bytes_of(scalars) }
    }

    /// Fills `out` with the packed form of the items at `base`, from packed position `offset` on.
    ///
    /// # Safety
    /// The bytes that the type maps to that packed range must be readable, and apart from `out`.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        let (base, stride) = (base.expose_provenance(), self.bounds.extent);
        // SAFETY: the caller vouches for the memory, and `out` is writable for its length.
        unsafe { self.shape.copy_items::<true>(base, stride, offset, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes`, which belong at packed position `offset`, in the items at `base`.
    ///
    /// # Safety
    /// The bytes that the type maps to that packed range must be writable, and apart from `bytes`.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        let (base, stride, packed) = (base.expose_provenance(), self.bounds.extent, bytes.as_ptr());
        // SAFETY: the caller vouches for the memory, and unpacking only reads `packed`.
        unsafe { self.shape.copy_items::<false>(base, stride, offset, packed.cast_mut(), bytes.len()) }
    }
}

impl Layout for Datatype {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the trait's contract is the method's.
        unsafe { Self::pack(self, base, offset, out) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: as above.
        unsafe { Self::unpack(self, base, offset, bytes) }
    }
}
