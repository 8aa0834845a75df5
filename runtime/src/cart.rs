//! Cartesian grids of ranks.

use rankwire_p2p::{Error, ErrorKind, NULL_RANK};

/// A grid whose ranks are in row-major order: the last coordinate changes fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cart {
    dims: Vec<i32>,
    periods: Vec<bool>,
}

impl Cart {
    /// A grid with these extents. It wraps around in the dimensions marked in `periods`.
    pub fn new(dims: &[i32], periods: &[bool]) -> Result<Self, Error> {
        if dims.iter().any(|&extent| extent < 1) {
            return Err(invalid(format!("a grid of {dims:?} has an extent below 1")));
        }
        if product(dims.iter().copied()).is_none() {
            return Err(invalid(format!("a grid of {dims:?} has more than {} ranks", i32::MAX)));
        }
        let cart = Self { dims: dims.into(), periods: periods.into() };
        cart.require_one_each(periods.len(), "periods")?;
        Ok(cart)
    }

    /// The extent of each dimension.
    pub fn dims(&self) -> &[i32] {
        &self.dims
    }

    /// Whether each dimension wraps around.
    pub fn periods(&self) -> &[bool] {
        &self.periods
    }

    /// The number of ranks.
    pub fn size(&self) -> i32 {
        self.dims.iter().product()
    }

    /// Where a rank is.
    pub fn coords(&self, rank: i32) -> Result<Vec<i32>, Error> {
        let mut stride = self.size();
        if !(0..stride).contains(&rank) {
            let message = format!("rank {rank} is not in a grid of {:?}", self.dims);
            return Err(Error::new(ErrorKind::InvalidRank, message));
        }
        let coordinate = |extent| {
            stride /= extent;
            rank / stride % extent
        };
        Ok(self.dims.iter().map(coordinate).collect())
    }

    /// The rank at `coords`, which may lie outside the grid where it wraps around.
    pub fn rank(&self, coords: &[i32]) -> Result<i32, Error> {
        self.require_one_each(coords.len(), "coordinates")?;
        coords.iter().enumerate().try_fold(0, |rank, (dim, &coordinate)| {
            let inside = self.wrap(dim, coordinate.into()).ok_or_else(|| {
                let dims = &self.dims;
                invalid(format!(
                    "{coords:?} is outside a grid of {dims:?}, whose dimension {dim} does not wrap"
                ))
            })?;
            Ok(rank * self.dims[dim] + inside)
        })
    }

    /// The source and destination for `rank` when all send `distance` along `dim`. Past an edge
    /// that does not wrap lies [`NULL_RANK`].
    pub fn shift(&self, rank: i32, dim: usize, distance: i32) -> Result<(i32, i32), Error> {
        let here = *self.coords(rank)?.get(dim).ok_or_else(|| {
            invalid(format!("a grid of {:?} has no dimension {dim}; the first is 0", self.dims))
        })?;
        let stride = self.stride(dim);
        let at = |offset: i64| {
            self.wrap(dim, i64::from(here) + offset).map_or(NULL_RANK, |there| rank + (there - here) * stride)
        };
        Ok((at(-i64::from(distance)), at(distance.into())))
    }

    /// The slice through `rank` that has the dimensions marked in `keep`, and its ranks in order.
    pub(crate) fn slice(&self, rank: i32, keep: &[bool]) -> Result<(Self, impl Iterator<Item = i32>), Error> {
        self.require_one_each(keep.len(), "flags")?;
        let (mut slice, mut origin) = (Self { dims: Vec::new(), periods: Vec::new() }, self.coords(rank)?);
        // For each dimension that is kept, its extent and the distance in ranks of one step along it.
        let mut axes = Vec::new();
        for dim in (0..keep.len()).filter(|&dim| keep[dim]) {
            slice.dims.push(self.dims[dim]);
            slice.periods.push(self.periods[dim]);
            axes.push((self.dims[dim], self.stride(dim)));
            origin[dim] = 0;
        }
        let origin = self.rank(&origin)?;
        let ranks = (0..slice.size()).map(move |inner| {
            let step = |(rank, rest), &(extent, stride)| (rank + rest % extent * stride, rest / extent);
            axes.iter().rev().fold((origin, inner), step).0
        });
        Ok((slice, ranks))
    }

    fn stride(&self, dim: usize) -> i32 {
        self.dims[dim + 1..].iter().product()
    }

    fn wrap(&self, dim: usize, coordinate: i64) -> Option<i32> {
        let inside = coordinate.rem_euclid(self.dims[dim].into());
        (inside == coordinate || self.periods[dim]).then_some(inside as i32)
    }

    fn require_one_each(&self, count: usize, what: &str) -> Result<(), Error> {
        if count == self.dims.len() {
            return Ok(());
        }
        Err(invalid(format!("a grid of {:?} needs {} {what}, not {count}", self.dims, self.dims.len())))
    }
}

/// Replaces the zeros in `dims` so that the grid has `size` ranks. The new extents are as close to
/// each other as can be, the largest first.
pub fn dims_create(size: i32, dims: &mut [i32]) -> Result<(), Error> {
    if size < 1 || dims.iter().any(|&extent| extent < 0) {
        return Err(invalid(format!("a grid of {dims:?} for {size} ranks has a negative extent or no rank")));
    }
    let free = dims.iter().filter(|&&extent| extent == 0).count();
    let rest = product(dims.iter().copied().filter(|&extent| extent != 0))
        .filter(|&fixed| size % fixed == 0 && (free > 0 || fixed == size))
        .map(|fixed| size / fixed)
        .ok_or_else(|| {
            invalid(format!("{size} ranks cannot fill a grid of {dims:?}, where 0 is any extent"))
        })?;
    let mut divisors: Vec<_> =
        (1..=rest.isqrt()).filter(|low| rest % low == 0).flat_map(|low| [low, rest / low]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Factoring { count: free, chosen: Vec::new(), best: Vec::new(), spread: i32::MAX };
    search.extend(rest, &divisors[1..]);
    let extents = search.best.into_iter().chain(std::iter::repeat(1));
    dims.iter_mut().filter(|extent| **extent == 0).zip(extents).for_each(|(slot, extent)| *slot = extent);
    Ok(())
}

/// A search for `count` factors with the least spread. Factors of 1 are left out of its lists.
struct Factoring {
    count: usize,
    chosen: Vec<i32>,
    best: Vec<i32>,
    spread: i32,
}

impl Factoring {
    /// Tries the ways to make `rest` from `divisors`, which ascend, with no factor above the last.
    fn extend(&mut self, rest: i32, divisors: &[i32]) {
        let left = self.count - self.chosen.len();
        if rest == 1 {
            let least = self.chosen.last().filter(|_| left == 0).unwrap_or(&1);
            let spread = self.chosen.first().unwrap_or(&1) - least;
            if spread < self.spread {
                (self.best, self.spread) = (self.chosen.clone(), spread);
            }
            return;
        }
        for (index, &factor) in divisors.iter().enumerate() {
            let reaches = || factor.checked_pow(left.min(32) as u32).is_none_or(|most| most >= rest);
            let may_win = self.chosen.first().is_none_or(|largest| largest - factor < self.spread);
            if may_win && rest % factor == 0 && reaches() {
                self.chosen.push(factor);
                self.extend(rest / factor, &divisors[..=index]);
                self.chosen.pop();
            }
        }
    }
}

fn product(mut extents: impl Iterator<Item = i32>) -> Option<i32> {
    extents.try_fold(1, i32::checked_mul)
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
