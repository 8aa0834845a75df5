//! Cartesian grids of ranks.

use std::ops::Deref;

use rankwire_runtime::{Call, Cart, dims_create};

use crate::{Communicator, Error, Result};

/// A communicator whose ranks form an `N`-dimensional grid, in row-major order.
///
/// ```
/// # rankwire::run_local(4, |world| {
/// let grid = world.grid([0, 0], [false, false])?;
/// assert_eq!(grid.dims(), [2, 2]);
/// // Each rank passes a value one step to the right. At the edges the neighbour is `None`.
/// let (left, right) = grid.shift(1, 1)?;
/// let mut halo = -1.0;
/// grid.send_recv(right, 0, &1.0, left, 0, &mut halo)?;
/// assert_eq!(halo, if grid.coords()[1] == 0 { -1.0 } else { 1.0 });
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Grid<const N: usize> {
    communicator: Communicator,
    dims: [usize; N],
    coords: [usize; N],
}

impl Communicator {
    /// A new communicator that arranges all of these ranks in a grid. It is a collective.
    ///
    /// Zeros in `dims` are chosen for you, as close to each other as can be. The grid wraps around
    /// in the dimensions that are `periodic`.
    #[track_caller]
    pub fn grid<const N: usize>(&self, dims: [usize; N], periodic: [bool; N]) -> Result<Grid<N>> {
        let size = self.size();
        let unfit = || Error::invalid_argument(format!("{size} ranks cannot fill a grid of {dims:?}"));
        if dims.iter().any(|&extent| extent > size) {
            return Err(unfit());
        }
        let mut extents = dims.map(|extent| extent as i32);
        dims_create(self.raw.size(), &mut extents)?;
        let cart = Cart::new(&extents, &periodic)?;
        let coords = cart.coords(self.raw.rank())?;
        let raw = self.raw.cart_create(cart, &Call::here("grid"))?.ok_or_else(unfit)?;
        Ok(Grid {
            communicator: Self::new(raw),
            dims: extents.map(|extent| extent as usize),
            coords: std::array::from_fn(|dimension| coords[dimension] as usize),
        })
    }
}

impl<const N: usize> Grid<N> {
    fn cart(&self) -> &Cart {
        self.raw.cart().expect("the communicator was made with a grid")
    }

    /// The number of ranks along each dimension.
    pub fn dims(&self) -> [usize; N] {
        self.dims
    }

    /// Where this rank is.
    pub fn coords(&self) -> [usize; N] {
        self.coords
    }

    /// The rank that is `offset` away from this one, or `None` past an edge that does not wrap.
    pub fn neighbor(&self, offset: [isize; N]) -> Option<usize> {
        (0..N).try_fold(0, |rank, dimension| {
            let wanted = self.coords[dimension] as i128 + offset[dimension] as i128;
            let inside = wanted.rem_euclid(self.dims[dimension] as i128);
            let exists = inside == wanted || self.cart().periods()[dimension];
            exists.then(|| rank * self.dims[dimension] + inside as usize)
        })
    }

    /// The source and the destination for this rank, when all send `distance` along `dimension`.
    /// Past an edge that does not wrap lies `None`, the null peer.
    pub fn shift(&self, dimension: usize, distance: i32) -> Result<(Option<usize>, Option<usize>)> {
        let (source, destination) = self.cart().shift(self.raw.rank(), dimension, distance)?;
        Ok((source.try_into().ok(), destination.try_into().ok()))
    }
}

impl<const N: usize> Deref for Grid<N> {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}
