//! A receiver whose next message is always there.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rankwire::{Any, Builder, Result, Status, World, wait_all, wait_any};
use rankwire_tests::wait_until;

/// The messages after which the sender has much credit, and those within which another sender is to be heard.
const WARM: usize = 100_000;
const PATIENCE: usize = 4000;

fn another_sender_gets_through(receive: fn(&World) -> Result<Status>) {
    let (taken, polls, is_heard) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    let program = |world: &World| match world.rank() {
        0 => {
            while receive(world)?.source() == 1 {
                let (count, polled) = (taken.fetch_add(1, Relaxed), polls.load(Relaxed));
                assert!(count < WARM + PATIENCE, "rank 2 is not heard");
                // Rank 2 gets to act between any two receives, however the threads are scheduled.
                while count >= WARM && polls.load(Relaxed) < polled + 2 {
                    thread::sleep(Duration::from_micros(20));
                }
            }
            is_heard.store(true, Relaxed);
            while receive(world)?.tag() == 0 {}
            Ok(())
        }
        1 => {
            while !is_heard.load(Relaxed) {
                world.send(0, 0, &0_u8)?;
            }
            world.send(0, 1, &0_u8)
        }
        _ => {
            wait_until("the flood is under way", || taken.load(Relaxed) > WARM);
            let sending = world.isend(0, 0, vec![0_u8])?;
            while !is_heard.load(Relaxed) && taken.load(Relaxed) <= WARM + PATIENCE {
                world.try_probe(0, 0)?;
                polls.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_micros(20));
            }
            sending.wait().map(drop)
        }
    };
    Builder::new().transports("shm").set("wait.watcher", "false").run_local(3, program).unwrap();
}

#[test]
fn a_blocking_receive_accepts_new_links() {
    another_sender_gets_through(|world| world.recv(Any, Any, &mut 0_u8));
}

#[test]
fn waiting_for_all_accepts_new_links() {
    another_sender_gets_through(|world| Ok(wait_all([world.irecv(Any, Any, vec![0_u8])?])?[0].1));
}

#[test]
fn waiting_for_any_accepts_new_links() {
    another_sender_gets_through(|world| {
        let requests = [world.irecv(Any, Any, vec![0_u8])?];
        wait_any(&requests)?;
        let [request] = requests;
        Ok(request.wait()?.1)
    });
}
