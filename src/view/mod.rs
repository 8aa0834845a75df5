//! Parts of an array that are not contiguous, as buffers.

mod region;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use bytemuck::Pod;
use rankwire_runtime::Buffer;

use self::region::Region;
use crate::buffer::sealed::{Readable, Writable};
use crate::buffer::typed;
use crate::{Error, RecvBuffer, Result, SendBuffer};

/// A box within an `N`-dimensional array, such as a column or a face, to send or to read.
///
/// Arrays are row-major: the last index changes fastest. A view travels as its elements in that
/// order, so the other end may use a slice or a view of any shape.
///
/// ```
/// use rankwire::View;
///
/// let cells = [1, 2, 3, 4, 5, 6];
/// assert_eq!(View::new(&cells, [2, 3])?.slice([0..2, 1..2])?.to_vec(), [2, 5]);
/// assert_eq!(View::strided(&cells, 3, 1, 2)?.to_vec(), [1, 3, 5]);
/// # Ok::<(), rankwire::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a, T, const N: usize> {
    region: Region<T, N>,
    borrow: PhantomData<&'a [T]>,
}

/// As [`View`], to receive into or to change. [`ViewMut::split`] gives several of one array at once.
pub struct ViewMut<'a, T, const N: usize> {
    region: Region<T, N>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a view is a shared borrow of its elements.
unsafe impl<T: Sync, const N: usize> Send for View<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for View<'_, T, N> {}
// SAFETY: a mutable view is an exclusive borrow of its elements.
unsafe impl<T: Send, const N: usize> Send for ViewMut<'_, T, N> {}
// SAFETY: a shared reference to it only reads them.
unsafe impl<T: Sync, const N: usize> Sync for ViewMut<'_, T, N> {}

impl<'a, T: Pod, const N: usize> View<'a, T, N> {
    fn of(region: Region<T, N>) -> Self {
        Self { region, borrow: PhantomData }
    }

    /// All of `data`, which must have exactly the elements of an array of `shape`.
    pub fn new(data: &'a [T], shape: [usize; N]) -> Result<Self> {
        Region::new(std::ptr::from_ref(data).cast_mut(), shape).map(Self::of)
    }

    /// The part that has these indexes in each dimension.
    pub fn slice(self, ranges: [Range<usize>; N]) -> Result<Self> {
        self.region.slice(&ranges).map(Self::of)
    }

    /// The length of each dimension.
    pub fn shape(&self) -> [usize; N] {
        self.region.shape
    }

    /// A copy of the elements, in the order in which they travel.
    pub fn to_vec(&self) -> Vec<T> {
        let mut elements = vec![T::zeroed(); self.region.len()];
        let target = Buffer::of_mut(bytemuck::cast_slice_mut(&mut elements));
        // SAFETY: the view borrows its elements, and the vector is as long.
        unsafe { self.region.buffer().copy_to(&target, target.len) };
        elements
    }
}

impl<'a, T: Pod> View<'a, T, 2> {
    /// `count` rows of `block` elements, which start `stride` elements apart from the start of `data`.
    pub fn strided(data: &'a [T], count: usize, block: usize, stride: usize) -> Result<Self> {
        Region::strided(std::ptr::from_ref(data).cast_mut(), count, block, stride).map(Self::of)
    }

    /// One row. Like indexing, it panics if there is no such row.
    #[inline]
    #[track_caller]
    pub fn row(&self, index: usize) -> &'a [T] {
        // SAFETY: the row's elements are among those that the view borrows.
        unsafe { &*self.region.row(index) }
    }
}

impl<'a, T: Pod, const N: usize> ViewMut<'a, T, N> {
    fn of(region: Region<T, N>) -> Self {
        Self { region, borrow: PhantomData }
    }

    /// All of `data`, which must have exactly the elements of an array of `shape`.
    pub fn new(data: &'a mut [T], shape: [usize; N]) -> Result<Self> {
        Region::new(data, shape).map(Self::of)
    }

    /// The part that has these indexes in each dimension.
    pub fn slice(self, ranges: [Range<usize>; N]) -> Result<Self> {
        self.region.slice(&ranges).map(Self::of)
    }

    /// Several parts at once, so that some can be received into while others are sent or changed.
    /// Parts that overlap are an error.
    ///
    /// ```
    /// use rankwire::ViewMut;
    ///
    /// # rankwire::run_local(1, |world| {
    /// let mut cells = vec![0, 1, 2, 0, 3, 4];
    /// let [mut halo, interior] = ViewMut::new(&mut cells, [2, 3])?.split([[0..2, 0..1], [0..2, 1..3]])?;
    /// let edge = interior.as_view().slice([0..2, 1..2])?;
    /// world.send_recv(0, 0, &edge, 0, 0, &mut halo)?;
    /// assert_eq!(cells, [2, 1, 2, 4, 3, 4]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn split<const K: usize>(self, parts: [[Range<usize>; N]; K]) -> Result<[Self; K]> {
        let mut regions = [self.region; K];
        for (index, part) in parts.iter().enumerate() {
            regions[index] = self.region.slice(part)?;
            let meet = |(a, b): (&Range<usize>, &Range<usize>)| a.start.max(b.start) < a.end.min(b.end);
            if let Some(other) = parts[..index].iter().find(|other| other.iter().zip(part).all(meet)) {
                return Err(Error::invalid_argument(format!("the parts {other:?} and {part:?} overlap")));
            }
        }
        Ok(regions.map(Self::of))
    }

    /// The same elements, to read and to slice.
    pub fn as_view(&self) -> View<'_, T, N> {
        View::of(self.region)
    }

    /// The length of each dimension.
    pub fn shape(&self) -> [usize; N] {
        self.region.shape
    }
}

impl<'a, T: Pod> ViewMut<'a, T, 2> {
    /// `count` rows of `block` elements, which start `stride` elements apart from the start of `data`.
    pub fn strided(data: &'a mut [T], count: usize, block: usize, stride: usize) -> Result<Self> {
        Region::strided(data, count, block, stride).map(Self::of)
    }

    /// One row. Like indexing, it panics if there is no such row.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, index: usize) -> &mut [T] {
        // SAFETY: the row's elements are among those that only this view borrows.
        unsafe { &mut *self.region.row(index) }
    }
}

macro_rules! readable {
    ($view:ident) => {
        impl<T: Pod, const N: usize> Index<[usize; N]> for $view<'_, T, N> {
            type Output = T;

            #[inline]
            #[track_caller]
            fn index(&self, index: [usize; N]) -> &T {
                // SAFETY: the element is among those that the view borrows.
                unsafe { &*self.region.element(index) }
            }
        }

        impl<T: Pod, const N: usize> SendBuffer for $view<'_, T, N> {
            type Element = T;
        }

        impl<T: Pod, const N: usize> Readable for $view<'_, T, N> {
            fn readable(this: &Self) -> Buffer {
                typed::<T>(this.region.buffer())
            }
        }

        impl<T, const N: usize> fmt::Debug for $view<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($view)).field("shape", &self.region.shape).finish_non_exhaustive()
            }
        }
    };
}

readable!(View);
readable!(ViewMut);

impl<T: Pod, const N: usize> IndexMut<[usize; N]> for ViewMut<'_, T, N> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: the element is among those that only this view borrows.
        unsafe { &mut *self.region.element(index) }
    }
}

impl<T: Pod, const N: usize> RecvBuffer for ViewMut<'_, T, N> {}

impl<T: Pod, const N: usize> Writable for ViewMut<'_, T, N> {
    fn writable(this: &mut Self) -> Buffer {
        typed::<T>(this.region.buffer())
    }
}
