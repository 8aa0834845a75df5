use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::time::{Duration, Instant};

use rankwire::{ErrorKind, run_local, wait_all};

use crate::collectives::join;
use crate::futures::block_on;
use crate::{BRIEF, LONG, assert_fails, numbers, on_each_transport};

#[test]
fn all_kinds_are_under_way_at_once_and_end_in_any_order() {
    on_each_transport(3, |world| {
        let (rank, own) = (world.rank(), || vec![[world.rank() as u64 + 1, 10]]);
        let barrier = world.ibarrier()?;
        let broadcast = world.ibroadcast(2, if rank == 2 { numbers(LONG) } else { vec![0; LONG] })?;
        let reductions =
            [world.iall_reduce(own(), join)?, world.ireduce(1, own(), join)?, world.iscan(own(), join)?];
        let before = world.iexclusive_scan(own(), [0, 1], join)?;
        let gather = world.igather(1, Arc::from([rank]), vec![9; 3])?;
        let all_gather = world.iall_gather(vec![rank], vec![9; 3])?;
        let scatter = world.iscatter(0, if rank == 0 { vec![5, 6, 7] } else { vec![] }, vec![0])?;
        let all_to_all = world.iall_to_all(vec![10 * rank, 10 * rank + 1, 10 * rank + 2], vec![0; 3])?;
        block_on(async {
            assert_eq!(all_to_all.await?.1, [rank, 10 + rank, 20 + rank]);
            assert_eq!(scatter.await?.1, [5 + rank]);
            assert_eq!(all_gather.await?, (vec![rank], vec![0, 1, 2]));
            assert_eq!(gather.await?.1, if rank == 1 { [0, 1, 2] } else { [9; 3] });
            assert_eq!(before.await?.1[0][0], [0, 1, 12][rank]);
            let digits: Vec<_> = wait_all(reductions)?.iter().map(|(result, _)| result[0][0]).collect();
            assert_eq!(digits, [123, [1, 123, 3][rank], [1, 12, 123][rank]]);
            assert!(broadcast.wait()? == numbers(LONG));
            barrier.await
        })
        .0
    });
}

#[test]
fn a_collective_is_not_done_before_the_last_rank_starts_it() {
    let looked = Barrier::new(2);
    on_each_transport(2, |world| {
        if world.rank() == 1 {
            looked.wait();
            return world.ibarrier()?.wait();
        }
        let barrier = world.ibarrier()?;
        let is_done = barrier.test() || barrier.wait_until(Instant::now() + BRIEF);
        looked.wait();
        assert!(!is_done);
        barrier.wait()
    });
}

#[test]
fn a_reduction_advances_while_its_rank_makes_no_call() {
    let (done, heard) = mpsc::channel();
    let heard = std::sync::Mutex::new(heard);
    on_each_transport(2, |world| {
        let summing = world.iall_reduce(numbers(LONG), |a, b| a + b)?;
        if world.rank() == 0 {
            heard.lock().unwrap().recv_timeout(Duration::from_secs(60)).expect("the other rank gets its sum");
        }
        assert!(summing.wait()?.into_iter().eq((1..=LONG as u64).map(|value| 2 * value)));
        (world.rank() == 1).then(|| done.send(()).unwrap());
        Ok(())
    });
}

#[test]
fn one_that_is_dropped_or_leaked_goes_on_in_memory_of_its_own() {
    on_each_transport(3, |world| {
        let twin = world.dup()?;
        let summing = twin.iall_reduce(numbers(LONG), |a, b| a + b)?;
        drop(twin);
        match world.rank() {
            0 => drop(summing),
            1 => std::mem::forget(summing),
            _ => assert!(summing.wait()?.into_iter().eq((1..=LONG as u64).map(|value| 3 * value))),
        }
        // Had the vector been freed, this would take its place.
        let successor = vec![u64::MAX; LONG];
        world.barrier()?;
        assert!(successor.iter().all(|&value| value == u64::MAX));
        Ok(())
    });
}

#[test]
fn a_closure_that_panics_fails_the_collective() {
    let failures = AtomicUsize::new(0);
    run_local(2, |world| {
        let outcome = world.iall_reduce(vec![1_u8], |_, _| panic!("out of luck"))?.wait();
        failures.fetch_add(outcome.is_err().into(), SeqCst);
        assert_fails(world.iall_to_all(vec![0.0; 3], vec![0.0; 3]), ErrorKind::InvalidArgument, "3 elements");
        assert_fails(world.ibroadcast(2, vec![0_u8]), ErrorKind::InvalidRank, "rank 2");
        Ok(())
    })
    .unwrap();
    assert_eq!(failures.into_inner(), 2);
}
