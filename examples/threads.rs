//! Many threads of each rank use one communicator at once, each with a tag of its own.
//!
//! One more thread waits in a receive the whole time, and holds up none of the others.

use std::thread;

use rankwire::{Communicator, Result, Tag};

const THREADS: Tag = 8;
const ROUNDS: usize = 500;
const FAREWELL: Tag = THREADS;

fn neighbors(world: &Communicator) -> (usize, usize) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

/// Passes numbered messages to the right, and checks those from the left.
fn circulate(world: &Communicator, tag: Tag) -> Result<usize> {
    let (left, right) = neighbors(world);
    let mut received = [0_usize; 3];
    for round in 0..ROUNDS {
        world.send_recv(right, tag, &[world.rank(), tag as usize, round], left, tag, &mut received)?;
        assert_eq!(received, [left, tag as usize, round]);
    }
    Ok(ROUNDS)
}

fn exchange(world: &Communicator) -> Result<usize> {
    let (left, right) = neighbors(world);
    // A plain thread, which an error on another does not have to wait for.
    let patient = thread::spawn({
        let world = world.clone();
        move || world.recv_vec::<u8>(left, FAREWELL)
    });
    let workers = (0..THREADS).map(|tag| {
        let world = world.clone();
        thread::spawn(move || circulate(&world, tag))
    });
    let mut messages = 0;
    for worker in workers.collect::<Vec<_>>() {
        messages += worker.join().expect("a worker got a wrong message")?;
    }
    world.send(right, FAREWELL, b"done")?;
    assert_eq!(patient.join().expect("a receive does not panic")?.0, b"done");
    Ok(messages)
}

fn main() -> Result<()> {
    let world = rankwire::init()?;
    let mut messages = exchange(&world)?;
    world.reduce(0, &mut messages, |a, b| a + b)?;
    if world.rank() == 0 {
        assert_eq!(messages, world.size() * THREADS as usize * ROUNDS);
        println!("threads: ok, {THREADS} threads on each of {} ranks got {messages} messages", world.size());
    }
    world.finalize()
}
