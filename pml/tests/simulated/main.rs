//! The PML under a seeded simulator. `SEEDS=FIRST..LAST` runs other seeds than the default ones.

mod active;
mod endings;
mod faults;
mod flow;
mod memory;
mod model;
mod network;
mod pages;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire_pml::{Context, Envelope, Mode, Pml, Rank, RequestId, Tag};
use rankwire_ptl::PeerId;

use crate::memory::Memory;

fn for_each_seed(default_count: u64, mut case: impl FnMut(u64)) {
    let seeds = std::env::var("SEEDS").map_or(0..default_count, |range| {
        let (first, last) = range.split_once("..").expect("SEEDS is FIRST..LAST");
        first.parse().unwrap()..last.parse().unwrap()
    });
    for seed in seeds {
        assert!(
            catch_unwind(AssertUnwindSafe(|| case(seed))).is_ok(),
            "failed with SEEDS={seed}..{}",
            seed + 1
        );
    }
}

fn envelope(from: usize, tag: usize) -> Envelope {
    Envelope { context: Context(0), source: Rank(from as i32), tag: Tag(tag as i32) }
}

/// The caller keeps `memory` until the request is done, or its rank has stopped.
fn send(
    ranks: &mut [Pml],
    from: usize,
    to: usize,
    tag: usize,
    memory: &mut Memory,
    mode: Mode,
) -> Option<RequestId> {
    // SAFETY: see above.
    unsafe { ranks[from].send(PeerId(to as u32), envelope(from, tag), memory.buffer(), mode) }
}

/// The caller keeps `memory` until the request is done, or its rank has stopped.
fn receive(ranks: &mut [Pml], at: usize, from: usize, tag: usize, memory: &mut Memory) -> RequestId {
    // SAFETY: see above.
    unsafe { ranks[at].receive(Some(PeerId(from as u32)), envelope(from, tag), memory.buffer()) }
}
