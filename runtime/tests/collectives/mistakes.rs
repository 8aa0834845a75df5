use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire_runtime::{Call, Comm, Error, ErrorKind, Instance, Options, Reduction, local};

use crate::{COMPOSE, SUM, call, data, on, on_options, on_settings, start_and_wait};

type Collective = fn(&Comm, usize, &Call) -> Result<(), Error>;

/// Runs a collective in which `odd` has another length than the rest, and says which ranks were
/// told. The communicator must work afterwards.
fn told(size: usize, odd: i32, (usual, other): (usize, usize), collective: Collective) -> Vec<bool> {
    told_on(false, size, odd, (usual, other), collective)
}

fn told_on(
    has_slots: bool,
    size: usize,
    odd: i32,
    (usual, other): (usize, usize),
    collective: Collective,
) -> Vec<bool> {
    on_settings(&[("slots_after", if has_slots { "0" } else { "99" })], size, |comm, call| {
        comm.collectives().barrier(call)?;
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

/// For ranks that have chosen an algorithm for long data, and may wait until the error ends the job.
fn assert_ends_job(size: usize, odd: i32, (usual, other): (usize, usize), collective: Collective) {
    let program = |world: &Instance| {
        collective(world.comm(), if world.comm().rank() == odd { other } else { usual }, &call())
    };
    let error = local::run(size, &Options::default(), program).unwrap_err();
    assert!(error.to_string().contains("disagree on the length"), "{error}");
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
        |comm, len, call| start_and_wait(comm, &mut vec![0; len], SUM, None, call),
    ];
    for (collective, lens) in collectives.into_iter().flat_map(|it| LENS.map(|lens| (it, lens))) {
        for (size, odd) in [(2, 1), (5, 0), (6, 5)] {
            for has_slots in [false, true] {
                assert_eq!(told_on(has_slots, size, odd, lens, collective), vec![true; size]);
            }
        }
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
        assert!(told(4, 3, lens, collective)[0] && told_on(true, 8, 7, (8, 4), collective)[0]);
        if lens.0.max(lens.1) < 32 << 10 {
            assert!(told(8, 7, lens, collective)[0]);
        } else {
            assert_ends_job(8, 7, lens, collective);
        }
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
            if (if odd == 0 { lens.1 } else { lens.0 }) < 300_000 {
                assert!(told(size, odd, lens, broadcast)[4]);
            } else {
                assert_ends_job(size, odd, lens, broadcast);
            }
        }
    }
}

#[test]
fn a_disagreement_in_the_background_has_the_kind_of_a_blocking_one() {
    on(2, |comm, call| {
        let error =
            start_and_wait(comm, &mut data(0, 1 + comm.rank() as usize), SUM, None, call).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated, "{error}");
        assert!(error.to_string().contains("disagree on the length"), "{error}");
        Ok(())
    });
}

#[test]
fn strict_names_both_calls_that_differ() {
    let mistakes: [(Collective, &str); 3] = [
        (|comm, _, call| comm.collectives().barrier(call), "calls odd"),
        (
            |comm, len, call| comm.collectives().broadcast(&mut vec![0; len], 1, call),
            "calls odd (8 bytes, root 1)",
        ),
        (|comm, _, call| comm.collectives().broadcast(&mut [0; 9], 0, call), "calls odd (9 bytes, root 0)"),
    ];
    let options = Options { values: vec![("pml.strict".into(), "true".into())], ..Options::default() };
    for (mistake, words) in mistakes {
        on_options(&options, 5, |comm, call| {
            let outcome = match comm.rank() {
                3 => mistake(comm, 8, &Call { name: "odd", ..*call }),
                _ => comm.collectives().broadcast(&mut [0; 8], 0, call),
            };
            let error = outcome.unwrap_err().to_string();
            assert!(
                [words, "calls test (8 bytes, root 0)", "rank 3 on"].iter().all(|it| error.contains(it)),
                "{error}"
            );
            comm.collectives().barrier(call)
        });
    }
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
