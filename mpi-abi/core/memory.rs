//! `MPI_Alloc_mem`: private memory from the C library's heap.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::abi::*;
use crate::object::info;
use crate::types::argument::pointer_result;
use crate::{library, lock};

/// A cache line, so that no two blocks share one.
const LEAST_ALIGNMENT: usize = 64;

/// The addresses that are given out, so that freeing any other is an error.
static BLOCKS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

unsafe fn alignment(info: MPI_Info) -> Result<usize> {
    const KEY: &str = "mpi_minimum_memory_alignment";
    let Some(value) = info::hint(info, KEY)? else { return Ok(LEAST_ALIGNMENT) };
    match value.trim().parse::<usize>() {
        Ok(bytes) if bytes.is_power_of_two() => Ok(bytes.max(LEAST_ALIGNMENT)),
        _ => bail!(MPI_ERR_INFO_VALUE, "{KEY} is {value:?}, but must be a power of two"),
    }
}

pub unsafe fn alloc_mem(size: isize, info: MPI_Info, result: *mut u8) -> Result {
    let result = pointer_result(result, "baseptr")?;
    result.set(std::ptr::null_mut())?;
    library::inherited()?;
    let (size, alignment) = (Number::new(size, "size").size()?, alignment(info)?);
    let mut block = std::ptr::null_mut();
    if libc::posix_memalign(&mut block, alignment, size.max(1)) != 0 {
        bail!(MPI_ERR_NO_MEM, "cannot allocate {size} bytes, aligned to {alignment}");
    }
    lock(&BLOCKS).insert(block.addr());
    result.set(block.cast())
}

/// Also works after `MPI_Finalize`, which destructors of global objects lean on.
pub unsafe fn free_mem(base: *mut u8) -> Result {
    if !base.is_null() && !lock(&BLOCKS).remove(&base.addr()) {
        bail!(MPI_ERR_BASE, "base {base:p} is not from MPI_Alloc_mem, or was freed already");
    }
    libc::free(base.cast());
    Ok(())
}
