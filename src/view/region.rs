//! Where a view's elements are. A region is only addresses: the views say who may use them.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use rankwire_runtime::Buffer;
use rankwire_runtime::datatype::{Datatype, Element, Scalar};

use crate::buffer::element_size;
use crate::{Error, Result};

/// A box of elements within one slice. No two indexes name the same element, and the last stride is 1.
#[derive(Clone, Copy)]
pub(super) struct Region<T, const N: usize> {
    first: *mut T,
    pub shape: [usize; N],
    strides: [usize; N],
}

impl<T: Pod, const N: usize> Region<T, N> {
    /// All of `data`, as a row-major array.
    pub fn new(data: *mut [T], shape: [usize; N]) -> Result<Self> {
        const { assert!(1 <= N && N <= 32 && element_size::<T>() != 0, "a view has 1 to 32 dimensions") };
        let mut strides = [0; N];
        let len = (0..N).rev().try_fold(1_usize, |stride, dimension| {
            strides[dimension] = stride;
            stride.checked_mul(shape[dimension])
        });
        if len != Some(data.len()) {
            return Err(Error::invalid_argument(format!(
                "{} elements are not an array of {shape:?}",
                data.len()
            )));
        }
        Ok(Self { first: data.cast(), shape, strides })
    }

    pub fn slice(self, ranges: &[Range<usize>; N]) -> Result<Self> {
        if ranges.iter().zip(self.shape).any(|(range, len)| range.start > range.end || range.end > len) {
            return Err(Error::invalid_argument(format!(
                "{ranges:?} is not within a view of {:?}",
                self.shape
            )));
        }
        // Only the start of an empty region, which is never used, can lie outside the slice.
        let step = |first: *mut T, (range, stride): (&Range<usize>, usize)| {
            first.wrapping_add(range.start.wrapping_mul(stride))
        };
        let first = ranges.iter().zip(self.strides).fold(self.first, step);
        Ok(Self { first, shape: ranges.each_ref().map(Range::len), ..self })
    }

    /// The address of an element. It panics if there is none at `index`.
    #[inline]
    #[track_caller]
    pub fn element(&self, index: [usize; N]) -> *mut T {
        let is_inside = (0..N).all(|dimension| index[dimension] < self.shape[dimension]);
        assert!(is_inside, "index {index:?} is not within a view of {:?}", self.shape);
        self.first.wrapping_add((0..N).map(|dimension| index[dimension] * self.strides[dimension]).sum())
    }

    pub fn len(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    pub fn buffer(&self) -> Buffer {
        let (size, len) = (size_of::<T>(), self.len());
        if len == 0 {
            return Buffer::EMPTY;
        }
        let whole = Buffer::contiguous(self.first.cast(), len * size);
        let span: usize = (0..N).map(|dimension| (self.shape[dimension] - 1) * self.strides[dimension]).sum();
        if span + 1 == len {
            return whole;
        }
        let row =
            Datatype::of(Element::Scalar(Scalar::integer(1, false))).contiguous(self.shape[N - 1] * size);
        let layout =
            (0..N - 1).rev().filter(|&dimension| self.shape[dimension] > 1).fold(row, |inner, dimension| {
                inner?.vector(self.shape[dimension], 1, (self.strides[dimension] * size) as isize)
            });
        Buffer { layout: Some(Arc::new(layout.expect("a part of a slice fits in an address"))), ..whole }
    }
}

impl<T: Pod> Region<T, 2> {
    pub fn strided(data: *mut [T], count: usize, block: usize, stride: usize) -> Result<Self> {
        const { element_size::<T>() };
        let end = count.checked_sub(1).map_or(Some(0), |last| last.checked_mul(stride)?.checked_add(block));
        let problem = if stride < block {
            "overlap".into()
        } else if end.is_none_or(|end| end > data.len()) {
            format!("do not fit in {} elements", data.len())
        } else {
            return Ok(Self { first: data.cast(), shape: [count, block], strides: [stride, 1] });
        };
        Err(Error::invalid_argument(format!("{count} blocks of {block} with a stride of {stride} {problem}")))
    }

    /// The address of a row. It panics if there is none at `index`.
    #[inline]
    #[track_caller]
    pub fn row(&self, index: usize) -> *mut [T] {
        assert!(index < self.shape[0], "row {index} is not within a view of {:?}", self.shape);
        let first = if self.shape[1] == 0 { std::ptr::dangling_mut() } else { self.element([index, 0]) };
        std::ptr::slice_from_raw_parts_mut(first, self.shape[1])
    }
}
