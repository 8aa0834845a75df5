//! The loops that copy runs of bytes. Addresses are integers because `MPI_BOTTOM` makes the base null.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Copies `count` runs of `len` bytes to `packed` if `PACK`, and from it otherwise. Each class of lengths has a loop
/// of its own, and a short one has no call in it.
///
/// # Safety
/// Both sides must be valid for that copy, and must not overlap.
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
    let address = |n: usize| first.wrapping_add_signed(stride.wrapping_mul(n as isize));
    macro_rules! each {
        ($copy:expr, $len:expr) => {
            if backwards { each!($copy, $len, (0..count).rev()) } else { each!($copy, $len, 0..count) }
        };
        ($copy:expr, $len:expr, $runs:expr) => {
            for n in $runs {
                $copy(address(n), packed.add(n * $len), $len)
            }
        };
    }
    // SAFETY: each arm copies the runs that the caller vouches for, in a way that suits their length.
    unsafe {
        match len {
            4 if PACK && !backwards => gather::<u32>(address, packed.cast(), count),
            8 if PACK && !backwards => gather::<u64>(address, packed.cast(), count),
            1 => each!(copy_bytes::<PACK>, 1),
            2 => each!(copy_bytes::<PACK>, 2),
            3 => each!(copy_bytes::<PACK>, 3),
            4 => each!(copy_bytes::<PACK>, 4),
            8 => each!(copy_bytes::<PACK>, 8),
            16 => each!(copy_bytes::<PACK>, 16),
            5..8 => each!(both_ends::<PACK, 4>, len),
            9..16 => each!(both_ends::<PACK, 8>, len),
            17..=32 => each!(both_ends::<PACK, 16>, len),
            33..=64 => each!(both_ends::<PACK, 32>, len),
            65..=128 => each!(both_ends::<PACK, 64>, len),
            _ => each!(copy_bytes::<PACK>, len),
        }
    }
}

/// Packs `count` words. It loads four before it stores any, which lets the compiler merge the stores.
#[inline(always)]
unsafe fn gather<T>(address: impl Fn(usize) -> usize, packed: *mut MaybeUninit<T>, count: usize) {
    // SAFETY: the caller vouches for `count` words on both sides. They may be a struct's padding.
    unsafe {
        let word = |n| ptr::with_exposed_provenance::<MaybeUninit<T>>(address(n)).read_unaligned();
        for n in (0..count / 4).map(|group| 4 * group) {
            let words = [word(n), word(n + 1), word(n + 2), word(n + 3)];
            packed.add(n).cast::<[MaybeUninit<T>; 4]>().write_unaligned(words);
        }
        (count / 4 * 4..count).for_each(|n| packed.add(n).write_unaligned(word(n)));
    }
}

/// Copies one run. A short one needs no call to `memcpy`.
///
/// # Safety
/// As for [`copy_runs`].
#[inline(always)]
pub unsafe fn copy_run<const PACK: bool>(address: usize, packed: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and each arm suits its lengths.
    unsafe {
        match len {
            4..8 => both_ends::<PACK, 4>(address, packed, len),
            8..16 => both_ends::<PACK, 8>(address, packed, len),
            16..=32 => both_ends::<PACK, 16>(address, packed, len),
            _ => copy_bytes::<PACK>(address, packed, len),
        }
    }
}

/// Copies a run of `HALF` bytes to twice that, as two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<const PACK: bool, const HALF: usize>(address: usize, packed: *mut u8, len: usize) {
    // SAFETY: both moves lie within the run that the caller vouches for.
    unsafe {
        copy_bytes::<PACK>(address, packed, HALF);
        if len != HALF {
            copy_bytes::<PACK>(address + (len - HALF), packed.add(len - HALF), HALF);
        }
    }
}

#[inline(always)]
unsafe fn copy_bytes<const PACK: bool>(address: usize, packed: *mut u8, len: usize) {
    let memory = ptr::with_exposed_provenance_mut::<u8>(address);
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller vouches that both sides are valid for `len` bytes, and apart.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}
