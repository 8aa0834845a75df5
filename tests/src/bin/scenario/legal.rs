//! Programs that end well. In most, rank 0 holds the others up until its input has a line.

use std::time::Duration;

use rankwire::{Any, Result, World};

use crate::await_input;

pub fn play(world: &World, name: &str) -> Option<Result<()>> {
    Some(match name {
        "slow" => slow(world),
        "thread" => with_partner(world, |world| world.recv(1, 0, &mut 0_u64).map(drop)),
        "deadline" => with_partner(world, |world| {
            world.with_timeout(Duration::from_secs(1000)).recv(1, 0, &mut 0_u64).map(drop)
        }),
        "polling" => with_partner(world, |world| {
            while world.try_probe(1, 0)?.is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
            world.recv(1, 0, &mut 0_u64).map(drop)
        }),
        "exchange" => exchange(world),
        _ => return None,
    })
}

/// Rank 0 computes with a message waiting, while the others wait for any rank.
fn slow(world: &World) -> Result<()> {
    if world.rank() == 1 {
        world.send(0, 9, &0_u64)?;
    }
    world.barrier()?;
    println!("rank {} is process {}", world.rank(), std::process::id());
    if world.rank() != 0 {
        return world.recv(Any, 3, &mut 0_u64).map(drop);
    }
    await_input();
    world.recv(1, 9, &mut 0_u64)?;
    (1..world.size()).try_for_each(|rank| world.send(rank, 3, &0_u64))
}

/// Two ranks wait for each other, until a second thread of rank 0 sends.
fn with_partner(world: &World, wait: impl Fn(&World) -> Result<()>) -> Result<()> {
    if world.rank() == 1 {
        world.recv(0, 0, &mut 0_u64)?;
        return world.send(0, 0, &0_u64);
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            await_input();
            world.send(1, 0, &0_u64).unwrap();
        });
        wait(world)
    })
}

/// Five rounds in which each rank sends four messages, each known by its length.
fn exchange(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    for round in 0..5 {
        std::thread::sleep(Duration::from_micros(300 * (rank as u64 + 1)));
        let (first, second) = (world.irecv(left, 1, vec![0_u8; 64])?, world.irecv(Any, 1, vec![0_u8; 64])?);
        world.send(right, 1, &vec![0_u8; 1 + round])?;
        world.isend(right, 1, vec![0_u8; 11 + round])?.wait()?;
        rankwire::wait_all([second, first])?;
        world.send_recv(left, 2, &vec![0_u8; 100_000], right, 2, &mut vec![0_u8; 100_000])?;
        world.send(right, 3, &[0_u8; 7])?;
        world.recv_vec::<u8>(left, 3)?;
        world.all_reduce(&mut 0_u64, u64::max)?;
    }
    Ok(())
}
