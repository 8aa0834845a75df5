//! Inboxes, rings and connections, with every module in this process.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rankwire_ptl::conformance::{Frame, Rig};
use rankwire_ptl::{Arm, PeerId, Sent};

#[test]
fn order_holds_across_the_switch_to_a_ring() {
    let mut rig = Rig::pair(&crate::setup());
    let frames: Vec<_> = (0..60).map(|number| Frame::numbered(number, number * 7)).collect();
    let send = |rig: &mut Rig, frames: &[Frame]| {
        frames.iter().for_each(|frame| assert_eq!(rig[0].send(1, frame, false), Sent::Gone));
    };
    send(&mut rig, &frames[..20]);
    rig[1].poll(true);
    // These wait in the inbox while the later ones are already in the ring.
    send(&mut rig, &frames[20..40]);
    rig[0].poll(true);
    send(&mut rig, &frames[40..]);
    rig[1].sink.sated = true;
    rig.expect(0, 1, &frames);
    assert_eq!(rig[1].counter("rings"), 1);
}

#[test]
fn rings_are_bounded_and_given_out_again() {
    let mut rig = Rig::new(&crate::setup().set("rings", "2").set("ring_after", "1"), 5);
    let chat = |rig: &mut Rig, rank| {
        for _ in 0..2 {
            rig.exchange(rank, 0);
            rig.settle();
        }
    };
    for rank in 1..5 {
        rig.link(rank, 0);
        chat(&mut rig, rank);
    }
    assert_eq!(rig[0].counter("rings"), 2);
    rig[1].close();
    rig.settle();
    assert_eq!(rig[0].counter("rings"), 1);
    chat(&mut rig, 4);
    assert_eq!(rig[0].counter("rings"), 2);
}

#[test]
fn a_busy_ring_does_not_starve_another() {
    let mut rig = Rig::new(&crate::setup().set("ring_after", "1"), 3);
    for rank in [1, 2, 1, 2] {
        rig.link(rank, 0);
        rig.exchange(rank, 0);
        rig.settle();
    }
    assert_eq!(rig[0].counter("rings"), 2);
    rig[0].sink.sated = true;
    for rank in [1, 2].repeat(10) {
        assert_eq!(rig[rank].send(0, &Frame::numbered(0, 8), false), Sent::Gone);
    }
    (0..10).for_each(|_| assert!(rig[0].poll(false).moved));
    assert_eq!([1, 2].map(|rank| rig[0].sink.frames(PeerId(rank)).len()), [5, 5]);
}

#[test]
fn ends_may_differ_in_their_sizes() {
    let mut rig =
        Rig::pair(&crate::setup().set("ring_size", "4KiB").set_side(0, "eager_limit", "64KiB").set_side(
            1,
            "frag_size",
            "256",
        ));
    for number in 0..40 {
        let frame = Frame::numbered(number, (64 << 10) - number % 3 * 30_000);
        rig.send(0, 1, &frame, false);
        rig.expect(0, 1, &[frame]);
        rig.settle();
    }
    assert_eq!(rig[1].counter("rings"), 1);
}

#[test]
fn all_may_dial_all_at_once() {
    const SIZE: usize = 8;
    let mut rig = Rig::new(&crate::setup(), SIZE);
    let pairs =
        || (0..SIZE).flat_map(|from| (0..SIZE).map(move |to| (from, to))).filter(|(from, to)| from != to);
    pairs().for_each(|(from, to)| rig[from].connect(to));
    for (from, to) in pairs() {
        rig.send(from, to, &Frame::numbered(from * SIZE + to, 100), false);
    }
    pairs().for_each(|(from, to)| rig.expect(from, to, &[Frame::numbered(from * SIZE + to, 100)]));
    rig.settle();
    assert!(rig.nodes.iter().all(|node| node.sink.ups.len() == SIZE - 1 && node.sink.failures.is_empty()));
}

#[test]
fn another_job_gets_frames_and_no_memory() {
    let mut rig = Rig::new(&crate::setup(), 2);
    (0..2).for_each(|rank| rig[rank].edit_peer(1 - rank, |peer| peer.same_job = false));
    rig.link(0, 1);
    rig.exchange(0, 1);
    assert!(!rig[0].module().domain().unwrap().serves(PeerId(1), 1 << 20));
    assert!(rig[0].module().describe(PeerId(1)).unwrap().contains("another job"));
}

#[test]
fn another_host_is_out_of_reach() {
    let mut rig = Rig::new(&crate::setup().across_hosts(), 2);
    let peer = rig[0].peer(1);
    assert!(rig[0].module().reaches(&peer).unwrap_err().to_string().contains("another host"));
}

#[test]
fn an_outlet_keeps_order_wakes_a_sleeper_and_closes_with_its_link() {
    let mut rig = Rig::pair(&crate::setup().set("ring_after", "1").set("unfence_after", "1"));
    let outlet = rig[0].module().outlet(PeerId(1)).unwrap();
    assert!(!outlet.has_room(), "there is no ring yet");
    for _ in 0..3 {
        let frame = Frame::numbered(9, 8);
        rig.send(0, 1, &frame, false);
        rig.expect(0, 1, &[frame]);
        rig.settle();
    }
    let (frames, counted) =
        ([0, 1, 2].map(|number| Frame::numbered(number, 40)), rig[0].counter("frames_sent"));
    let push = |frame: &Frame| {
        assert!(outlet.has_room());
        // SAFETY: only this thread uses the module, and the frame fits.
        unsafe {
            outlet.push(&frame.header, &frame.payload);
            outlet.needs_attention()
        }
    };
    push(&frames[0]);
    assert_eq!(rig[0].send(1, &frames[1], false), Sent::Gone);
    rig.expect(0, 1, &frames[..2]);

    assert_eq!(rig[1].module().arm(), Arm::Sleep(None));
    assert!(push(&frames[2]));
    let is_woken = |rig: &mut Rig| {
        let mut descriptors = [PollFd::new(rig[1].module().descriptor(), PollFlags::POLLIN)];
        poll(&mut descriptors, PollTimeout::ZERO).unwrap() == 1
    };
    assert!(!is_woken(&mut rig));
    rig[0].module().attend(PeerId(1));
    assert!(is_woken(&mut rig));
    rig[1].module().disarm();
    rig.expect(0, 1, &frames[2..]);

    rig[0].module().disconnect(PeerId(1));
    assert!(!outlet.has_room());
    assert_eq!(rig[0].counter("frames_sent"), counted + 3);
}

fn pair_with_rings(shuttles: &'static str) -> Rig {
    let mut rig = Rig::pair(&crate::setup().set("ring_after", "1").set("shuttles", shuttles));
    for from in [0, 1].repeat(3) {
        let frame = Frame::numbered(9, 8);
        rig.send(from, 1 - from, &frame, false);
        rig.expect(from, 1 - from, &[frame]);
        rig.settle();
    }
    rig
}

#[test]
fn frames_filled_in_place_keep_order_and_wait_for_room() {
    for shuttles in ["off", "on"] {
        let mut rig = pair_with_rings(shuttles);
        let fill = |rig: &mut Rig, frame: &Frame| {
            let fill = |out: &mut [u8]| out.copy_from_slice(&frame.payload);
            rig[0].module().send_filled(PeerId(1), &frame.header, frame.payload.len(), &fill)
        };
        let outlet = rig[0].module().outlet(PeerId(1)).unwrap();
        assert_eq!(outlet.holds(1) || outlet.holds(2), shuttles == "on");
        let frames = (0..).map(|number| Frame::numbered(number, 2000));
        let sent: Vec<_> = frames.take_while(|frame| fill(&mut rig, frame).unwrap() == Sent::Gone).collect();
        assert!(sent.len() > 30);
        rig.expect(0, 1, &sent);
        assert_eq!(rig[0].module().arm(), Arm::Busy, "there is room again");
    }
}

#[test]
fn a_frame_that_is_caught_is_gone_and_one_that_is_declined_stays() {
    for (shuttles, len) in [("off", 8), ("off", 500), ("on", 8), ("on", 500)] {
        let mut rig = pair_with_rings(shuttles);
        let catch = |rig: &mut Rig, takes: bool| {
            let mut seen = None;
            rig[1].module().catch(PeerId(0), len, &mut |header, payload| {
                seen = Some((*header, payload.to_vec()));
                takes
            });
            seen
        };
        assert_eq!(catch(&mut rig, true), None);
        // More than a ring holds, so the room has to come back.
        for number in 0..20_000 {
            let frame = Frame::numbered(number, len);
            assert_eq!(rig[0].send(1, &frame, false), Sent::Gone);
            assert_eq!(catch(&mut rig, true), Some((frame.header, frame.payload)));
        }
        let frame = Frame::numbered(1, len);
        rig.send(0, 1, &frame, false);
        assert!(catch(&mut rig, false).is_some());
        rig.expect(0, 1, &[frame]);
    }
}

#[test]
fn senders_take_turns_when_any_frame_is_caught() {
    let mut rig = Rig::new(&crate::setup().set("ring_after", "1"), 3);
    for rank in [1, 2] {
        rig.link(rank, 0);
        for _ in 0..3 {
            rig.exchange(rank, 0);
            rig.settle();
        }
    }
    for (rank, number) in [(1, 0), (1, 1), (1, 2), (2, 0), (2, 1)] {
        assert_eq!(rig[rank].send(0, &Frame::numbered(number, 100), false), Sent::Gone);
    }
    let mut senders = Vec::new();
    for takes in [false, true].repeat(6) {
        rig[0].module().catch_any(&mut |peer, _, payload| {
            assert_eq!(
                payload,
                Frame::numbered(senders.iter().filter(|&&it| it == peer.0).count(), 100).payload
            );
            senders.extend(takes.then_some(peer.0));
            takes
        });
    }
    assert!(senders == [1, 2, 1, 2, 1] || senders == [2, 1, 2, 1, 1], "{senders:?}");
}
