//! The datatype constructors. Each records its arguments for `MPI_Type_get_contents`.

use std::sync::atomic::Ordering::Relaxed;

use rankwire_datatype::{Bounds, Datatype, Split, TypeError, Window};

use crate::abi::*;
use crate::object::array::{array_order, distribution};
use crate::object::datatype::{Recipe, get};

pub unsafe fn type_dup(old: MPI_Datatype, new: Pointer<MPI_Datatype>) -> Result {
    let mut recipe = Recipe::new(MPI_COMBINER_DUP, false);
    let layout = recipe.ingredient(old)?.duplicate()?;
    recipe.finish(layout, new)?;
    let (original, duplicate) = (get(old)?, get(new.get()?)?);
    duplicate.committed.store(original.committed.load(Relaxed), Relaxed);
    original.attributes.copy_to(old, &duplicate.attributes).inspect_err(|_| drop(super::type_free(new)))
}

pub unsafe fn type_contiguous(count: Number, old: MPI_Datatype, new: Pointer<MPI_Datatype>) -> Result {
    let mut recipe = Recipe::new(MPI_COMBINER_CONTIGUOUS, count.large);
    recipe.counts(&[count.value]);
    let layout = recipe.ingredient(old)?.contiguous(count.count()?)?;
    recipe.finish(layout, new)
}

pub unsafe fn type_vector(
    count: Number,
    block: Number,
    stride: Number,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let mut recipe = Recipe::new(MPI_COMBINER_VECTOR, count.large);
    recipe.counts(&[count.value, block.value, stride.value]);
    let old = recipe.ingredient(old)?;
    recipe.finish(old.vector(count.count()?, block.size()?, old.distance(stride.value as isize)?)?, new)
}

pub unsafe fn type_create_hvector(
    count: Number,
    block: Number,
    stride: Number,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let mut recipe = Recipe::new(MPI_COMBINER_HVECTOR, count.large);
    recipe.counts(&[count.value, block.value]);
    recipe.addresses(&[stride.value]);
    let layout = recipe.ingredient(old)?.vector(count.count()?, block.size()?, stride.value as isize)?;
    recipe.finish(layout, new)
}

/// The lengths of a list of blocks, none of them negative.
unsafe fn checked<'a, N: Integer>(lengths: Pointer<N>, count: usize) -> Result<&'a [N]> {
    let all = lengths.slice(count)?;
    Number::new(all.iter().map(|length| length.widen()).min().unwrap_or(0), lengths.name).size()?;
    Ok(all)
}

/// The four indexed constructors and the struct. One block length or one type stands for all.
unsafe fn blocks(
    combiner: c_int,
    count: Number,
    lengths: &[impl Integer],
    displacements: Pointer<impl Integer>,
    olds: &[MPI_Datatype],
    new: Pointer<MPI_Datatype>,
) -> Result {
    let displacements = displacements.slice(count.count()?)?;
    let mut recipe = Recipe::new(combiner, count.large);
    recipe.counts(&[count.value]);
    recipe.counts(lengths);
    let mut only = None;
    for old in olds {
        only = Some(recipe.ingredient(*old)?).filter(|_| olds.len() == 1);
    }
    let unit = match only.filter(|_| matches!(combiner, MPI_COMBINER_INDEXED | MPI_COMBINER_INDEXED_BLOCK)) {
        Some(old) => {
            recipe.counts(displacements);
            old.bounds().extent
        }
        None => {
            recipe.addresses(displacements);
            1
        }
    };
    let mut failure = None;
    let blocks = displacements.iter().enumerate().map_while(|(index, at)| {
        let block = || {
            let at = (at.widen() as isize).checked_mul(unit).ok_or(TypeError::TooLarge)?;
            let length = lengths[index.min(lengths.len() - 1)].widen() as usize;
            Ok((at, length, only.map_or_else(|| get(olds[index]).map(|old| &*old.layout), Ok)?))
        };
        block().map_err(|error: Error| failure = Some(error)).ok()
    });
    let layout = Datatype::structure(blocks);
    failure.map_or_else(|| recipe.finish(layout?, new), Err)
}

pub unsafe fn type_indexed<N: Integer>(
    count: Number,
    lengths: Pointer<N>,
    at: Pointer<N>,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    blocks(MPI_COMBINER_INDEXED, count, checked(lengths, count.count()?)?, at, &[old], new)
}

pub unsafe fn type_create_hindexed(
    count: Number,
    lengths: Pointer<impl Integer>,
    at: Pointer<impl Integer>,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    blocks(MPI_COMBINER_HINDEXED, count, checked(lengths, count.count()?)?, at, &[old], new)
}

pub unsafe fn type_create_indexed_block(
    count: Number,
    length: Number,
    at: Pointer<impl Integer>,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    blocks(MPI_COMBINER_INDEXED_BLOCK, count, &[length.size()? as i64], at, &[old], new)
}

pub unsafe fn type_create_hindexed_block(
    count: Number,
    length: Number,
    at: Pointer<impl Integer>,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    blocks(MPI_COMBINER_HINDEXED_BLOCK, count, &[length.size()? as i64], at, &[old], new)
}

pub unsafe fn type_create_struct(
    count: Number,
    lengths: Pointer<impl Integer>,
    at: Pointer<impl Integer>,
    olds: Pointer<MPI_Datatype>,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let len = count.count()?;
    blocks(MPI_COMBINER_STRUCT, count, checked(lengths, len)?, at, olds.slice(len)?, new)
}

pub unsafe fn type_create_resized(
    old: MPI_Datatype,
    lower: Number,
    extent: Number,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let mut recipe = Recipe::new(MPI_COMBINER_RESIZED, lower.large);
    recipe.addresses(&[lower.value, extent.value]);
    let bounds = Bounds { lower: lower.value as isize, extent: extent.value as isize };
    let layout = recipe.ingredient(old)?.resized(bounds)?;
    recipe.finish(layout, new)
}

fn dimensions(ndims: c_int) -> Result<usize> {
    if ndims < 1 {
        bail!(MPI_ERR_DIMS, "ndims is {ndims}, but must be at least 1");
    }
    Ok(ndims as usize)
}

pub unsafe fn type_create_subarray<N: Integer>(
    ndims: c_int,
    sizes: Pointer<N>,
    lens: Pointer<N>,
    starts: Pointer<N>,
    order: c_int,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let n = dimensions(ndims)?;
    let (sizes, lens, starts) = (sizes.numbers(n)?, lens.numbers(n)?, starts.numbers(n)?);
    let mut recipe = Recipe::new(MPI_COMBINER_SUBARRAY, N::LARGE);
    recipe.integers.push(ndims);
    sizes.iter().chain(&lens).chain(&starts).for_each(|number| recipe.counts(&[number.value]));
    recipe.integers.push(order);
    let window =
        |d: usize| Ok(Window { size: sizes[d].size()?, start: starts[d].size()?, len: lens[d].size()? });
    let windows = (0..n).map(window).collect::<Result<Vec<_>>>()?;
    let layout = recipe.ingredient(old)?.subarray(&windows, array_order(order)?)?;
    recipe.finish(layout, new)
}

pub unsafe fn type_create_darray<N: Integer>(
    size: c_int,
    rank: c_int,
    ndims: c_int,
    sizes: Pointer<N>,
    kinds: Pointer<c_int>,
    blocks: Pointer<c_int>,
    grid: Pointer<c_int>,
    order: c_int,
    old: MPI_Datatype,
    new: Pointer<MPI_Datatype>,
) -> Result {
    let n = dimensions(ndims)?;
    let (sizes, kinds, blocks, grid) = (sizes.numbers(n)?, kinds.slice(n)?, blocks.slice(n)?, grid.slice(n)?);
    if grid.iter().try_fold(1, |product: c_int, side| product.checked_mul(*side.max(&0))) != Some(size) {
        bail!(MPI_ERR_ARG, "psizes is {grid:?}, which is no grid of {size} processes");
    }
    if !(0..size).contains(&rank) {
        bail!(MPI_ERR_RANK, "rank is {rank}, but size is {size}");
    }
    let mut recipe = Recipe::new(MPI_COMBINER_DARRAY, N::LARGE);
    recipe.integers.extend([size, rank, ndims]);
    sizes.iter().for_each(|size| recipe.counts(&[size.value]));
    recipe.integers.extend([kinds, blocks, grid, &[order]].concat());
    let split = |d: usize| {
        Ok(Split {
            size: sizes[d].size()?,
            distribution: distribution(kinds[d], blocks[d])?,
            processes: grid[d] as usize,
        })
    };
    let splits = (0..n).map(split).collect::<Result<Vec<_>>>()?;
    let layout = recipe.ingredient(old)?.distributed(&splits, rank as usize, array_order(order)?)?;
    recipe.finish(layout, new)
}
