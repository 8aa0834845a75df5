//! Rank 0 hands ranges of numbers to whichever worker is free, and the workers find the primes in them.
//!
//! It needs at least two ranks.

use rankwire::{Any, Communicator, Error, Result, Tag};

const LIMIT: u32 = 200_000;
const CHUNK: u32 = 2_500;

/// To a worker: the first number of a chunk.
const WORK: Tag = 0;
/// To a worker: there is no more.
const STOP: Tag = 1;
/// From a worker: the primes of its last chunk, if it had one.
const PRIMES: Tag = 2;

fn coordinate(world: &Communicator) -> Result<Vec<u32>> {
    let mut chunks = (0..LIMIT).step_by(CHUNK as usize);
    let (mut primes, mut working) = (Vec::new(), world.size() - 1);
    while working > 0 {
        let (found, status) = world.recv_vec::<u32>(Any, PRIMES)?;
        primes.extend(found);
        match chunks.next() {
            Some(first) => world.send(status.source(), WORK, &first)?,
            None => {
                world.send(status.source(), STOP, &0_u32)?;
                working -= 1;
            }
        }
    }
    primes.sort_unstable();
    Ok(primes)
}

fn work(world: &Communicator) -> Result<()> {
    let (mut primes, mut first) = (Vec::new(), 0_u32);
    while world.send_recv(0, PRIMES, &primes, 0, Any, &mut first)?.tag() == WORK {
        primes = (first..first + CHUNK).filter(|&n| n > 1 && (2..=n.isqrt()).all(|d| n % d != 0)).collect();
    }
    Ok(())
}

/// The same primes by another method.
fn sieve() -> Vec<u32> {
    let mut is_prime = vec![true; LIMIT as usize];
    for factor in 2..=LIMIT.isqrt() as usize {
        is_prime[factor * factor..].iter_mut().step_by(factor).for_each(|flag| *flag = false);
    }
    (2..LIMIT).filter(|&n| is_prime[n as usize]).collect()
}

fn main() -> Result<()> {
    let world = rankwire::init()?;
    if world.size() < 2 {
        return Err(Error::other("work_queue needs at least two ranks: rankwire run -n 2 ..."));
    }
    if world.rank() == 0 {
        let primes = coordinate(&world)?;
        assert!(primes == sieve(), "the workers found other primes than the sieve");
        println!("work_queue: ok, {} workers found {} primes below {LIMIT}", world.size() - 1, primes.len());
    } else {
        work(&world)?;
    }
    world.finalize()
}
