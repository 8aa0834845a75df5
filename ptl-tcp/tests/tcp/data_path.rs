//! What the fast path costs, counted in system calls, and how it shares fragments.

use rankwire_ptl::conformance::{Frame, Rig, Setup};
use rankwire_ptl::{PeerId, Sent};
use rankwire_ptl_tcp::Tcp;

/// Sends a frame to rank 0, and waits until its socket has it, without giving rank 0 a turn.
fn post(rig: &mut Rig, from: usize, frame: &Frame) {
    rig[from].until("the frame has left", |node| node.send(0, frame, false) == Sent::Gone);
}

/// The reads that rank 0 makes in one turn without events.
fn reads_in_a_turn(rig: &mut Rig) -> u64 {
    let before = rig[0].counter("reads");
    rig[0].poll(false);
    rig[0].counter("reads") - before
}

#[test]
fn a_burst_leaves_in_one_write() {
    let mut rig = Rig::pair(&Setup::new(Tcp));
    let frames: Vec<_> = (0..500).map(|number| Frame::numbered(number, 8)).collect();
    for frame in &frames {
        assert_eq!(rig[0].send(1, frame, true), Sent::Queued);
    }
    rig.expect(0, 1, &frames);
    assert_eq!(rig[0].counter("writes"), 1);
}

#[test]
fn among_many_senders_a_turn_reads_no_empty_link() {
    let mut rig = Rig::new(&Setup::new(Tcp), 8);
    (1..8).for_each(|rank| rig.link(rank, 0));
    let frames = [Frame::numbered(0, 8)];
    for _ in 0..40 {
        (1..8).for_each(|rank| post(&mut rig, rank, &frames[0]));
        (1..8).for_each(|rank| rig.expect(rank, 0, &frames));
    }
    reads_in_a_turn(&mut rig);
    assert_eq!(reads_in_a_turn(&mut rig), 0);
}

#[test]
fn a_turn_reads_only_the_link_in_use_and_then_none() {
    let mut rig = Rig::new(&Setup::new(Tcp), 4);
    (1..4).for_each(|rank| rig.link(rank, 0));
    let frames = [Frame::numbered(0, 8)];
    for _ in 0..20 {
        post(&mut rig, 2, &frames[0]);
        rig.expect(2, 0, &frames);
    }
    assert_eq!(reads_in_a_turn(&mut rig), 1);
    assert!((0..100_000).any(|_| reads_in_a_turn(&mut rig) == 0), "the link stays hot");
    post(&mut rig, 2, &frames[0]);
    rig.expect(2, 0, &frames);
}

#[test]
fn a_link_that_left_epoll_still_wakes_a_sleeper() {
    let mut rig = Rig::pair(&Setup::new(Tcp));
    let frame = Frame::numbered(0, 8);
    for sent in 1..=100 {
        post(&mut rig, 1, &frame);
        while rig[0].sink.frames(PeerId(1)).len() < sent {
            rig[0].poll(true);
        }
    }
    rig[0].poll(true);
    assert_eq!(rig[0].module().arm(), rankwire_ptl::Arm::Sleep(None));
    post(&mut rig, 1, &frame);
    assert!(crate::network::await_readable([rig[0].module().descriptor()], 3_000));
}

#[test]
fn long_frames_from_many_peers_share_one_fragment() {
    for placing in [false, true] {
        let mut rig = Rig::new(&Setup::new(Tcp).set("free_list_max", "1").set("sndbuf", "16k"), 7);
        (1..7).for_each(|rank| rig.link(rank, 0));
        rig[0].sink.placing = placing;
        let frames: Vec<_> = (0..20).map(|number| Frame::numbered(number, number * 9_973)).collect();
        for frame in &frames {
            (1..7).for_each(|rank| rig.lend(rank, 0, frame));
        }
        (1..7).for_each(|rank| rig.expect(rank, 0, &frames));
        assert_eq!(rig[0].counter("receive_fragments_allocated"), 1);
        assert_ne!(rig[0].counter("receive_fragments_exhausted"), 0);
    }
}

#[test]
fn a_peer_that_does_not_read_holds_one_fragment() {
    let mut rig = Rig::new(&Setup::new(Tcp).set("free_list_max", "2"), 3);
    (1..3).for_each(|rank| rig.link(0, rank));
    let frame = Frame::numbered(0, 10_000);
    while rig[0].send(1, &frame, false) != Sent::Busy {}
    assert_eq!(rig[0].counter("send_fragments_in_use"), 1);
    assert_eq!(rig[0].send(2, &frame, false), Sent::Gone);
}

#[test]
fn what_was_gone_survives_a_frame_that_crosses_the_disconnect() {
    let mut rig = Rig::pair(&Setup::new(Tcp).set("rcvbuf", "16k").set("sndbuf", "200k"));
    let mut frames = Vec::new();
    while rig[0].send(1, &Frame::numbered(frames.len(), 4_000), false) == Sent::Gone {
        frames.push(Frame::numbered(frames.len(), 4_000));
    }
    rig[0].disconnect(1);
    post(&mut rig, 1, &frames[0]);
    rig.until("the link ends", |rig| !rig[1].sink.failures.is_empty());
    assert!(rig[1].sink.frames(PeerId(0)).starts_with(&frames));
}

#[test]
fn a_run_of_short_frames_is_with_the_kernel_and_a_flush_ends_it() {
    let mut rig = Rig::pair(&Setup::new(Tcp));
    let frames: Vec<_> = (0..1000).map(|number| Frame::numbered(number, 8)).collect();
    for frame in &frames {
        assert_ne!(rig[0].send(1, frame, false), Sent::Busy);
    }
    rig[1].until("the run has come", |node| node.sink.frames(PeerId(0)) == frames);
    rig[0].module().flush();
    assert_eq!(rig[0].send(1, &frames[0], false), Sent::Gone);
}
