//! Collectives and communicators, on ranks inside this process, against sequential models.

mod background;
mod communicators;
mod graphs;
mod grids;
mod groups;
mod inter;
mod job;
mod losses;
mod mistakes;
mod movement;
mod reductions;
mod scale;
mod slots;

use std::time::{Duration, Instant};

use rankwire_runtime::{
    Buffer, Call, Collective, Comm, Error, Kind, Options, Reduction, Request, Threads, local,
};

/// A call that turns a hang into an error.
fn call() -> Call {
    Call::named("test").until(Some(Instant::now() + Duration::from_secs(120)))
}

fn on<R: Send>(size: usize, program: impl Fn(&Comm, &Call) -> Result<R, Error> + Sync) -> Vec<R> {
    on_transport("shm", size, program)
}

fn on_transport<R: Send>(
    transport: &str,
    size: usize,
    program: impl Fn(&Comm, &Call) -> Result<R, Error> + Sync,
) -> Vec<R> {
    let options = Options { transports: Some(transport.into()), ..Options::default() };
    on_options(&options, size, program)
}

/// As [`on`], with the algorithms for a host that has so many cores.
fn on_cores<R: Send>(
    cores: usize,
    size: usize,
    program: impl Fn(&Comm, &Call) -> Result<R, Error> + Sync,
) -> Vec<R> {
    let options = Options { local_cores: Some(cores as u32), ..Options::default() };
    on_options(&options, size, program)
}

/// As [`on`], with these parameters `coll.*`.
fn on_settings<R: Send>(
    settings: &[(&str, &str)],
    size: usize,
    program: impl Fn(&Comm, &Call) -> Result<R, Error> + Sync,
) -> Vec<R> {
    let values = settings.iter().map(|&(name, value)| (format!("coll.{name}"), value.into())).collect();
    on_options(&Options { values, ..Options::default() }, size, program)
}

fn on_options<R: Send>(
    options: &Options,
    size: usize,
    program: impl Fn(&Comm, &Call) -> Result<R, Error> + Sync,
) -> Vec<R> {
    let Options { transports, local_cores, .. } = options;
    local::run(size, options, |world| program(world.comm(), &call()))
        .unwrap_or_else(|error| panic!("on {size} ranks, {transports:?} and {local_cores:?} cores: {error}"))
}

/// Runs `program`, which also gets its rank and the size, on 1 to 9 ranks, and over TCP, with no slots and on one core.
fn on_each_size(program: impl Fn(&Comm, usize, usize, &Call) -> Result<(), Error> + Sync) {
    for (transport, size) in (1..=9).map(|size| ("shm", size)).chain([("tcp", 5)]) {
        on_transport(transport, size, |comm, call| program(comm, comm.rank() as usize, size, call));
    }
    on_settings(&[("slots", "false")], 7, |comm, call| program(comm, comm.rank() as usize, 7, call));
    on_cores(1, 6, |comm, call| program(comm, comm.rank() as usize, 6, call));
}

/// Bytes that differ for each seed.
fn data(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

type Operation = Reduction<fn(&[u8], &mut [u8])>;

/// Adds bytes.
const SUM: Operation = Reduction {
    element: 1,
    commutative: true,
    combine: |left, right| {
        right.iter_mut().zip(left).for_each(|(right, left)| *right = right.wrapping_add(*left))
    },
};

/// Composes maps `x -> a * x + b`, which does not commute. An element is `a`, `b` and a plain sum.
const COMPOSE: Operation = Reduction {
    element: 3,
    commutative: false,
    combine: |left, right| {
        assert!(left.len() == right.len() && !left.is_empty() && left.len().is_multiple_of(3));
        for (&[a, b, sum], right) in left.as_chunks().0.iter().zip(right.as_chunks_mut().0) {
            let [c, d, more] = *right;
            *right = [
                (a | 1).wrapping_mul(c | 1),
                (a | 1).wrapping_mul(d).wrapping_add(b),
                sum.wrapping_add(more),
            ];
        }
    },
};

/// Starts an all-reduce in place, or with a root a broadcast.
///
/// # Safety
/// `data` is left alone until the request is done.
unsafe fn start(
    comm: &Comm,
    data: &mut [u8],
    operation: Operation,
    root: Option<i32>,
) -> Result<Request, Error> {
    let collective =
        root.map_or(Collective::new(Kind::Allreduce), |root| Collective::rooted(Kind::Broadcast, root));
    let (recv, reduction) = (&[Buffer::of_mut(data)], root.is_none().then(|| Box::new(operation) as _));
    // SAFETY: the caller's promise.
    unsafe { comm.collectives().start(&Collective { recv, ..collective }, reduction, Threads::Any, "test") }
}

/// The same, and waits for it, as a future if the call has a deadline.
fn start_and_wait(
    comm: &Comm,
    data: &mut [u8],
    operation: Operation,
    root: Option<i32>,
    call: &Call,
) -> Result<(), Error> {
    // SAFETY: the request is waited for, with a deadline that only a failed test meets.
    comm.worker().wait(unsafe { start(comm, data, operation, root) }?, call).map(drop)
}

/// The reduction of the data of `ranks`, in order.
fn reduced(operation: &Operation, ranks: impl IntoIterator<Item = usize>, len: usize) -> Vec<u8> {
    let combine = |left: Vec<u8>, mut right: Vec<u8>| {
        if len > 0 {
            (operation.combine)(&left, &mut right);
        }
        right
    };
    ranks.into_iter().map(|rank| data(rank, len)).reduce(combine).expect("there is a rank")
}

/// Each member's rank in the world, found by using the communicator.
fn members(comm: &Comm, world: &Comm, call: &Call) -> Result<Vec<u8>, Error> {
    let mut ranks = vec![0; comm.partners().size() as usize];
    comm.collectives().allgather(Some(&[world.rank() as u8]), &mut ranks, call)?;
    assert!(comm.partners().peers().map(|peer| peer.0 as u8).eq(ranks.iter().copied()));
    Ok(ranks)
}
