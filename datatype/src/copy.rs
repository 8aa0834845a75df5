//! The loops that copy runs of bytes. Addresses are integers because `MPI_BOTTOM` makes the base null.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Copies `count` runs. For the common lengths the loop is compiled with the length as a constant.
pub unsafe fn copy_runs<const PACK: bool>(
    first: usize,
    stride: isize,
    packed: *mut u8,
    len: usize,
    count: usize,
) {
    // A long column touches more pages than the TLB holds. Going back and forth starts each pass on the
    // pages that the last one ended on.
    static BACKWARDS: AtomicBool = AtomicBool::new(false);
    let is_long_column = count >= 1024 && stride.unsigned_abs() >= len.max(4096);
    let backwards = is_long_column && BACKWARDS.fetch_not(Relaxed);
    macro_rules! copy_each {
        ($len:expr) => {
            if backwards { copy_each!($len, (0..count).rev()) } else { copy_each!($len, 0..count) }
        };
        ($len:expr, $runs:expr) => {
            for n in $runs {
                let address = first.wrapping_add_signed(stride.wrapping_mul(n as isize));
                // SAFETY: run `n` is part of the range that the caller vouches for.
                unsafe { copy_run::<PACK>(address, packed.add(n * $len), $len) }
            }
        };
    }
    match len {
        1 => copy_each!(1),
        2 => copy_each!(2),
        4 => copy_each!(4),
        8 => copy_each!(8),
        16 => copy_each!(16),
        _ => copy_each!(len),
    }
}

/// Copies one run. A short one is one move, or two that may overlap, which saves the call to `memcpy`.
#[inline(always)]
pub unsafe fn copy_run<const PACK: bool>(address: usize, packed: *mut u8, len: usize) {
    let memory = ptr::with_exposed_provenance_mut::<u8>(address);
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: both sides are valid for `len` bytes and apart, and no arm's `half` exceeds `len`.
    unsafe {
        let both_ends = |half: usize| {
            ptr::copy_nonoverlapping(from, to, half);
            if len != half {
                ptr::copy_nonoverlapping(from.add(len - half), to.add(len - half), half);
            }
        };
        match len {
            4..8 => both_ends(4),
            8..16 => both_ends(8),
            16..=32 => both_ends(16),
            _ => ptr::copy_nonoverlapping(from, to, len),
        }
    }
}
