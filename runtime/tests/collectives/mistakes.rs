use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire_runtime::{Call, Comm, Error, ErrorKind, Instance, Options, Reduction, Threads, local};

use crate::{COMPOSE, SUM, call, data, on, on_cores};

type Collective = fn(&Comm, usize, &Call) -> Result<(), Error>;

/// Runs a collective in which `odd` has another length than the rest, and says which ranks were
/// told. The communicator must work afterwards.
fn told(size: usize, odd: i32, (usual, other): (usize, usize), collective: Collective) -> Vec<bool> {
    told_on(size, size, odd, (usual, other), collective)
}

fn told_on(
    cores: usize,
    size: usize,
    odd: i32,
    (usual, other): (usize, usize),
    collective: Collective,
) -> Vec<bool> {
    on_cores(cores, size, |comm, call| {
        let outcome = collective(comm, if comm.rank() == odd { other } else { usual }, call);
        if let Err(error) = &outcome {
            assert!(
                error.to_string().contains("disagree on the length"),
                "{usual} and {other} bytes: {error}"
            );
        }
        let mut count = [1];
        comm.collectives().allreduce(None, &mut count, &SUM, call)?;
        assert_eq!(count, [size as u8]);
        Ok(outcome.is_err())
    })
}

/// Pairs within one algorithm's range, and on both sides of a limit.
const LENS: [(usize, usize); 6] =
    [(8, 4), (4, 8), (300_000, 300_001), (300_000, 8), (8, 300_000), (20_000, 40_000)];

#[test]
fn every_rank_hears_of_a_wrong_length_that_spoils_its_result() {
    let collectives: [Collective; 4] = [
        |comm, len, call| comm.collectives().allreduce(None, &mut vec![0; len], &SUM, call),
        |comm, len, call| comm.collectives().allgather(None, &mut vec![0; len * comm.size() as usize], call),
        |comm, len, call| comm.collectives().alltoall(None, &mut vec![0; len * comm.size() as usize], call),
        |comm, len, call| {
            comm.worker()
                .wait(comm.collectives().iallreduce(&vec![0; len], Threads::Any, SUM, |_| panic!())?, call)
                .map(drop)
        },
    ];
    for (collective, lens) in collectives.into_iter().flat_map(|it| LENS.map(|lens| (it, lens))) {
        for (size, odd) in [(2, 1), (5, 0), (6, 5)] {
            assert_eq!(told(size, odd, lens, collective), vec![true; size]);
        }
    }
}

#[test]
fn every_rank_hears_of_a_wrong_length_through_a_hub() {
    let allreduce: Collective =
        |comm, len, call| comm.collectives().allreduce(None, &mut vec![0; len], &SUM, call);
    for (odd, lens) in [0, 5].into_iter().flat_map(|odd| LENS.map(|lens| (odd, lens))) {
        assert_eq!(told_on(1, 6, odd, lens, allreduce), [true; 6]);
    }
    let alltoall: Collective =
        |comm, len, call| comm.collectives().alltoall(None, &mut vec![0; len * 6], call);
    for (odd, lens) in [(0, (8, 4)), (0, (4, 8)), (5, (8, 4)), (5, (4, 8))] {
        assert_eq!(told_on(1, 6, odd, lens, alltoall), [true; 6]);
    }
}

#[test]
fn a_root_hears_of_a_wrong_length() {
    let collectives: [Collective; 2] = [
        |comm, len, call| comm.collectives().reduce(Some(&vec![0; len]), &mut vec![0; len], &SUM, 0, call),
        |comm, len, call| {
            comm.collectives().gather(Some(&vec![0; len]), &mut vec![0; len * comm.size() as usize], 0, call)
        },
    ];
    for (collective, lens) in collectives.into_iter().flat_map(|it| LENS.map(|lens| (it, lens))) {
        assert!(told(4, 3, lens, collective)[0] && told(8, 7, lens, collective)[0]);
    }
}

#[test]
fn a_broadcast_of_a_wrong_length_fails_or_gives_the_roots_data() {
    let broadcast: Collective = |comm, len, call| {
        let mut bytes = data(comm.rank() as usize, len);
        comm.collectives().broadcast(&mut bytes, 0, call).map(|()| assert!(bytes == data(0, len)))
    };
    for lens in LENS {
        assert!(told(3, 2, lens, broadcast)[2]);
        for (size, odd) in [(5, 0), (7, 4)] {
            let len = |rank| if rank == odd { lens.1 } else { lens.0 };
            if len(0) < 300_000 || len(4) >= 300_000 {
                assert!(told(size, odd, lens, broadcast)[4]);
                continue;
            }
            // The root has chosen the algorithm for large data, and waits until the error ends the job.
            let program = |world: &Instance| broadcast(world.comm(), len(world.comm().rank()), &call());
            let error = local::run(size, &Options::default(), program).unwrap_err();
            assert!(error.to_string().contains("disagree on the length"), "{error}");
        }
    }
}

#[test]
fn a_disagreement_in_the_background_has_the_kind_of_a_blocking_one() {
    on(2, |comm, call| {
        let request =
            comm.collectives().iallreduce(&data(0, 1 + comm.rank() as usize), Threads::Any, SUM, |_| ())?;
        let error = comm.worker().wait(request, call).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated, "{error}");
        assert!(error.to_string().contains("disagree on the length"), "{error}");
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on(2, |comm, call| {
        for (outcome, words) in [
            (
                comm.collectives().broadcast(&mut [], 2, call),
                "the root, rank 2, is not in a communicator of size 2",
            ),
            (
                comm.collectives().allreduce(None, &mut [0; 4], &COMPOSE, call),
                "4 bytes is not a whole number of elements",
            ),
            (
                comm.collectives().allreduce(Some(&[0; 2]), &mut [0], &SUM, call),
                "gives 2 bytes where it expects 1",
            ),
            (
                comm.collectives().allgather(None, &mut [0; 3], call),
                "3 bytes does not divide evenly among 2 ranks",
            ),
            (comm.collectives().alltoallv(None, &mut [], call), "2 ranks need a block each"),
            (comm.collectives().reduce_scatter(None, &mut [0], &[1, 1], &SUM, call), "it needs 2 bytes"),
            (comm.collectives().reduce(None, &mut [0], &SUM, 1 - comm.rank(), call), "in place"),
        ] {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        comm.collectives().barrier(call)
    });
}

#[test]
fn a_panic_in_a_reduction_leaves_no_request_behind() {
    on(2, |comm, call| {
        let failing = Reduction { element: 1, commutative: true, combine: |_: &[u8], _: &mut [u8]| panic!() };
        let mut bytes = vec![1; 1 << 20];
        assert!(
            catch_unwind(AssertUnwindSafe(|| comm.collectives().allreduce(None, &mut bytes, &failing, call)))
                .is_err()
        );
        bytes.fill(9);
        comm.collectives().barrier(call)?;
        assert!(bytes.iter().all(|&byte| byte == 9));
        Ok(())
    });
}

#[test]
fn a_collective_that_timed_out_does_not_feed_the_next() {
    on(2, |comm, call| {
        let hurried = call.until(Some(std::time::Instant::now()));
        let outcome = match comm.rank() {
            0 => comm.collectives().allreduce(None, &mut [100], &SUM, &hurried),
            _ => comm.collectives().broadcast(&mut [0], 0, &hurried),
        };
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
        let mut count = [1];
        comm.collectives().allreduce(None, &mut count, &SUM, call)?;
        assert_eq!(count, [2]);
        Ok(())
    });
}
