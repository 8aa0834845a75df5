//! Parts of multi-dimensional arrays: subarrays and distributed arrays.

use crate::{Bounds, Datatype, TypeError};

/// Which index of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of a subarray: `len` indices from `start` on, out of `size`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The array's size.
    pub size: usize,
    /// The first index taken.
    pub start: usize,
    /// How many are taken.
    pub len: usize,
}

/// How the indices of one dimension are dealt to processes.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// Not at all.
    Whole,
    /// One block each, by default the shortest that covers the dimension.
    Block(Option<usize>),
    /// Blocks in turn, by default of one index.
    Cyclic(Option<usize>),
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// The array's size.
    pub size: usize,
    /// How it is dealt.
    pub distribution: Distribution,
    /// The process grid's size.
    pub processes: usize,
}

impl Datatype {
    /// A box within an array of this type. Its extent is the whole array's.
    pub fn subarray(&self, windows: &[Window], order: Order) -> Result<Self, TypeError> {
        self.array(windows.len(), order, |row, dimension| {
            let Window { size, start, len } = windows[dimension];
            if start.checked_add(len).is_none_or(|end| end > size) {
                let problem = format!("{len} elements from index {start} do not fit in {size}");
                return Err(TypeError::Dimension(dimension, problem));
            }
            Ok((Self::joined([(row.index(start)?, len, row)])?, size))
        })
    }

    /// The share of an array that `rank` holds in a row-major process grid. Its extent is the whole array's.
    pub fn distributed(&self, splits: &[Split], rank: usize, order: Order) -> Result<Self, TypeError> {
        self.array(splits.len(), order, |row, dimension| {
            let Split { size, processes, .. } = splits[dimension];
            let block = splits[dimension].block().map_err(|why| TypeError::Dimension(dimension, why))?;
            let later = &splits[dimension + 1..];
            let coordinate = later.iter().fold(rank, |rank, split| rank / split.processes.max(1)) % processes;
            let (start, cycle) =
                (coordinate.saturating_mul(block).min(size), block.saturating_mul(processes));
            // Every full cycle from `start` on holds a block, and the rest holds at most one more.
            let (cycles, rest) = ((size - start) / cycle, (size - start) % cycle);
            let blocks = row.repeated(block.min(size), row.bounds.extent)?;
            let blocks = blocks.repeated(cycles, row.index(cycle.min(size))?)?;
            let parts = [(row.index(start)?, 1, &blocks), (row.index(size - rest)?, rest.min(block), row)];
            Ok((Self::joined(parts)?, size))
        })
    }

    /// Builds from the fastest dimension outwards. `select` gives a dimension's part and its full size.
    fn array(
        &self,
        dimensions: usize,
        order: Order,
        select: impl Fn(&Self, usize) -> Result<(Self, usize), TypeError>,
    ) -> Result<Self, TypeError> {
        (0..dimensions).try_fold(self.clone(), |row, step| {
            let (part, size) = select(&row, if order == Order::C { dimensions - 1 - step } else { step })?;
            part.within(Bounds { lower: 0, extent: row.index(size)? })?.nested()
        })
    }

    fn index(&self, index: usize) -> Result<isize, TypeError> {
        self.distance(index.try_into().map_err(|_| TypeError::TooLarge)?)
    }
}

impl Split {
    /// The block length of the cyclic distribution that this one equals.
    fn block(self) -> Result<usize, String> {
        let Self { size, distribution, processes } = self;
        match distribution {
            _ if processes == 0 => Err("the process grid is empty".into()),
            Distribution::Block(Some(0)) | Distribution::Cyclic(Some(0)) => {
                Err("the blocks are empty".into())
            }
            Distribution::Block(Some(block)) if block.saturating_mul(processes) < size => {
                Err(format!("{processes} blocks of {block} do not cover {size} elements"))
            }
            Distribution::Whole => Ok(size.max(1)),
            Distribution::Block(block) => Ok(block.unwrap_or(size.div_ceil(processes).max(1))),
            Distribution::Cyclic(block) => Ok(block.unwrap_or(1)),
        }
    }
}
