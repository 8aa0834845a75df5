//! The one common block of our `mpif.h` and modules.

use super::Sentinel::{self, *};

/// The linker warns unless it has the size of the program's block, and any alignment that gfortran may choose.
#[repr(align(64))]
struct Block(#[expect(dead_code, reason = "only addresses matter")] [u8; 128]);

#[unsafe(no_mangle)]
static mut mpi_sentinels_: Block = Block([0; 128]);

#[inline(always)]
pub const fn in_header(sentinel: Sentinel) -> *mut u8 {
    let offset = match sentinel {
        Bottom => 0,
        InPlace => 4,
        BufferAutomatic => 8,
        ErrcodesIgnore => 12,
        Unweighted => 16,
        WeightsEmpty => 20,
        StatusIgnore => 24,
        StatusesIgnore => 56,
        ArgvNull => 88,
        ArgvsNull => 108,
    };
    (&raw mut mpi_sentinels_).cast::<u8>().wrapping_add(offset)
}

pub use in_header as in_f08;
