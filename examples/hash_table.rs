//! Counts keys in a hash table that is spread over all ranks. No rank has to listen: each updates the others' slots.
//!
//! ```text
//! rankwire run -n 4 target/release/examples/hash_table
//! ```

use rankwire::{Epoch, Error, Result, Update};

/// A slot is two elements: a key, which is 0 while the slot is free, and its count.
const SLOTS_PER_RANK: usize = 1024;
const KEYS: u64 = 500;
const REPEATS: u64 = 3;

/// Adds one to the count of `key`, in the first slot from its hash on that is free or has it.
fn count(table: &Epoch<'_, '_, u64>, ranks: usize, key: u64) -> Result<()> {
    let (hash, slots) = ((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize, ranks * SLOTS_PER_RANK);
    for slot in (hash..hash + slots).map(|slot| slot % slots) {
        let (rank, index) = (slot / SLOTS_PER_RANK, slot % SLOTS_PER_RANK * 2);
        let owner = table.compare_and_swap(rank, index, 0, key)?;
        if owner == 0 || owner == key {
            return table.accumulate(rank, index + 1, Update::Sum, &[1]);
        }
    }
    Err(Error::other("the table is full"))
}

fn main() -> Result<()> {
    let world = rankwire::init()?;
    let ranks = world.size();
    let mut table = world.window::<u64>(2 * SLOTS_PER_RANK)?;

    table.lock_all(|table| (0..KEYS * REPEATS).try_for_each(|step| count(table, ranks, 1 + step % KEYS)))?;
    world.barrier()?;

    let counts: Vec<u64> =
        table.local(|own| own.chunks(2).filter(|slot| slot[0] != 0).map(|slot| slot[1]).collect())?;
    assert!(counts.iter().all(|&count| count == REPEATS * ranks as u64), "some counts are wrong: {counts:?}");
    let mut keys = counts.len() as u64;
    world.all_reduce(&mut keys, |a, b| a + b)?;
    assert_eq!(keys, KEYS);
    if world.rank() == 0 {
        println!("hash_table: ok, {ranks} ranks counted {keys} keys");
    }
    table.close()?;
    world.finalize()
}
