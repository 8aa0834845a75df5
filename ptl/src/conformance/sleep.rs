//! Cases on sleeping. Where a module names a deadline, that may end the sleep.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::frames::fill;
use super::rig::{PATIENCE, assert_same, readable, sleep, slot};
use super::{Frame, Node, Rig, Setup};
use crate::{Arm, Sent};

/// Puts rank 0 to sleep, lets `act` work on rank 1, and checks that the sleep ends.
fn wakes(rig: &mut Rig, act: impl FnOnce(&mut Node)) {
    let limit = Instant::now() + PATIENCE;
    let deadline = loop {
        if let Arm::Sleep(deadline) = rig[0].module().arm() {
            break deadline;
        }
        rig[0].module().disarm();
        rig[0].poll(true);
        assert!(Instant::now() < limit, "the module never agrees to sleep");
    };
    act(&mut rig[1]);
    while !readable(&rig.nodes[..1], Duration::from_millis(1))[0]
        && deadline.is_none_or(|deadline| Instant::now() < deadline)
    {
        assert!(Instant::now() < limit, "the sleeper was not woken");
        rig[1].poll(true);
    }
    rig[0].module().disarm();
    rig[0].poll(true);
}

/// An idle link wakes its module no more than a few hundred times a second.
pub fn an_idle_module_sleeps(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    rig.exchange(0, 1);
    rig.settle();
    let (end, mut wakes) = (Instant::now() + Duration::from_millis(300), 0);
    while Instant::now() < end {
        let ready = sleep(&mut rig.nodes, end);
        for (node, ready) in rig.nodes.iter_mut().zip(ready) {
            node.poll(ready);
        }
        wakes += 1;
    }
    assert!(wakes < 300, "two idle modules woke {wakes} times in 0.3 s");
    rig.exchange(0, 1);
}

/// A dial shows on the descriptor, armed or not.
pub fn a_dial_wakes_the_sleeper(setup: &Setup) {
    let mut rig = Rig::new(setup, 3);
    rig.settle();
    wakes(&mut rig, |node| node.connect(0));
    rig.until("the link is up", |rig| rig[0].sink.is_up(slot(1)) && rig[1].sink.is_up(slot(0)));
    rig.settle();
    rig[2].connect(0);
    let limit = Instant::now() + PATIENCE;
    while !readable(&rig.nodes[..1], Duration::from_millis(1))[0] {
        assert!(Instant::now() < limit, "a dial does not show on a descriptor that is not armed");
        rig[2].poll(true);
    }
}

/// A frame ends a sleep, again and again, and one that came before `arm` prevents it.
pub fn a_frame_wakes_the_sleeper(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    for number in 0..20 {
        rig.settle();
        let frame = Frame::numbered(number, number * 10);
        let send = |node: &mut Node| assert_ne!(node.send(0, &frame, false), Sent::Busy);
        if number % 2 == 0 {
            wakes(&mut rig, send);
        } else {
            send(&mut rig[1]);
            let limit = Instant::now() + PATIENCE;
            sleep(&mut rig.nodes, limit);
            assert!(Instant::now() < limit, "the modules slept on a frame");
        }
        rig.expect(1, 0, &[frame]);
    }
}

/// A sender that was refused sleeps, and wakes when the receiver makes room.
pub fn room_wakes_the_sleeper(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    for len in [rig.max_payload(0), 256] {
        let mut frames = fill(&mut rig[0], 1, len);
        let last = Frame::numbered(frames.len(), len);
        let send = |node: &mut Node| {
            node.until("the link has room", |node| node.send(1, &last, false) != Sent::Busy)
        };
        // The sender is very likely asleep after this pause, and the case holds if it is not.
        alongside(&mut rig, send, |_| std::thread::sleep(Duration::from_millis(50)));
        frames.push(last);
        rig.expect(0, 1, &frames);
    }
}

/// The end of a peer ends a sleep.
pub fn a_failure_wakes_the_sleeper(setup: &Setup) {
    for end in [Node::close, |node: &mut Node| node.disconnect(0)] {
        let mut rig = Rig::pair(setup);
        rig.exchange(0, 1);
        rig.settle();
        wakes(&mut rig, end);
        rig.until("the link fails", |rig| !rig[0].sink.is_up(slot(1)));
    }
}

/// Two ranks on threads of their own pass a frame to and fro, and sleep whenever they can.
pub fn two_threads_miss_no_wake_up(setup: &Setup) {
    const ROUNDS: usize = 400;
    let mut rig = Rig::pair(setup);
    let frames: Vec<_> = (0..ROUNDS).map(|number| Frame::numbered(number, number % 200)).collect();
    let play = |node: &mut Node, to: usize| {
        for (round, frame) in frames.iter().enumerate() {
            node.until("the frame arrives", |node| node.sink.frames(slot(to)).len() >= round + 1 - to);
            node.until("the link has room", |node| node.send(to, frame, false) != Sent::Busy);
        }
    };
    alongside(&mut rig, |node| play(node, 1), |node| play(node, 0));
    rig.expect(1, 0, &frames);
    assert_same(rig[1].sink.frames(slot(0)), &frames);
}

/// Runs each of two ranks on a thread. The one that ends first is driven until the other has.
fn alongside(rig: &mut Rig, first: impl FnOnce(&mut Node) + Send, second: impl FnOnce(&mut Node) + Send) {
    let [one, other] = &mut rig.nodes[..] else { unreachable!("a pair has two ranks") };
    let ended = AtomicUsize::new(0);
    let linger = |node: &mut Node| {
        ended.fetch_add(1, Ordering::SeqCst);
        let limit = Instant::now() + PATIENCE;
        while ended.load(Ordering::SeqCst) < 2 && Instant::now() < limit {
            if !node.poll(true).moved {
                sleep(std::slice::from_mut(node), Instant::now() + Duration::from_millis(1));
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            first(one);
            linger(one);
        });
        second(other);
        linger(other);
    });
}
