//! Measures the Rust interface between two ranks, and prints "NAME VALUE" lines for `run`.
//!
//! `bench-rust-api calls|futures|threads COUNT`. `calls` does what `calls.c` does.

use std::time::Instant;
use std::{env, fs, process, thread};

use rankwire::{Communicator, Error, Result, Tag};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

/// The messages that are under way at once when a rate is measured.
const WINDOW: usize = 64;

/// Prints the seconds for each of `count` rounds as `figure` of them, after a tenth as many to warm up.
fn measure(
    world: &Communicator,
    name: &str,
    count: usize,
    figure: impl Fn(f64) -> f64,
    mut rounds: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    rounds(count / 10)?;
    world.barrier()?;
    let start = Instant::now();
    rounds(count)?;
    if world.rank() == 0 {
        println!("{name} {:.4}", figure(start.elapsed().as_secs_f64() / count as f64));
    }
    Ok(())
}

fn millions_a_second(seconds_a_window: f64) -> f64 {
    WINDOW as f64 / seconds_a_window / 1e6
}

fn ping_pong(world: &Communicator, count: usize) -> Result<()> {
    let (leads, other, mut value) = (world.rank() == 0, 1 - world.rank(), 0_u64);
    for _ in 0..count {
        if leads {
            world.send(other, 0, &value)?;
            world.recv(other, 0, &mut value)?;
        } else {
            world.recv(other, 0, &mut value)?;
            world.send(other, 0, &value)?;
        }
    }
    Ok(())
}

/// Rank 0 sends windows of messages, and rank 1 acknowledges each window.
fn stream(world: &Communicator, tag: Tag, windows: usize) -> Result<()> {
    let mut values = [0_u64; WINDOW];
    for _ in 0..windows {
        if world.rank() == 0 {
            world.scope(|s| values.iter().try_for_each(|value| s.isend(1, tag, value).map(drop)))?;
            world.recv(1, tag, &mut [0_u8; 0])?;
        } else {
            world.scope(|s| values.iter_mut().try_for_each(|value| s.irecv(0, tag, value).map(drop)))?;
            world.send(0, tag, &[0_u8; 0])?;
        }
    }
    Ok(())
}

fn calls(world: &Communicator, count: usize) -> Result<()> {
    measure(world, "latency-rust", count, |seconds| seconds * 1e6 / 2.0, |count| ping_pong(world, count))?;
    measure(world, "rate-rust", count / 8, millions_a_second, |windows| stream(world, 0, windows))
}

async fn echo_by_futures(world: &Communicator, count: usize) -> Result<()> {
    let (other, mut buffer) = (1 - world.rank(), vec![0_u64]);
    for turn in 0..2 * count {
        let sends = turn % 2 == world.rank();
        (buffer, _) =
            if sends { world.isend(other, 0, buffer) } else { world.irecv(other, 0, buffer) }?.await?;
    }
    Ok(())
}

async fn echo_by_socket(socket: &mut UnixStream, rank: usize, count: usize) -> std::io::Result<()> {
    let mut buffer = [0; 8];
    for turn in 0..2 * count {
        if turn % 2 == rank {
            socket.write_all(&buffer).await?;
        } else {
            socket.read_exact(&mut buffer).await?;
        }
    }
    Ok(())
}

async fn connect(world: &Communicator) -> Result<UnixStream, Box<dyn std::error::Error>> {
    let mut id = process::id();
    let path = |id| env::temp_dir().join(format!("bench-rust-api-{id}.sock"));
    let listener = (world.rank() == 0).then(|| UnixListener::bind(path(id))).transpose()?;
    world.broadcast(0, &mut id)?;
    let Some(listener) = listener else { return Ok(UnixStream::connect(path(id)).await?) };
    let (socket, _) = listener.accept().await?;
    fs::remove_file(path(id))?;
    Ok(socket)
}

fn futures(world: &Communicator, count: usize) -> Result<()> {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_io().build().map_err(Error::other)?;
    let microseconds = |seconds| seconds * 1e6;
    measure(world, "echo-futures", count, microseconds, |count| {
        tokio.block_on(echo_by_futures(world, count))
    })?;
    let mut socket = tokio.block_on(connect(world)).map_err(Error::other)?;
    measure(world, "echo-socket", count, microseconds, |count| {
        tokio.block_on(echo_by_socket(&mut socket, world.rank(), count)).map_err(Error::other)
    })
}

fn threads(world: &Communicator, count: usize) -> Result<()> {
    for threads in [1, 4, 16] {
        // The main thread is one of them, so that a count of 1 is a program with one thread.
        measure(world, &format!("threads-{threads}"), count, millions_a_second, |windows| {
            let share = |tag: Tag| stream(world, tag, (windows + tag as usize) / threads as usize);
            thread::scope(|scope| {
                let others: Vec<_> = (1..threads).map(|tag| scope.spawn(move || share(tag))).collect();
                share(0)?;
                others.into_iter().try_for_each(|other| other.join().expect("a stream does not panic"))
            })
        })?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let world = rankwire::init()?;
    let (part, count) = (env::args().nth(1), env::args().nth(2).and_then(|count| count.parse().ok()));
    match (world.size(), part.as_deref(), count) {
        (2, Some("calls"), Some(count @ 8..)) => calls(&world, count)?,
        (2, Some("futures"), Some(count @ 8..)) => futures(&world, count)?,
        (2, Some("threads"), Some(count @ 8..)) => threads(&world, count)?,
        _ => return Err(Error::other("usage: rankwire run -n 2 bench-rust-api calls|futures|threads COUNT")),
    }
    world.finalize()
}
