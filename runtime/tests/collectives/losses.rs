use std::sync::Barrier;

use rankwire_runtime::{Call, Comm, Error, ErrorKind};

use crate::job::on_hosts;
use crate::{SUM, call, start_and_wait};

const SIZE: usize = 5;
const LOST: u32 = 3;

/// Gives what `collective` returns on each rank but one, which vanishes instead of calling it.
fn without_a_member(collective: impl Fn(Comm, &Call) -> Result<(), Error> + Sync) -> Vec<Result<(), Error>> {
    without_a_member_after(0, collective)
}

/// The same, on a communicator that has had so many barriers.
fn without_a_member_after(
    barriers: usize,
    collective: impl Fn(Comm, &Call) -> Result<(), Error> + Sync,
) -> Vec<Result<(), Error>> {
    let (linked, ended) = (Barrier::new(SIZE), Barrier::new(SIZE - 1));
    let outcomes = on_hosts(&[0; SIZE], |world, _| {
        // With no launcher to spread the news, each rank needs its own link to the lost one.
        let comm = world
            .comm()
            .collectives()
            .alltoall(None, &mut [0; SIZE], &call())
            .and_then(|()| world.comm().dup(&call()))
            .and_then(|comm| {
                (0..barriers).try_for_each(|_| comm.collectives().barrier(&call())).map(|()| comm)
            });
        linked.wait();
        (world.facts().rank != LOST).then(|| {
            let outcome = comm.and_then(|comm| collective(comm, &call()));
            ended.wait();
            outcome
        })
    });
    outcomes.into_iter().flatten().collect()
}

fn assert_all_name_the_lost_member(outcomes: Vec<Result<(), Error>>) {
    for error in outcomes.into_iter().map(Result::unwrap_err) {
        assert_eq!((error.kind(), error.peer()), (ErrorKind::PeerLost, Some(LOST as usize)), "{error}");
    }
}

#[test]
fn collectives_fail_on_every_survivor() {
    assert_all_name_the_lost_member(without_a_member(|comm, call| comm.collectives().barrier(call)));
    assert_all_name_the_lost_member(without_a_member(|comm, call| comm.dup(call).map(drop)));
    for len in [SIZE, SIZE << 18] {
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            comm.collectives().alltoall(None, &mut vec![0; len], call)
        }));
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            comm.collectives().allreduce(None, &mut vec![0; len], &SUM, call)
        }));
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            start_and_wait(&comm, &mut vec![0; len], SUM, None, call)
        }));
    }
}

#[test]
fn ranks_that_wait_on_slots_hear_of_the_loss() {
    for len in [0, 8, 1 << 20] {
        assert_all_name_the_lost_member(without_a_member_after(20, |comm, call| {
            assert_eq!(comm.worker().segments.load(std::sync::atomic::Ordering::Relaxed), 1);
            let first = start_and_wait(&comm, &mut vec![0; len], SUM, None, call);
            first.or_else(|_| comm.collectives().allreduce(None, &mut vec![0; len], &SUM, call))
        }));
    }
}

#[test]
fn slots_are_not_used_again_after_a_loss() {
    assert_all_name_the_lost_member(without_a_member_after(20, |comm, call| {
        comm.collectives().barrier(call).unwrap_err();
        comm.collectives().broadcast(&mut [0], 0, call)
    }));
}

#[test]
fn a_long_send_fails_when_its_receiver_has_freed_the_communicator() {
    const LEN: usize = 100_000;
    for blocks in [true, false] {
        let freed = Barrier::new(SIZE - 1);
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            if comm.rank() != 0 {
                let outcome = comm.collectives().broadcast(&mut [0; LEN], 0, call);
                drop(comm);
                freed.wait();
                return outcome;
            }
            freed.wait();
            if blocks {
                comm.collectives().broadcast(&mut [0; LEN], 0, call)
            } else {
                start_and_wait(&comm, &mut [0; LEN], SUM, Some(0), call)
            }
        }));
    }
}
