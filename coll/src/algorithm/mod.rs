//! The algorithms. Each is a pure function that writes one rank's steps.
//!
//! Whom a rank talks to within one pass depends on no length, so that ranks which disagree on one still meet.
//! All reductions group their operands by [`fold::halves`], so they give the same bits.

pub mod bruck;
pub mod direct;
pub mod doubling;
pub mod halving;
pub mod hosts;
pub mod inter;
pub mod neighbors;
pub mod pairwise;
pub mod pipeline;
pub mod ring;
pub mod scan;
pub mod tree;

mod fold;

/// 1, 2, 4 and so on, below `limit`.
pub fn distances(limit: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|round| 1 << round).take_while(move |&distance| distance < limit)
}
