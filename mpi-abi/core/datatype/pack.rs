//! Explicit packing. The native packed form is the same bytes that a send transmits.

use crate::abi::*;
use crate::object::comm::COMMS;
use crate::object::datatype::{for_count, get, unless_unused};
use crate::object::region::{Region, zeroed};

/// Takes the `len` bytes at `position` in a packed buffer of `size`, and moves the position past them.
unsafe fn advance<'a>(
    packed: *mut u8,
    size: Number,
    position: Pointer<impl Integer>,
    len: usize,
) -> Result<&'a mut [u8]> {
    let start = position.number()?.size()?;
    if start + len > size.count()? {
        bail!(
            MPI_ERR_TRUNCATE,
            "there is no room for {} at position {start}: {} is {}",
            rankwire_runtime::counted(len, "byte"),
            size.name,
            size.value
        );
    }
    if len > 0 && packed.is_null() {
        bail!(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    }
    position.set_exactly(start + len)?;
    Ok(if len == 0 { &mut [] } else { std::slice::from_raw_parts_mut(packed.add(start), len) })
}

fn total(count: Number, size: usize) -> Result<usize> {
    let Some(total) = count.count()?.checked_mul(size) else {
        bail!(MPI_ERR_COUNT, "{} is {}, more than memory can hold", count.name, count.value);
    };
    Ok(total)
}

pub unsafe fn pack(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    packed: *mut u8,
    size: Number,
    position: Pointer<impl Integer>,
    comm: MPI_Comm,
) -> Result {
    COMMS.get(comm)?;
    let region = Region::new(buf, count, datatype)?;
    region.pack_into(advance(packed, size, position, region.len)?);
    Ok(())
}

pub unsafe fn unpack(
    packed: *mut u8,
    size: Number,
    position: Pointer<impl Integer>,
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    comm: MPI_Comm,
) -> Result {
    COMMS.get(comm)?;
    let region = Region::new(buf, count, datatype)?;
    region.unpack_from(advance(packed, size, position, region.len)?);
    Ok(())
}

pub unsafe fn pack_size(
    count: Number,
    datatype: MPI_Datatype,
    comm: MPI_Comm,
    size: Pointer<impl Integer>,
) -> Result {
    COMMS.get(comm)?;
    size.set_or_undefined(Some(total(count, get(unless_unused(datatype, count.count()?))?.layout.size())?))
}

unsafe fn external_len(
    representation: Pointer<c_char>,
    count: Number,
    datatype: MPI_Datatype,
) -> Result<usize> {
    let name = representation.text()?;
    if name != b"external32" {
        bail!(
            MPI_ERR_UNSUPPORTED_DATAREP,
            "datarep is \"{}\", but must be \"external32\"",
            name.escape_ascii()
        );
    }
    total(count, get(unless_unused(datatype, count.count()?))?.layout.external_size())
}

pub unsafe fn pack_external(
    representation: Pointer<c_char>,
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    external: *mut u8,
    size: Number,
    position: Pointer<impl Integer>,
) -> Result {
    let packed = Region::new(buf, count, datatype)?.to_vec()?;
    let external = advance(external, size, position, external_len(representation, count, datatype)?)?;
    for_count(datatype, count.count()?)?.to_external(&packed, external);
    Ok(())
}

pub unsafe fn unpack_external(
    representation: Pointer<c_char>,
    external: *mut u8,
    size: Number,
    position: Pointer<impl Integer>,
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
) -> Result {
    let region = Region::new(buf, count, datatype)?;
    let external = advance(external, size, position, external_len(representation, count, datatype)?)?;
    let mut packed = zeroed(region.len)?;
    for_count(datatype, count.count()?)?.from_external(external, &mut packed);
    region.unpack_from(&packed);
    Ok(())
}

pub unsafe fn pack_external_size(
    representation: Pointer<c_char>,
    count: Number,
    datatype: MPI_Datatype,
    size: Pointer<impl Integer>,
) -> Result {
    size.set_exactly(external_len(representation, count, datatype)?)
}
