//! Batches flow through the ranks in turn, each of which is a tokio task that changes them.
//!
//! Every receive races a timer, as it would in a service with other work to do. A receive that
//! loses is dropped, and no message is lost. Requests work on any other executor as well.

use std::time::Duration;

use rankwire::{Communicator, Error, Result, Tag};

const BATCH: Tag = 0;
const BATCHES: u64 = 200;
const TICK: Duration = Duration::from_millis(1);

/// Batches have from 1 to some 20,000 values.
fn batch(index: u64) -> Vec<u64> {
    (0..=index * index / 2).map(|value| value + index).collect()
}

fn transform(rank: usize, batch: &mut [u64]) {
    batch.iter_mut().for_each(|value| *value = value.wrapping_mul(31).wrapping_add(rank as u64));
}

async fn next_batch(world: &Communicator, from: usize) -> Result<Vec<u64>> {
    loop {
        tokio::select! {
            received = world.recv_vec_async(from, BATCH) => return Ok(received?.0),
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

async fn produce(world: Communicator) -> Result<()> {
    for index in 0..BATCHES {
        world.isend(1, BATCH, batch(index))?.await?;
    }
    Ok(())
}

async fn relay(world: &Communicator) -> Result<()> {
    let rank = world.rank();
    for _ in 0..BATCHES {
        let mut batch = next_batch(world, rank - 1).await?;
        transform(rank, &mut batch);
        world.isend((rank + 1) % world.size(), BATCH, batch)?.await?;
    }
    Ok(())
}

async fn check(world: &Communicator) -> Result<()> {
    for index in 0..BATCHES {
        let mut expected = batch(index);
        (1..world.size()).for_each(|rank| transform(rank, &mut expected));
        assert!(next_batch(world, world.size() - 1).await? == expected, "batch {index} is wrong");
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let world = rankwire::init()?;
    if world.size() < 2 {
        return Err(Error::other("async_pipeline needs at least two ranks: rankwire run -n 2 ..."));
    }
    if world.rank() == 0 {
        let producer = tokio::spawn(produce(world.communicator()));
        check(&world).await?;
        producer.await.map_err(Error::other)??;
        println!("async_pipeline: ok, {BATCHES} batches passed {} stages", world.size() - 1);
    } else {
        relay(&world).await?;
    }
    world.finalize()
}
