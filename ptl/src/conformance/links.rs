//! Cases on making and ending links.

use std::time::Instant;

use super::rig::{PATIENCE, assert_same, slot};
use super::{Frame, Rig, Setup};
use crate::Sent;

/// No link exists before `connect`, and a second `connect` changes nothing.
pub fn a_link_is_made_only_on_demand(setup: &Setup) {
    let mut rig = Rig::new(setup, 3);
    rig.settle();
    assert!(rig.nodes.iter().all(|node| node.sink.ups.is_empty()));
    let peer = rig[0].peer(1);
    assert_eq!(rig[0].module().reaches(&peer), Ok(()));
    assert_eq!(rig[0].send(1, &Frame::numbered(0, 8), false), Sent::Busy);
    rig[0].connect(1);
    rig.link(0, 1);
    rig[0].connect(1);
    rig[1].connect(0);
    rig.exchange(0, 1);
    rig.settle();
    let ups: Vec<_> = rig.nodes.iter().map(|node| node.sink.ups.clone()).collect();
    assert_eq!(ups, [vec![slot(1)], vec![slot(0)], vec![]]);
}

/// Two dials give one link, however far the first had come.
pub fn both_ends_may_dial_at_once(setup: &Setup) {
    let mut rig = Rig::new(setup, 2);
    for round in 0..12 {
        let (first, second) = (round % 2, 1 - round % 2);
        rig[first].connect(second);
        for turn in 0..round / 2 {
            rig[(first + turn) % 2].poll(true);
        }
        rig.link(second, first);
        rig.exchange(0, 1);
        rig.settle();
        assert!(rig.nodes.iter().all(|node| node.sink.ups.len() == round + 1));
        assert_eq!((rig[0].sink.failures.len(), rig[1].sink.failures.len()), (0, round));
        rig[0].disconnect(1);
        rig.until("the link fails", |rig| !rig[1].sink.is_up(slot(0)));
        rig.settle();
    }
}

/// The dialler is told, no link comes up, and the real peer can still connect.
pub fn a_wrong_secret_is_refused(setup: &Setup) {
    for (from, to) in [(0, 1), (1, 0)] {
        let mut rig = Rig::new(setup, 2);
        rig[from].edit_peer(to, |peer| peer.secret.0[31] ^= 1);
        rig[from].connect(to);
        rig.until("the dial fails", |rig| !rig[from].sink.failures.is_empty());
        assert!(rig.nodes.iter().all(|node| node.sink.ups.is_empty()));
        rig[from].edit_peer(to, |peer| peer.secret.0[31] ^= 1);
        rig.link(from, to);
        rig.exchange(from, to);
    }
}

/// A dial to a module that is no more fails, and other links work on.
pub fn dialling_a_dropped_peer_fails(setup: &Setup) {
    let mut rig = Rig::new(setup, 3);
    rig.link(0, 1);
    rig[2].close();
    rig[0].connect(2);
    rig.until("the dial fails", |rig| !rig[0].sink.failures.is_empty());
    rig.exchange(0, 1);
    assert_eq!((rig[0].sink.failures[0].0, &rig[0].sink.ups[..]), (slot(2), &[slot(1)][..]));
}

/// A peer with an empty address, or none, is out of reach, and a dial to it fails.
pub fn a_malformed_address_is_an_error(setup: &Setup) {
    let mut rig = Rig::new(setup, 3);
    rig[0].edit_peer(1, |peer| peer.addresses[0].1.clear());
    rig[0].edit_peer(2, |peer| peer.addresses.clear());
    for rank in [1, 2] {
        let peer = rig[0].peer(rank);
        assert!(rig[0].module().reaches(&peer).is_err());
        rig[0].connect(rank);
        rig.until("the dial fails", |rig| rig[0].sink.failures.len() == rank);
    }
}

/// Frames that were gone arrive before the failure that the peer's `disconnect` causes.
pub fn frames_precede_the_failure_after_a_disconnect(setup: &Setup) {
    frames_precede_the_failure(setup, |rig| rig[0].disconnect(1));
}

/// Frames that were gone arrive before the failure that the peer's end causes.
pub fn frames_precede_the_failure_after_a_drop(setup: &Setup) {
    frames_precede_the_failure(setup, |rig| rig[0].close());
}

fn frames_precede_the_failure(setup: &Setup, end: fn(&mut Rig)) {
    let mut rig = Rig::pair(setup);
    let frames: Vec<_> = (0..40).map(|number| Frame::numbered(number, number * 5)).collect();
    let mut owed = 20;
    for frame in &frames[..owed] {
        rig.send(0, 1, frame, false);
    }
    rig.settle();
    for (index, frame) in frames.iter().enumerate().skip(owed) {
        if rig.send(0, 1, frame, false) == Sent::Gone {
            owed = index + 1;
        }
    }
    end(&mut rig);
    rig.until("the link fails", |rig| !rig[1].sink.failures.is_empty());
    assert_eq!(rig[1].send(0, &frames[0], false), Sent::Busy);
    rig.settle();
    let came = rig[1].sink.frames(slot(0));
    assert_same(came, &frames[..came.len().clamp(owed, frames.len())]);
    assert_eq!((rig[0].sink.failures.len(), rig[1].sink.failures.len()), (0, 1));
}

/// Each sender's frames keep their order, and the end of one link leaves the others alone.
pub fn many_peers_reach_one(setup: &Setup) {
    const SIZE: usize = 10;
    const FRAMES: usize = 150;
    let mut rig = Rig::new(setup, SIZE);
    (1..SIZE).for_each(|rank| rig[rank].connect(0));
    rig.until("all links are up", |rig| {
        (1..SIZE).all(|rank| rig[rank].sink.is_up(slot(0)) && rig[0].sink.is_up(slot(rank)))
    });
    let max = rig.max_payload(1);
    let frame = |rank: usize, index: usize| {
        Frame::numbered(rank * FRAMES + index, if index % 50 == rank { max } else { index })
    };
    for index in 0..FRAMES {
        for rank in 1..SIZE {
            rig.send(rank, 0, &frame(rank, index), index % 3 == 0);
        }
    }
    for rank in 1..SIZE {
        rig.expect(rank, 0, &(0..FRAMES).map(|index| frame(rank, index)).collect::<Vec<_>>());
    }
    rig[1].close();
    rig.until("one link fails", |rig| !rig[0].sink.is_up(slot(1)));
    (2..SIZE).for_each(|rank| rig.exchange(0, rank));
    assert_eq!(rig[0].sink.failures.len(), 1);
}

/// One slot serves two ranks in turn, with nothing left over from the last link.
pub fn slots_are_reused_and_no_descriptor_leaks(setup: &Setup) {
    let descriptors = || std::fs::read_dir("/proc/self/fd").expect("/proc is mounted").count();
    setup.alone(|| {
        // A library may keep descriptors from its first use.
        Rig::pair(setup).exchange(0, 1);
        let before = descriptors();
        let mut rig = Rig::new(setup, 3);
        (0..4).for_each(|cycle| use_slot(&mut rig, cycle));
        let warm = descriptors();
        (4..24).for_each(|cycle| use_slot(&mut rig, cycle));
        let deadline = Instant::now() + PATIENCE;
        while descriptors() > warm {
            assert!(Instant::now() < deadline, "{warm} descriptors grew to {}", descriptors());
            rig.settle();
            std::thread::sleep(PATIENCE / 1000);
        }
        drop(rig);
        assert!(descriptors() <= before, "{} descriptors outlive the modules", descriptors() - before);
    });
}

/// Swaps the ranks in rank 0's slots 1 and 2, then makes, uses and ends a link through slot 1.
fn use_slot(rig: &mut Rig, cycle: usize) {
    let peers = [rig[0].peer(2), rig[0].peer(1)];
    for (index, new) in [1, 2].into_iter().zip(&peers) {
        rig[0].edit_peer(index, |peer| {
            *peer = (**new).clone();
            peer.id = slot(index);
        });
    }
    let ends = [(0, 1), (peers[0].identity.rank as usize, 0)];
    let (rank, peer) = ends[cycle / 2 % 2];
    rig[rank].connect(peer);
    rig.until("the link is up", |rig| ends.iter().all(|&(rank, peer)| rig[rank].sink.is_up(slot(peer))));
    let frame = [Frame::numbered(cycle, 100)];
    for (from, to) in [(ends[0], ends[1]), (ends[1], ends[0])] {
        rig.send(from.0, from.1, &frame[0], false);
        rig.expect(to.1, to.0, &frame);
    }
    let (closer, other) = (ends[cycle / 3 % 2], ends[1 - cycle / 3 % 2]);
    // This frame is never read on this link, and must not turn up on the next.
    rig.send(other.0, other.1, &frame[0], false);
    rig[closer.0].disconnect(closer.1);
    rig.until("the link fails", |rig| !rig[other.0].sink.is_up(slot(other.1)));
    rig[other.0].disconnect(other.1);
    rig.settle();
}
