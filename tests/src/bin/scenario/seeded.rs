//! Random programs that are legal, because all ranks take their steps in one order.

use std::time::Duration;

use fastrand::Rng;
use rankwire::{Any, Communicator, ErrorKind, Result, World};

const PROGRAMS: u64 = 100;
const STEPS: usize = 6;

/// Plays the programs from seed `first` on. At the end, ranks finalize while others still pause.
pub fn play(world: &World, first: u64) -> Result<()> {
    for seed in first..first + PROGRAMS {
        let (comm, mut rng) = (world.dup()?, Rng::with_seed(seed));
        (0..STEPS).try_for_each(|tag| step(&comm, tag as rankwire::Tag, &mut rng))?;
    }
    std::thread::sleep(Duration::from_millis(10 * world.rank() as u64));
    Ok(())
}

fn step(comm: &Communicator, tag: rankwire::Tag, rng: &mut Rng) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let from = rng.usize(..size);
    let to = (from + rng.usize(1..size)) % size;
    let mut data = vec![0_u8; rng.choice([0, 8, 5000, 70_000, 2 << 20]).unwrap()];
    let (sleeper, pause) = (rng.usize(..size), Duration::from_micros(rng.u64(..8000)));
    if rank == sleeper {
        std::thread::sleep(pause);
    }
    match rng.u8(..8) {
        0 => comm.barrier()?,
        1 => comm.broadcast(from, &mut data)?,
        // A reduction that takes its time.
        2 => comm.all_reduce(&mut 0_u64, |a, b| {
            std::thread::sleep(pause / 2);
            a + b
        })?,
        _ if rank != from && rank != to => {}
        3 if rank == from => comm.ssend(to, tag, &data)?,
        4 if rank == from => comm.send(to, tag, &data)?,
        3 | 4 => drop(comm.recv(Any, tag, &mut data)?),
        // Both wait for each other first, and the sender gives up, by a deadline or by polling.
        kind @ (5 | 6) if rank == from => {
            if kind == 5 {
                assert_eq!(
                    comm.with_timeout(pause).recv(to, tag, &mut data).unwrap_err().kind(),
                    ErrorKind::TimedOut
                );
            } else {
                let began = std::time::Instant::now();
                while comm.try_probe(to, tag)?.is_none() && began.elapsed() < pause {}
            }
            comm.send(to, tag, &data)?;
        }
        5 | 6 => drop(comm.recv(from, tag, &mut data)?),
        // Both wait for each other, until a second thread sends.
        _ if rank == from => std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(pause);
                comm.send(to, tag, &data).unwrap();
            });
            comm.recv(to, tag, &mut 0_u64).map(drop)
        })?,
        _ => {
            comm.recv(from, tag, &mut data)?;
            comm.send(from, tag, &0_u64)?;
        }
    }
    Ok(())
}
