//! Inboxes, rings and connections, with every module in this process.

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

fn pair_with_rings() -> Rig {
    let mut rig = Rig::pair(&crate::setup().set("ring_after", "1"));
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
    let mut rig = pair_with_rings();
    let fill = |rig: &mut Rig, frame: &Frame| {
        let fill = |out: &mut [u8]| out.copy_from_slice(&frame.payload);
        rig[0].module().send_filled(PeerId(1), &frame.header, frame.payload.len(), &fill)
    };
    let frames = (0..).map(|number| Frame::numbered(number, 2000));
    let sent: Vec<_> = frames.take_while(|frame| fill(&mut rig, frame).unwrap() == Sent::Gone).collect();
    assert!(sent.len() > 30);
    rig.expect(0, 1, &sent);
    assert_eq!(rig[0].module().arm(), Arm::Busy, "there is room again");
}

#[test]
fn only_the_sleeps_just_after_a_run_of_frames_with_no_fence_are_short() {
    let mut rig = pair_with_rings();
    let sleep = |rig: &mut Rig| {
        let arm = rig[1].module().arm();
        rig[1].module().disarm();
        arm
    };
    assert_eq!(sleep(&mut rig), Arm::Sleep(None));
    for number in 0..5000 {
        assert_eq!(rig[0].send(1, &Frame::numbered(number, 8), false), Sent::Gone);
        rig[1].poll(false);
    }
    let before = std::time::Instant::now();
    // A thread that loses its core in the call may find the time past.
    if let Arm::Sleep(Some(settled)) = sleep(&mut rig) {
        std::thread::sleep(settled.saturating_duration_since(before));
    }
    assert!(before.elapsed().as_millis() >= 1);
    assert_eq!(sleep(&mut rig), Arm::Sleep(None));
}

#[test]
fn a_quiet_sender_gives_its_ring_to_a_busy_one_and_loses_no_frame() {
    let setup = crate::setup().set("rings", "1").set("ring_after", "1");
    for (idle, is_taken) in [("0s", true), ("100s", false)] {
        let mut rig = Rig::new(&setup.clone().set("ring_idle", idle), 3);
        let chat = |rig: &mut Rig, rank| (0..6).for_each(|_| (rig.exchange(rank, 0), rig.settle()).1);
        for rank in [1, 2] {
            rig.link(rank, 0);
            chat(&mut rig, rank);
        }
        // Only a ring takes frames that are filled in place.
        let has_ring = |rig: &mut Rig, rank: usize| {
            rig[rank].module().send_filled(PeerId(0), &[0; 16], 0, &|_| ()).is_some()
        };
        assert_eq!([1, 2].map(|rank| has_ring(&mut rig, rank)), [!is_taken, is_taken]);
        assert_eq!(rig[0].counter("rings"), 1);
    }
}

#[test]
fn order_holds_as_a_ring_passes_from_sender_to_sender() {
    let mut rig =
        Rig::new(&crate::setup().set("rings", "1").set("ring_after", "1").set("ring_idle", "0s"), 3);
    let (mut random, mut sent) = (fastrand::Rng::with_seed(1), [(); 3].map(|()| Vec::new()));
    [1, 2].into_iter().for_each(|rank| rig.link(rank, 0));
    for number in 0..20_000 {
        let rank = if random.u8(..8) == 0 { random.usize(..3) } else { number / 50 % 3 };
        let frame = Frame::numbered(number, random.usize(..200));
        if rank != 0 && rig[rank].send(0, &frame, false) == Sent::Gone {
            sent[rank].push(frame);
        }
        rig[0].sink.sated = random.bool();
        rig[random.usize(..3)].poll(random.bool());
    }
    [1, 2].into_iter().for_each(|rank| rig.expect(rank, 0, &sent[rank]));
}
