//! Submits tasks to `task_server`, and checks their results.
//!
//! Run it with the address that the server prints: `task_client unix:/tmp/tasks`.

use std::collections::HashSet;
use std::time::Duration;

use rankwire::task::Client;
use rankwire::{Error, ErrorKind, Result};

const COUNT_PRIMES: u32 = 1;
const DIVIDE: u32 = 2;
const SORT: u32 = 3;

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: task_client ADDRESS"))?;
    let world = rankwire::init()?;
    let connection = world.connect(address)?;
    let transport = connection.transport().unwrap_or("a link that is gone");
    let client = Client::new(connection)?;

    // Queue many tasks, and collect them as they end.
    let mut tasks = HashSet::new();
    for first in (0..100_000_u32).step_by(5_000) {
        tasks.insert(client.submit(COUNT_PRIMES, 0, &(first, first + 5_000))?);
    }
    // A call waits for its result. With its higher priority, it passes the tasks that are still queued.
    assert_eq!(client.call::<u64>(DIVIDE, 1, &(84, 2))?, 42);
    let mut primes = 0;
    while let Some(task) = client.completed(Duration::MAX)? {
        assert!(tasks.remove(&task));
        primes += client.wait::<usize>(task)?;
    }
    assert_eq!((primes, tasks.len()), (9_592, 0));

    let descending: Vec<u32> = (0..100_000).rev().collect();
    assert!(client.call::<Vec<u32>>(SORT, 0, &descending)?.into_iter().eq(0..100_000));

    let failure = |function| client.call::<u64>(function, 0, &(1, 0)).map_err(|error| error.kind());
    assert_eq!(failure(DIVIDE), Err(ErrorKind::TaskFailed));
    assert_eq!(failure(99), Err(ErrorKind::UnknownFunction));

    println!("task_client: ok, {primes} primes below 100000, over {transport}");
    world.finalize()
}
