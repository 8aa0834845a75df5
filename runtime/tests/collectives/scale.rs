//! Communicators on several hosts, and what it costs to make them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_runtime::ptl::PeerId;
use rankwire_runtime::{Buffer, Call, Cart, Collective, Comm, Error, Group, Kind, Similarity, Threads};

use crate::{call, job, members};

thread_local!(static LARGEST_BLOCK: Cell<usize> = const { Cell::new(0) });

struct Measuring;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_BLOCK.set(LARGEST_BLOCK.get().max(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

fn on_hosts<R: Send>(
    hosts: &[u32],
    program: impl Fn(&Comm, &AtomicUsize, &Call) -> Result<R, Error> + Sync,
) -> Vec<R> {
    job::on_hosts(hosts, |world, look_ups| {
        let result = program(world.comm(), look_ups, &call()).unwrap();
        world.release(&call()).unwrap();
        result
    })
}

#[test]
fn a_split_by_host_follows_the_placement() {
    for hosts in [[0, 0, 0, 1, 1, 1, 2], [0, 1, 2, 0, 1, 2, 0], [0, 1, 1, 0, 2, 0, 0]] {
        on_hosts(&hosts, |world, _, call| {
            let (rank, here) = (world.rank(), hosts[world.rank() as usize]);
            let near = |ranks: &[u8]| {
                ranks.iter().copied().filter(|&it| hosts[it as usize] == here).collect::<Vec<_>>()
            };
            let split = |comm: &Comm, key| {
                comm.split_shared(key, call)?.map(|it| members(&it, world, call)).transpose()
            };
            assert_eq!(split(world, Some(0))?, Some(near(&[0, 1, 2, 3, 4, 5, 6])));
            assert_eq!(split(world, Some(-rank))?, Some(near(&[6, 5, 4, 3, 2, 1, 0])));
            assert_eq!(
                split(world, (rank != 3).then_some(rank))?,
                (rank != 3).then(|| near(&[0, 1, 2, 4, 5, 6]))
            );
            assert_eq!(split(world, None)?, None);

            let shuffled = world.split(Some(0), rank * 3 % 7, call)?.unwrap().dup(call)?;
            assert_eq!(split(&shuffled, Some(0))?, Some(near(&[0, 5, 3, 1, 6, 4, 2])));

            let parity = world.split(Some(rank % 2), 0, call)?.unwrap();
            let inter = parity.create_inter(0, Some((world, 1 - rank % 2)), 0, call)?;
            let others = near(if rank % 2 == 0 { &[1, 3, 5] } else { &[0, 2, 4, 6] });
            assert_eq!(split(&inter, Some(0))?, Some(others).filter(|others| !others.is_empty()));
            Ok(())
        });
    }
}

#[test]
fn a_new_communicator_takes_a_logarithm_of_messages_and_look_ups() {
    const STEPS: u64 = 6;
    const SIZE: u32 = 1 << STEPS;
    let hosts: Vec<_> = (0..SIZE).map(|rank| rank / 8).collect();
    on_hosts(&hosts, |world, look_ups, call| {
        let sent = || world.worker().with(|pml| pml.peers().map(|peer| peer.frames_sent).sum::<u64>());
        type Maker<'a> = &'a dyn Fn() -> Result<(), Error>;
        let makers: [(&str, Maker); 4] = [
            ("dup", &|| world.dup(call).map(drop)),
            ("split by host", &|| world.split_shared(Some(world.rank()), call).map(drop)),
            ("split by host, with keys", &|| world.split_shared(Some(-world.rank()), call).map(drop)),
            ("grid", &|| world.cart_create(Cart::new(&[8, 8], &[true; 2])?, call).map(drop)),
        ];
        for (name, make) in makers {
            // The first time, links open and credits are granted.
            make()?;
            let before = sent();
            make()?;
            let count = sent() - before;
            assert!(count <= 7 * STEPS, "{name}: rank {} sent {count} frames", world.rank());
        }
        let count = look_ups.load(Relaxed) as u64;
        assert!(count <= 3 * STEPS, "rank {} looked up {count} peers", world.rank());
        Ok(())
    });
}

#[test]
fn a_rank_has_no_table_of_all_ranks() {
    const SIZE: u32 = 1 << 20;
    let hosts: Vec<_> = (0..SIZE).map(|rank| rank / 1024).collect();
    job::some_of(&hosts, &[0, SIZE - 1], |world, _| {
        let (comm, call) = (world.comm(), call());
        let (other, mut got) = (SIZE as i32 - 1 - comm.rank(), [0]);
        // SAFETY: the arrays outlive the calls.
        unsafe {
            comm.send(other, 0, Buffer::of(&[7]), &call).unwrap();
            comm.recv(other, 0, Buffer::of_mut(&mut got), &call).unwrap();
        }
        comm.collectives().prepare(&Collective::new(Kind::Barrier), None, Threads::Any, "test").unwrap();
        world.release(&call).unwrap();
        assert!(got == [7] && LARGEST_BLOCK.get() < SIZE as usize, "{} bytes", LARGEST_BLOCK.get());
    });
}

/// A walk over these members would take seconds, and a table of them gigabytes.
#[test]
fn regular_groups_cost_the_same_at_any_size() -> Result<(), Error> {
    const SIZE: i32 = i32::MAX;
    LARGEST_BLOCK.set(0);
    let world = Group::world(SIZE as u32);
    let (even, reversed) =
        (world.include_ranges(&[[0, SIZE - 1, 2]])?, world.include_ranges(&[[SIZE - 1, 0, -1]])?);
    assert_eq!((even.size(), even.rank_of(PeerId(1 << 30))), (1 << 30, Some(1 << 29)));
    assert_eq!(reversed.translate(&[0, 1], &even)?, [Some(SIZE / 2), None]);
    assert_eq!([world.compare(&reversed), world.compare(&even)], [Similarity::Similar, Similarity::Unequal]);
    assert_eq!([world.union(&even), even.intersection(&reversed)], [world.clone(), even.clone()]);
    assert_eq!(even.difference(&world), Group::default());
    assert!(reversed.lies_below(SIZE as u32) && !reversed.lies_below(SIZE as u32 - 1));
    assert!(LARGEST_BLOCK.get() < 100, "{} bytes", LARGEST_BLOCK.get());
    on_hosts(&[0, 1, 0], |comm, _, _| {
        LARGEST_BLOCK.set(0);
        // It sends nothing, so the other group need not exist.
        let inter = Comm::new_inter(
            comm.worker(),
            comm.worker().new_context()?,
            comm.rank(),
            (&comm.group(), world.include_ranges(&[[3, SIZE - 1, 1]])?),
            true,
        );
        assert_eq!((inter.remote_size(), inter.collectives().members()), (Some(SIZE - 3), &world));
        assert!(LARGEST_BLOCK.get() < 1000, "{} bytes", LARGEST_BLOCK.get());
        Ok(())
    });
    Ok(())
}

#[test]
fn group_operations_agree_with_lists() -> Result<(), Error> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut list = || {
        let mut peers: Vec<_> =
            (random.u32(..6)..12).step_by(random.usize(1..4)).take(random.usize(..12)).collect();
        match random.u8(..3) {
            0 => peers.reverse(),
            1 => random.shuffle(&mut peers),
            _ => {}
        }
        peers
    };
    let group = |peers: &[u32]| Group::of(peers.iter().copied().map(PeerId));
    for _ in 0..2000 {
        let (a, b) = (list(), list());
        let (shared, own): (Vec<_>, Vec<_>) = a.iter().partition(|peer| b.contains(peer));
        assert_eq!(
            (group(&a).intersection(&group(&b)), group(&a).difference(&group(&b))),
            (group(&shared), group(&own))
        );
        assert_eq!(group(&b).union(&group(&a)), group(&[&b[..], &own].concat()));
        assert_eq!(group(&b).contains(&group(&a)), own.is_empty());
        assert_eq!(group(&a).lies_below(9), a.iter().all(|&peer| peer < 9));
        if let Some(last) = a.len().checked_sub(1) {
            let downwards: Vec<_> = a.iter().copied().rev().step_by(2).collect();
            assert_eq!(group(&a).include_ranges(&[[last as i32, 0, -2]])?, group(&downwards));
        }
    }
    Ok(())
}
