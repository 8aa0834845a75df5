//! Buffers that have a block for each of several ranks.

use rankwire_runtime::Buffer;

use super::role::check_apart;
use crate::abi::*;
use crate::object::comm::Communicator;
use crate::object::datatype;
use crate::object::region::Region;

/// How many ranks we can address.
#[inline(always)]
pub fn partners(comm: &Communicator) -> usize {
    comm.partners().size() as usize
}

/// A block of `count` items for each of `ranks`.
#[inline(always)]
pub unsafe fn equal(ranks: usize, buf: *mut u8, count: Number, datatype: MPI_Datatype) -> Result<Region> {
    count.count()?;
    Region::new(buf, Number { value: count.value.saturating_mul(ranks as i64), ..count }, datatype)
}

/// Equal blocks for the ranks that we can address. Our `share` must not be the first of them, nor the one that is ours.
#[inline(always)]
pub unsafe fn equal_beside(
    share: Option<Region>,
    in_place: &str,
    comm: &Communicator,
    (buf, count, datatype): (*mut u8, Number, MPI_Datatype),
) -> Result<Region> {
    let all = equal(partners(comm), buf, count, datatype)?;
    check_apart(share, all, in_place)?;
    if share.is_some() && !comm.is_inter() {
        check_apart(share, all.block(comm.rank() as usize, comm.size() as usize), in_place)?;
    }
    Ok(all)
}

/// The datatypes of a list of blocks, which decide the unit of their displacements.
#[derive(Clone, Copy)]
pub enum Types {
    /// Displacements are in its extent.
    One(MPI_Datatype),
    /// Displacements are in bytes.
    Each(Pointer<MPI_Datatype>),
}

/// The block of each of `ranks`, from the arguments of a `v` or `w` form.
pub unsafe fn uneven(
    ranks: usize,
    (buf, counts, displacements, types): (*mut u8, Pointer<impl Integer>, Pointer<impl Integer>, Types),
) -> Result<Vec<Region>> {
    let block = |(rank, (&count, displacement)): (usize, (_, &_))| {
        let (count, at) = (Number::new(count, counts.name), Integer::widen(*displacement) as isize);
        let (datatype, offset) = match types {
            Types::One(datatype) => (datatype, datatype::for_count(datatype, count.count()?)?.distance(at)?),
            // Programs leave the types of empty blocks null.
            Types::Each(_) if count.value == 0 => return Ok(Region::EMPTY),
            Types::Each(types) => (types.slice(ranks)?[rank], at),
        };
        let buf = if buf == MPI_IN_PLACE { buf } else { buf.wrapping_offset(offset) };
        Region::new(buf, count, datatype)
    };
    counts.slice(ranks)?.iter().zip(displacements.slice(ranks)?).enumerate().map(block).collect()
}

pub fn buffers(blocks: &[Region]) -> Vec<Buffer> {
    blocks.iter().map(|block| block.buffer()).collect()
}

/// The buffers of `blocks`, if none of them is our `share`.
pub fn buffers_beside(share: Option<Region>, in_place: &str, blocks: &[Region]) -> Result<Vec<Buffer>> {
    blocks.iter().try_for_each(|block| check_apart(share, *block, in_place))?;
    Ok(buffers(blocks))
}
