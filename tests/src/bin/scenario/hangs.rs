//! Programs with a mistake.

use std::time::Duration;

use rankwire::{Any, Result, World};

pub fn play(world: &World, name: &str, len: usize) -> Option<Result<()>> {
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    Some(match name {
        "wrong-tag" => wrong_tag(world),
        "wrong-communicator" => wrong_communicator(world),
        "head-to-head" => {
            world.send(right, 1, &vec![0_u8; len]).and_then(|()| world.recv_vec::<u8>(left, 1).map(drop))
        }
        "flood" => (0..100_000).try_for_each(|_| world.send(right, 1, &[0_u8; 1000])),
        "ring" => world.recv(left, rank as rankwire::Tag, &mut 0_u64).map(drop),
        "wildcards" => world.recv(Any, Any, &mut 0_u64).map(drop),
        "missing-collective" => {
            world.barrier().and_then(|()| if rank == 2 { Ok(()) } else { world.barrier() })
        }
        "mixed-collectives" if rank == 0 => world.broadcast(1, &mut 0_u64),
        "mixed-collectives" => world.barrier(),
        "some-work" => some_work(world),
        "too-late" if rank != 0 => Ok(()),
        "too-late" => {
            println!("ready");
            crate::await_input();
            world.ssend(1, 0, &0_u64)
        }
        "leftovers" => leftovers(world),
        _ => return None,
    })
}

fn wrong_tag(world: &World) -> Result<()> {
    if world.rank() == 1 {
        world.send(0, 8, &1_u64)?;
    }
    world.recv(1 - world.rank(), 7, &mut 0_u64).map(drop)
}

fn wrong_communicator(world: &World) -> Result<()> {
    let copy = world.dup()?;
    if world.rank() == 1 { copy.ssend(0, 7, &1_u64) } else { world.recv(1, 7, &mut 0_u64).map(drop) }
}

/// Ranks 0 and 1 wait for each other, rank 2 keeps sending to one of them, and rank 3 computes.
fn some_work(world: &World) -> Result<()> {
    loop {
        match world.rank() {
            rank @ (0 | 1) => drop(world.recv(1 - rank, 0, &mut 0_u64)?),
            2 => world.send(0, 5, &0_u64)?,
            _ => {}
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn leftovers(world: &World) -> Result<()> {
    if world.rank() == 0 {
        std::mem::forget(world.isend(1, 4, vec![0_u8; 3])?);
    } else {
        std::mem::forget(world.irecv(0, 5, vec![0_u8; 6])?);
        world.probe(0, 4)?;
    }
    world.barrier()
}
