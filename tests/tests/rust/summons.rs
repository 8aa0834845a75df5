//! What a rank that has no core for its watcher shows the others on its host.

use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::Instant;

use rankwire::World;
use rankwire_bootstrap::{allowed_cpus, commons};
use rankwire_tests::{rank_program, run, wait_until};

use crate::BRIEF;

/// The word on one of the board's lines, in the file that the agent gave us.
fn board(line: u64) -> u64 {
    let path = format!("/proc/self/fd/{}", std::env::var(commons::FD_VARIABLE).unwrap());
    let (file, mut word) = (std::fs::File::open(path).unwrap(), [0; 8]);
    file.read_exact_at(&mut word, (128 << 10) + line * 128).unwrap();
    u64::from_ne_bytes(word)
}

fn is_waiting() -> bool {
    board(0) == 0
}

/// Runs `program` as a job of one rank on one core.
fn on_a_full_host(program: impl FnOnce()) {
    let program = rank_program(program);
    run(&format!("-n 1 taskset -c {}", allowed_cpus()[0])).args(&program).succeeds();
}

fn wait_briefly(world: &World) {
    let request = world.irecv(0, 9, vec![0_u8]).unwrap();
    assert!(!request.wait_until(Instant::now() + BRIEF));
    request.cancel().unwrap();
}

#[test]
fn a_wait_shows_while_it_lasts() {
    on_a_full_host(|| {
        let world = rankwire::init().unwrap();
        assert!(!is_waiting());
        let request = world.irecv(0, 0, vec![0_u8]).unwrap();
        thread::scope(|scope| {
            let witness = scope.spawn(|| wait_until("the wait shows", is_waiting));
            while !witness.is_finished() {
                assert!(!request.wait_until(Instant::now() + BRIEF));
                assert!(!is_waiting());
            }
        });
        request.cancel().unwrap();
        world.finalize().unwrap();
    });
}

#[test]
fn vain_tests_show_until_one_succeeds() {
    on_a_full_host(|| {
        let world = rankwire::init().unwrap();
        let request = world.irecv(0, 0, vec![0_u8]).unwrap();
        wait_until("the tests show", || (0..1000).any(|_| !request.test() && is_waiting()));
        world.send(0, 0, &0_u8).unwrap();
        assert!(world.try_probe(0, 1).unwrap().is_none() && request.test());
        world.send(0, 1, &0_u8).unwrap();
        assert!(world.try_probe(0, 1).unwrap().is_some() && !is_waiting());
        world.finalize().unwrap();
    });
}

#[test]
fn a_pending_future_shows_through_other_waits() {
    on_a_full_host(|| {
        let world = rankwire::init().unwrap();
        let mut future = pin!(world.irecv(0, 0, vec![0_u8]).unwrap());
        assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        wait_briefly(&world);
        assert!(is_waiting());
        world.send(0, 0, &0_u8).unwrap();
        assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_ready());
        wait_until("it no longer shows", || (wait_briefly(&world), !is_waiting()).1);
        world.finalize().unwrap();
    });
}

#[test]
fn work_that_is_left_behind_gets_a_note() {
    on_a_full_host(|| {
        let world = rankwire::init().unwrap();
        wait_until("a note is posted", || {
            let request = world.irecv(0, 0, vec![0_u8]).unwrap();
            let is_posted = board(1) != 0;
            request.cancel().unwrap();
            wait_briefly(&world);
            is_posted
        });
        wait_until("it is taken back", || (wait_briefly(&world), board(1) == 0).1);
        world.finalize().unwrap();
    });
}
