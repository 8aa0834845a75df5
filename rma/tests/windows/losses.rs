//! Members that die. One that shuts its engine down with no goodbye looks just like that.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rankwire_rma::LockKind::{Exclusive, Shared};
use rankwire_runtime::{Buffer, Error, ErrorKind, Instance};

use crate::rules::until;
use crate::{CALL, MAPPED, NATIVE, Rig, TCP, Way, try_run};

/// Rank 2 of three does `last_deed` and dies. Then the others run `survive`.
fn after_a_death(
    way: Way,
    last_deed: impl Fn(&Rig) -> Result<(), Error> + Sync,
    survive: impl Fn(&Instance, &Rig) + Sync,
) {
    let (ready, survived) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let outcome = try_run(way, (3, 1), |world, rig| {
        // With no launcher, only a rank that has a link to it hears of a death.
        for step in 1..3 {
            let (to, from) = ((rig.window.rank() + step) % 3, (rig.window.rank() + 3 - step) % 3);
            // SAFETY: there are no bytes.
            unsafe { world.comm().sendrecv((to, 0, Buffer::EMPTY), (from, 0, Buffer::EMPTY), CALL) }?;
        }
        if rig.window.rank() == 2 {
            last_deed(rig)?;
            until(|| ready.load(SeqCst) == 2);
            world.worker().shut_down();
        } else {
            ready.fetch_add(1, SeqCst);
            assert_eq!(world.comm().probe(2, 0, CALL).unwrap_err().kind(), ErrorKind::PeerLost);
            survive(world, rig);
            survived.fetch_add(1, SeqCst);
        }
        until(|| survived.load(SeqCst) == 2);
        Ok(())
    });
    assert_eq!(survived.load(SeqCst), 2, "{way:?}: {outcome:?}");
}

fn is_loss<T>(outcome: Result<T, Error>) -> bool {
    outcome.is_err_and(|error| error.kind() == ErrorKind::PeerLost)
}

#[test]
fn a_dead_holder_of_a_lock_gives_an_error_and_other_locks_go_on() {
    for (way, kind) in [MAPPED, NATIVE, TCP].into_iter().flat_map(|way| [(way, Exclusive), (way, Shared)]) {
        after_a_death(
            way,
            |rig| rig.window.lock(0, Some(kind), CALL),
            |_, rig| {
                assert!(is_loss(rig.window.lock(0, Some(Exclusive), CALL)));
                rig.window.lock(1, Some(Exclusive), CALL).unwrap();
                rig.put((1, 0), &[1]).and(rig.window.unlock(1, CALL)).unwrap();
            },
        );
    }
}

#[test]
fn a_dead_target_gives_an_error_in_every_kind_of_epoch() {
    for way in [MAPPED, NATIVE, TCP] {
        after_a_death(
            way,
            |_| Ok(()),
            |world, rig| {
                let (window, dead) = (&rig.window, world.comm().group().include(&[2]).unwrap());
                assert!(is_loss(window.lock(2, Some(Shared), CALL)));
                window.lock(2, None, CALL).unwrap();
                assert!(is_loss(rig.put((2, 0), &[1]).and(window.flush(Some(2), true, CALL))));
                assert!(is_loss(window.unlock(2, CALL)) && is_loss(window.start(&dead, true, CALL)));
                assert!(is_loss(window.post(&dead, true, CALL).and(window.await_origins(CALL))));
                assert!(is_loss(window.fence(false, CALL)) && is_loss(window.free(CALL)));
            },
        );
    }
}
