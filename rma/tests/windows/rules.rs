//! Locks, passive targets, and mistakes.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rankwire_rma::LockKind::{Exclusive, Shared};
use rankwire_runtime::{ErrorKind, Instance};

use crate::{CALL, Kind, MAPPED, NATIVE, TCP, WAYS, barrier, run, try_run};

/// Waits with no call of the library.
pub fn until(is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never came to pass");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn an_exclusive_lock_keeps_all_others_out() {
    for way in [MAPPED, NATIVE, TCP] {
        run(way, (4, 1), |world, rig| {
            for _ in 0..50 {
                rig.window.lock(0, Some(Exclusive), CALL)?;
                rig.put((0, 0), &[rig.get((0, 0))? + 1])?;
                rig.window.unlock(0, CALL)?;
            }
            barrier(world)?;
            assert_eq!(rig.load(0), if rig.window.rank() == 0 { 200 } else { 0 });
            Ok(())
        });
    }
}

#[test]
fn an_epoch_ends_while_its_target_makes_no_call() {
    for way in WAYS {
        let done = AtomicUsize::new(0);
        run(way, (2, 40_000), |_, rig| {
            if rig.window.rank() == 1 {
                rig.window.lock(0, Some(Exclusive), CALL)?;
                rig.put((0, 0), &[7; 40_000]).and_then(|()| rig.window.flush(Some(0), true, CALL))?;
                assert_eq!(rig.get((0, 39_999))?, 7);
                rig.window.unlock(0, CALL)?;
                done.store(1, SeqCst);
            }
            until(|| done.load(SeqCst) == 1);
            assert_eq!(rig.load(5), if rig.window.rank() == 0 { 7 } else { 0 });
            Ok(())
        });
    }
}

/// How many frames this rank has handled.
fn frames(world: &Instance) -> u64 {
    world.worker().with(|pml| pml.peers().map(|peer| peer.frames_handled).sum())
}

#[test]
fn waiters_get_the_lock_in_the_order_of_their_coming_and_see_the_last_put() {
    for way in [MAPPED, NATIVE, TCP] {
        // Rank 0 holds its own lock, shared. Rank 1 wants it to itself, so that 2 and 3 may not join rank 0.
        let (turn, order) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        run(way, (4, 1), |world, rig| {
            let (window, rank) = (&rig.window, rig.window.rank() as usize);
            window.lock(0, Some(Exclusive), CALL).and_then(|()| window.unlock(0, CALL))?;
            if rank != 0 {
                world.comm().collectives().broadcast(&mut [0], 0, CALL)?;
                // SAFETY: there are no bytes.
                unsafe { world.comm().send(0, 0, rankwire_runtime::Buffer::EMPTY, CALL) }?;
                until(|| turn.load(SeqCst) == rank);
                window.lock(0, Some(if rank == 1 { Exclusive } else { Shared }), CALL)?;
                order.lock().unwrap().push(rank.min(2));
                if rank == 1 {
                    rig.put((0, 0), &[42])?
                } else {
                    assert_eq!(rig.get((0, 0))?, 42)
                }
                return window.unlock(0, CALL);
            }
            world.comm().collectives().broadcast(&mut [0], 0, CALL)?;
            (1..4).try_for_each(|from| {
                // SAFETY: there are no bytes.
                unsafe { world.comm().recv(from, 0, rankwire_runtime::Buffer::EMPTY, CALL) }.map(drop)
            })?;
            window.lock(0, Some(Shared), CALL)?;
            for next in 1..4 {
                let before = frames(world);
                turn.store(next, SeqCst);
                until(|| {
                    world.worker().advance();
                    frames(world) > before
                });
            }
            order.lock().unwrap().push(0);
            window.unlock(0, CALL)
        });
        assert_eq!(*order.lock().unwrap(), [0, 1, 2, 2], "{way:?}");
    }
}

#[test]
fn an_access_outside_the_window_fails_by_the_next_flush_and_touches_nothing() {
    for way in WAYS {
        run(way, (2, 20_000), |world, rig| {
            let other = 1 - rig.window.rank();
            rig.window.lock_all(true, CALL)?;
            for (index, len) in [(20_000, 1), (-1, 2), (19_999, 2), (1, 20_000), (1, 20_000), (1 << 50, 1)] {
                let outcome =
                    rig.put((other, index), &vec![1; len]).and(rig.window.flush(Some(other), true, CALL));
                assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutsideWindow, "{way:?} at {index}");
            }
            let error = rig.get((other, 20_000)).unwrap_err();
            assert!(error.to_string().contains(&format!("rank {other} of window")), "{error}");
            assert_eq!(rig.get((other, 19_999))?, 0);
            rig.window.unlock_all(CALL).and_then(|()| barrier(world))?;
            assert!((0..20_000).all(|index| rig.load(index) == 0));
            if way.0 == Kind::Dynamic {
                rig.window.detach(rig.own.cast(), CALL).and_then(|()| rig.window.fence(true, CALL))?;
                assert_eq!(rig.get((other, 0)).unwrap_err().kind(), ErrorKind::OutsideWindow);
            }
            Ok(())
        });
    }
}

#[test]
fn an_access_outside_an_epoch_fails() {
    run(MAPPED, (2, 1), |_, rig| {
        let refuses = |rank| rig.get((rank, 0)).is_err_and(|error| error.kind() == ErrorKind::OutsideEpoch);
        assert!(refuses(0) && rig.window.flush(None, true, CALL).is_err());
        rig.window.lock(0, Some(Shared), CALL)?;
        assert!(!refuses(0) && refuses(1) && rig.window.require_closed().is_err());
        rig.window.unlock(0, CALL).and_then(|()| rig.window.fence(false, CALL))?;
        assert!(refuses(0) && rig.window.await_origins(CALL).is_err());
        Ok(())
    });
}

#[test]
fn long_accesses_to_given_memory_need_no_message_once_the_key_has_come() {
    run(NATIVE, (2, 20_000), |world, rig| {
        if rig.window.rank() == 1 {
            let sent = || world.worker().with(|pml| pml.peers().map(|peer| peer.frames_sent).sum::<u64>());
            let put = |value| {
                rig.put((0, 0), &[value; 20_000]).and_then(|()| rig.window.flush(Some(0), true, CALL))
            };
            rig.window.lock(0, Some(Shared), CALL).and_then(|()| put(1))?;
            let before = sent();
            assert_eq!((put(2).and_then(|()| rig.get((0, 19_999)))?, sent()), (2, before));
            rig.window.unlock(0, CALL)?;
        }
        Ok(())
    });
}

#[test]
fn a_put_and_its_flush_are_one_write_and_one_answer_over_tcp() {
    run(TCP, (2, 1), |world, rig| {
        let counter = |name: &str| {
            let counters = world.worker().with(|pml| pml.modules()[0].counters());
            counters.iter().find(|counter| counter.name == name).unwrap().value
        };
        let mut costs = Vec::new();
        rig.window.lock_all(false, CALL)?;
        for _ in 0..if rig.window.rank() == 1 { 21 } else { 0 } {
            let before = (counter("writes"), counter("frames_received"));
            rig.put((0, 0), &[1]).and_then(|()| rig.window.flush(Some(0), true, CALL))?;
            costs.push((counter("writes") - before.0, counter("frames_received") - before.1));
        }
        // The progress thread may send a put by itself, if this thread loses its core.
        costs.sort_unstable();
        assert!(costs.is_empty() || costs[10] == (1, 1), "{costs:?}");
        rig.window.unlock_all(CALL)
    });
}

#[test]
fn a_deadlock_over_locks_or_epochs_is_reported() {
    for way in [MAPPED, TCP] {
        let crossed = try_run(way, (2, 1), |world, rig| {
            let rank = rig.window.rank();
            rig.window.set_name("grid");
            rig.window.lock(rank, Some(Exclusive), CALL).and_then(|()| barrier(world))?;
            rig.window.lock(1 - rank, Some(Shared), CALL)
        });
        let report = crossed.unwrap_err().to_string();
        let line =
            r#"wait for a shared lock on rank 1 of window "grid"; holds the exclusive lock on rank 0 of"#;
        assert!(report.contains("deadlock") && report.contains(line), "{report}");
    }
    let unposted = try_run(MAPPED, (2, 1), |world, rig| {
        rig.window.start(&world.comm().group().exclude(&[rig.window.rank()])?, true, CALL)
    });
    let report = unposted.unwrap_err().to_string();
    assert!(report.contains("to post, which needs rank 1") && report.contains("0 -> 1 -> 0"), "{report}");
}
