//! Serves the functions that `task_client` calls, until it is stopped.
//!
//! Run it as `task_server unix:/tmp/tasks`, or with `RANKWIRE_SECRET` set as `task_server tcp:HOST:PORT`.

use std::convert::Infallible;

use rankwire::task::Server;
use rankwire::{Error, Result};

const COUNT_PRIMES: u32 = 1;
const DIVIDE: u32 = 2;
const SORT: u32 = 3;

fn count_primes((first, end): (u32, u32)) -> Result<usize, Infallible> {
    Ok((first.max(2)..end).filter(|&n| (2..=n.isqrt()).all(|d| n % d != 0)).count())
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: task_server ADDRESS"))?;
    let world = rankwire::init()?;
    let listener = world.listen(address)?;
    println!("task_server: listening on {}", listener.address());
    Server::new()
        .function(COUNT_PRIMES, count_primes)
        .function(DIVIDE, |(a, b): (u64, u64)| a.checked_div(b).ok_or("division by zero"))
        .function(SORT, |mut values: Vec<u32>| {
            values.sort_unstable();
            Ok::<_, Infallible>(values)
        })
        .serve(&listener)?;
    world.finalize()
}
