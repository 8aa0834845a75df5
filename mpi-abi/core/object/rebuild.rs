//! A datatype built again from its recipe, with other sizes for the predefined types in it.
//!
//! Distances that were given in elements grow and shrink with them, and those given in bytes stay. That is how MPI
//! lays a type out in a file whose representation is not the native one.

use std::collections::BTreeMap;

use rankwire_datatype::{Bounds, Datatype, Element, Scalar, Split, TypeError, Window};

use super::array::{array_order, distribution};
use super::datatype::{Recipe, get};
use crate::abi::*;

/// Gives the size of a predefined type.
pub type Sizer<'a> = &'a mut dyn FnMut(MPI_Datatype, &Datatype) -> Result<usize>;

/// The result is all bytes, so nothing in it is padded.
pub unsafe fn rebuild(handle: MPI_Datatype, size_of: Sizer) -> Result<Datatype> {
    let datatype = get(handle)?;
    build(handle, &datatype.layout, datatype.recipe.as_deref(), size_of)
}

unsafe fn build(
    handle: MPI_Datatype,
    layout: &Datatype,
    recipe: Option<&Recipe>,
    size_of: Sizer,
) -> Result<Datatype> {
    let Some(recipe) = recipe.filter(|recipe| !recipe.ingredients.is_empty()) else {
        let size = if layout.size() == 0 { 0 } else { size_of(handle, layout)? };
        return Ok(Datatype::of(Element::Scalar(Scalar::integer(1, false))).contiguous(size)?);
    };
    let mut built = BTreeMap::new();
    for &ingredient in &recipe.ingredients {
        if let std::collections::btree_map::Entry::Vacant(entry) = built.entry(ingredient) {
            let handle = Handle::from_bits(ingredient as usize);
            entry.insert(match recipe.derived(ingredient) {
                Some((layout, recipe)) => build(handle, layout, Some(recipe), size_of)?,
                None => rebuild(handle, size_of)?,
            });
        }
    }
    combine(recipe, &recipe.ingredients.iter().map(|ingredient| &built[ingredient]).collect::<Vec<_>>())
}

/// A recipe's numbers, to be taken in the order in which its constructor recorded them.
struct Numbers<'a> {
    integers: &'a [c_int],
    addresses: &'a [isize],
    large_counts: &'a [i64],
    is_large: bool,
}

fn take<'a, T>(numbers: &mut &'a [T], len: usize) -> &'a [T] {
    numbers.split_off(..len).expect("the constructor has recorded them")
}

impl<'a> Numbers<'a> {
    fn integers(&mut self, len: usize) -> &'a [c_int] {
        take(&mut self.integers, len)
    }

    fn counts(&mut self, len: usize) -> Vec<isize> {
        match self.is_large {
            true => take(&mut self.large_counts, len).iter().map(|count| *count as isize).collect(),
            false => self.integers(len).iter().map(|count| *count as isize).collect(),
        }
    }

    fn count(&mut self) -> usize {
        self.counts(1)[0] as usize
    }

    fn addresses(&mut self, len: usize) -> Vec<isize> {
        if self.is_large { self.counts(len) } else { take(&mut self.addresses, len).to_vec() }
    }
}

fn combine(recipe: &Recipe, olds: &[&Datatype]) -> Result<Datatype> {
    let Recipe { integers, addresses, large_counts, .. } = recipe;
    let (mut numbers, old) =
        (Numbers { integers, addresses, large_counts, is_large: !large_counts.is_empty() }, olds[0]);
    Ok(match recipe.combiner {
        MPI_COMBINER_DUP => old.clone(),
        MPI_COMBINER_CONTIGUOUS => old.contiguous(numbers.count())?,
        MPI_COMBINER_VECTOR => {
            old.vector(numbers.count(), numbers.count(), old.distance(numbers.counts(1)[0])?)?
        }
        MPI_COMBINER_HVECTOR => old.vector(numbers.count(), numbers.count(), numbers.addresses(1)[0])?,
        MPI_COMBINER_RESIZED => {
            let bounds = numbers.addresses(2);
            old.resized(Bounds { lower: bounds[0], extent: bounds[1] })?
        }
        MPI_COMBINER_SUBARRAY => subarray(numbers, old)?,
        MPI_COMBINER_DARRAY => distributed(numbers, old)?,
        combiner => blocks(combiner, numbers, olds)?,
    })
}

/// The four indexed constructors and the struct. One block length or one type stands for all.
fn blocks(
    combiner: c_int,
    mut numbers: Numbers,
    olds: &[&Datatype],
) -> std::result::Result<Datatype, TypeError> {
    let count = numbers.count();
    let has_one_length = matches!(combiner, MPI_COMBINER_INDEXED_BLOCK | MPI_COMBINER_HINDEXED_BLOCK);
    let lengths = numbers.counts(if has_one_length { 1 } else { count });
    let displacements = match combiner {
        MPI_COMBINER_INDEXED | MPI_COMBINER_INDEXED_BLOCK => numbers
            .counts(count)
            .into_iter()
            .map(|items| olds[0].distance(items))
            .collect::<std::result::Result<_, _>>()?,
        _ => numbers.addresses(count),
    };
    let blocks = displacements.into_iter().zip(lengths.iter().cycle()).zip(olds.iter().cycle());
    Datatype::structure(blocks.map(|((at, length), old)| (at, *length as usize, *old)))
}

fn subarray(mut numbers: Numbers, old: &Datatype) -> Result<Datatype> {
    let n = numbers.integers(1)[0] as usize;
    let (sizes, lens, starts) = (numbers.counts(n), numbers.counts(n), numbers.counts(n));
    let window =
        |d: usize| Window { size: sizes[d] as usize, start: starts[d] as usize, len: lens[d] as usize };
    Ok(old.subarray(&(0..n).map(window).collect::<Vec<_>>(), array_order(numbers.integers(1)[0])?)?)
}

fn distributed(mut numbers: Numbers, old: &Datatype) -> Result<Datatype> {
    let head = numbers.integers(3);
    let (rank, n) = (head[1] as usize, head[2] as usize);
    let (sizes, kinds, blocks, grid) =
        (numbers.counts(n), numbers.integers(n), numbers.integers(n), numbers.integers(n));
    let split = |d: usize| {
        let distribution = distribution(kinds[d], blocks[d])?;
        Ok(Split { size: sizes[d] as usize, distribution, processes: grid[d] as usize })
    };
    let splits = (0..n).map(split).collect::<Result<Vec<_>>>()?;
    Ok(old.distributed(&splits, rank, array_order(numbers.integers(1)[0])?)?)
}
