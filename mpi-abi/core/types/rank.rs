//! The special ranks and tags. The core has the runtime's values, which a face may not share.

use std::ffi::c_int;

pub use rankwire_runtime::{
    ANY_SOURCE as MPI_ANY_SOURCE, ANY_TAG as MPI_ANY_TAG, NULL_RANK as MPI_PROC_NULL,
};

use super::constants::*;

pub const MPI_ROOT: c_int = -4;

/// The face's values and the core's. Each face leaves one of -1 to -4 unused, and those two stand for each other.
const RANKS: [(c_int, c_int); 4] = [
    (FACE_ANY_SOURCE, MPI_ANY_SOURCE),
    (FACE_PROC_NULL, MPI_PROC_NULL),
    (FACE_ROOT, MPI_ROOT),
    (unused(FACE_ANY_SOURCE, FACE_PROC_NULL, FACE_ROOT), unused(MPI_ANY_SOURCE, MPI_PROC_NULL, MPI_ROOT)),
];

const fn unused(a: c_int, b: c_int, c: c_int) -> c_int {
    (-1 - 2 - 3 - 4) - (a + b + c)
}

const AGREE: bool =
    FACE_ANY_SOURCE == MPI_ANY_SOURCE && FACE_PROC_NULL == MPI_PROC_NULL && FACE_ROOT == MPI_ROOT;

#[inline(always)]
fn translate(rank: c_int, order: impl Fn((c_int, c_int)) -> (c_int, c_int)) -> c_int {
    if AGREE || rank >= 0 {
        return rank;
    }
    RANKS.map(order).into_iter().find(|(from, _)| *from == rank).map_or(rank, |(_, to)| to)
}

/// A program's rank, for the core.
#[inline(always)]
pub fn rank_in(rank: c_int) -> c_int {
    translate(rank, |pair| pair)
}

/// The core's rank, for the program.
#[inline(always)]
pub fn rank_out(rank: c_int) -> c_int {
    translate(rank, |(face, core)| (core, face))
}

/// A program's tag, for the core.
#[inline(always)]
pub fn tag_in(tag: c_int) -> c_int {
    match tag {
        0.. => tag,
        FACE_ANY_TAG => MPI_ANY_TAG,
        _ if tag == MPI_ANY_TAG => FACE_ANY_TAG,
        _ => tag,
    }
}

/// The translation is a swap, and so its own inverse.
pub use tag_in as tag_out;
