use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rankwire_runtime::{
    Buffer, Call, Collective, Comm, Error, ErrorKind, Kind, NULL_RANK, Neighbors, Options, local,
};

use crate::{COMPOSE, SUM, data, on, on_settings, on_transport, reduced, start, start_and_wait};

/// As [`on`], on a communicator that has its slots.
fn on_slots(size: usize, program: impl Fn(&Comm, &Call) -> Result<(), Error> + Sync) {
    on_settings(&[("slots_after", "0")], size, |comm, call| {
        comm.collectives().barrier(call)?;
        assert_eq!(comm.worker().segments.load(Relaxed), 1);
        program(comm, call)
    });
}

#[test]
fn only_a_communicator_in_use_on_shm_gets_slots() {
    for (transport, barriers, expected) in [("shm", 8, 0), ("shm", 9, 1), ("tcp", 9, 0)] {
        on_transport(transport, 3, |comm, call| {
            (0..barriers).try_for_each(|_| comm.collectives().barrier(call))?;
            assert_eq!(comm.worker().segments.load(Relaxed), expected);
            Ok(())
        });
    }
}

#[test]
fn a_writer_that_runs_ahead_loses_nothing() {
    on_slots(3, |comm, call| {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let (len, root) = (random.usize(..[200, 40_000, 200_000][round % 3]), round / 100);
            if round % 50 == 0 && comm.rank() as usize == (root + 1) % 3 {
                std::thread::sleep(Duration::from_millis(5));
            }
            let mut bytes = data(round + comm.rank() as usize, len);
            comm.collectives().broadcast(&mut bytes, root as i32, call)?;
            assert!(bytes == data(round + root, len));
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_sleeps_on_a_slot_is_woken() {
    on_slots(4, |comm, call| {
        for round in 0..40 {
            if round % 4 == comm.rank() as usize {
                std::thread::sleep(Duration::from_micros(100 * round as u64));
            }
            let mut bytes = data(comm.rank() as usize, 30 * round);
            match round % 3 {
                0 => comm.collectives().allreduce(None, &mut bytes, &COMPOSE, call)?,
                1 => start_and_wait(comm, &mut bytes, COMPOSE, None, call)?,
                _ => start_and_wait(comm, &mut bytes, COMPOSE, None, &call.until(None))?,
            }
            assert!(bytes == reduced(&COMPOSE, 0..4, 30 * round));
        }
        Ok(())
    });
}

#[test]
fn thousands_of_collectives_may_wait_for_their_turns() {
    on_slots(3, |comm, call| {
        let mut bytes = vec![if comm.rank() == 0 { 7 } else { 0 }; 5000];
        let mut requests = vec![comm.collectives().ibarrier()?];
        for byte in bytes.chunks_mut(1) {
            // SAFETY: the bytes are left alone until all requests are done.
            requests.push(unsafe { start(comm, byte, SUM, Some(0)) }?);
        }
        requests.into_iter().rev().try_for_each(|request| comm.worker().wait(request, call).map(drop))?;
        assert!(bytes.iter().all(|&byte| byte == 7));
        Ok(())
    });
}

#[test]
fn a_deadlock_on_slots_is_reported() {
    let values = [("coll.slots_after", "0"), ("hang.interval", "20ms")]
        .map(|(name, value)| (name.into(), value.into()));
    let error = local::run(3, &Options { values: values.into(), ..Options::default() }, |world| {
        let (comm, call) = (world.comm(), &Call::named("test"));
        comm.collectives().barrier(call)?;
        if comm.rank() == 1 { comm.probe(0, 7, call).map(drop) } else { comm.collectives().barrier(call) }
    });
    let error = error.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Deadlock && error.to_string().contains("barrier (collective 2)"),
        "{error}"
    );
}

#[test]
fn a_slot_of_another_collective_is_an_error() {
    on_slots(2, |comm, call| {
        let outcome = match comm.rank() {
            0 => comm.collectives().barrier(call),
            _ => comm.collectives().allreduce(None, &mut [1], &SUM, call),
        };
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains("the ranks disagree on their collectives: number 2"), "{error}");
        comm.collectives().barrier(call)
    });
}

#[test]
fn repeated_edges_meet_in_their_order() {
    on_slots(2, |comm, call| {
        let (me, other) = (comm.rank(), 1 - comm.rank());
        let ranks: Vec<_> = (0..90).map(|edge| [other, me, other, NULL_RANK][edge % 4]).collect();
        let block = |rank: i32, edge: usize| {
            if rank == NULL_RANK { vec![0; 200] } else { data(2 * edge + rank as usize, 200) }
        };
        let (sent, mut got) = (Vec::from_iter((0..90).flat_map(|edge| block(me, edge))), vec![0; 90 * 200]);
        let (send, recv) = (&[Buffer::of(&sent)], &[Buffer::of_mut(&mut got)]);
        let neighbors = Neighbors { sources: &ranks, destinations: &ranks, is_grid: false };
        let collective = Collective { send, recv, neighbors, ..Collective::new(Kind::NeighborAlltoall) };
        // SAFETY: both vectors outlive the call.
        unsafe { comm.collectives().run(&collective, None, call) }?;
        assert!(got.into_iter().eq(ranks.iter().enumerate().flat_map(|(edge, &rank)| block(rank, edge))));
        Ok(())
    });
}

#[test]
fn an_all_to_all_with_one_block_opens_one_link() {
    on(8, |comm, call| {
        let (mut got, rank) = ([0], comm.rank());
        let send = Vec::from_iter((0..8).map(|to| b"\x07"[..usize::from((rank, to) == (2, 5))].into()));
        let mut recv = Vec::from_iter((0..8).map(|_| (&mut [][..]).into()));
        if rank == 5 {
            recv[2] = got.as_mut_slice().into();
        }
        (0..20).try_for_each(|_| comm.collectives().alltoallv(Some(&send), &mut recv, call))?;
        let linked = comm.partners().peers().filter(|&peer| !comm.worker().links(peer).is_empty()).count();
        assert!(linked <= usize::from(rank == 2 || rank == 5) && (rank != 5 || got == [7]));
        Ok(())
    });
}

#[test]
fn shared_memory_is_the_same_in_all_ranks_or_fails_in_all() {
    on_transport("tcp", 3, |comm, call| {
        let segment = comm.collectives().share_memory(5000, call)?;
        // SAFETY: each rank writes a byte of its own, and reads only after the barrier.
        unsafe {
            segment.as_ptr().add(4997 + comm.rank() as usize).write(1 + comm.rank() as u8);
            comm.collectives().barrier(call)?;
            assert_eq!(segment.as_ptr().add(4996).cast::<[u8; 4]>().read(), [0, 1, 2, 3]);
        }
        assert!(comm.collectives().share_memory(1 + comm.rank() as usize / 2, call).is_err());
        Ok(())
    });
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    let arrivals = AtomicUsize::new(0);
    on_slots(7, |comm, call| {
        (1..=100).try_for_each(|round| {
            arrivals.fetch_add(1, Relaxed);
            comm.collectives().barrier(call).map(|()| assert!(arrivals.load(Relaxed) >= 7 * round))
        })
    });
}

#[test]
fn a_non_blocking_collective_may_cross_a_blocking_one() {
    // One of the barriers sets the slots up, when only one rank has started that round's reduction.
    on_transport("shm", 3, |comm, call| {
        for round in 0..20 {
            let (is_early, mut bytes) = (round % 3 == comm.rank(), data(comm.rank() as usize, 60));
            if !is_early {
                comm.collectives().barrier(call)?;
            }
            // SAFETY: the request is waited for, with a deadline that only a failed test meets.
            let request = unsafe { start(comm, &mut bytes, COMPOSE, None) }?;
            if is_early {
                comm.collectives().barrier(call)?;
            }
            comm.worker().wait(request, call)?;
            assert!(bytes == reduced(&COMPOSE, 0..3, 60));
        }
        Ok(())
    });
}
