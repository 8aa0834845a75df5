//! Links that are encrypted and heal, on loopback.

use rankwire_ptl::conformance::{Frame, Rig, Setup};
use rankwire_ptl::{Lent, LinkPolicy, PeerId, Sent};
use rankwire_ptl_tcp::Tcp;

use crate::relay::Relay;

const MARKER: &[u8] = b"a secret of the job's";

fn is_linked(rig: &mut Rig) -> bool {
    rig[0].sink.is_up(PeerId(1)) && rig[1].sink.is_up(PeerId(0))
}

fn dial(edit: impl Fn(usize, &mut LinkPolicy)) -> (Rig, Relay) {
    let mut rig = Rig::new(&Setup::new(Tcp).with_links(edit), 2);
    let relay = Relay::new(&mut rig);
    rig[0].connect(1);
    (rig, relay)
}

/// A link through a relay, which has carried the marker.
fn relayed(edit: impl Fn(usize, &mut LinkPolicy)) -> (Rig, Relay) {
    let (mut rig, mut relay) = dial(edit);
    relay.until(&mut rig, "the link is up", is_linked);
    rig[0].send(1, &Frame { header: [1; 16], payload: MARKER.to_vec() }, false);
    relay.until(&mut rig, "the marker arrives", |rig| !rig[1].sink.frames(PeerId(0)).is_empty());
    assert_eq!(rig[1].sink.take_frames(PeerId(0))[0].payload, MARKER);
    (rig, relay)
}

fn assert_healed(rig: &mut Rig) {
    rig.exchange(0, 1);
    for node in &mut rig.nodes {
        assert_eq!((node.sink.failures.len(), node.sink.ups.len()), (0, 1));
        assert_ne!(node.counter("links_healed"), 0);
    }
}

#[test]
fn the_wire_shows_a_payload_only_with_encryption_off() {
    for encrypt in [false, true] {
        let (_, relay) = relayed(|_, policy| policy.encrypt = encrypt);
        assert_eq!(relay.capture.windows(MARKER.len()).any(|bytes| bytes == MARKER), !encrypt);
    }
}

#[test]
fn a_link_inside_a_host_is_neither_encrypted_nor_copied() {
    let (mut rig, relay) = relayed(|_, policy| policy.inside_host = false);
    assert!(relay.capture.ends_with(MARKER));
    assert_eq!(rig[0].counter("replay_bytes"), 0);
}

#[test]
fn ends_that_disagree_refuse_each_other() {
    for clear in [0, 1] {
        let (mut rig, mut relay) = dial(|side, policy| policy.encrypt = side != clear);
        relay.until(&mut rig, "the dial fails", |rig| !rig[0].sink.failures.is_empty());
        let cause = rig[0].sink.failures[0].1.to_string();
        assert!(cause.contains(&format!("link.encrypt is {} here", clear != 0)), "{cause}");
        assert!(rig.nodes.iter().all(|node| node.sink.ups.is_empty()));
    }
}

#[test]
fn no_change_to_the_handshake_gives_a_link_in_clear_text() {
    let (mut rig, mut relay) = dial(|_, _| {});
    relay.until(&mut rig, "the link is up", is_linked);
    for at in 0..relay.capture.len() {
        let (mut rig, mut relay) = dial(|_, _| {});
        relay.change = Some(at);
        // A dial that is hung up on tries again, and rank 0 may have spoken last.
        relay.until(&mut rig, "it fails or comes up", |rig| {
            !rig[0].sink.failures.is_empty() || is_linked(rig)
        });
        for (rank, node) in rig.nodes.iter_mut().enumerate() {
            let way = node.module().describe(PeerId(1 - rank as u32));
            assert!(way.is_none_or(|way| way.ends_with("encrypted")), "byte {at}");
        }
    }
}

#[test]
fn frames_and_loans_that_a_reset_swallows_are_sent_again() {
    for encrypt in [false, true] {
        let (mut rig, mut relay) = relayed(|_, policy| policy.encrypt = encrypt);
        let frames = [8, 20_000, 0, 300_000].map(|len| Frame::numbered(len, len));
        for rank in 0..2 {
            frames[..3]
                .iter()
                .for_each(|frame| assert_ne!(rig[rank].send(1 - rank, frame, false), Sent::Busy));
            rig[rank].until("it is lent", |node| node.lend(1 - rank, &frames[3]) == Lent::Borrowed);
            assert!(rig[rank].counter("replay_bytes") < 100_000, "the loan was copied");
        }
        relay.reset();
        rig.expect(0, 1, &frames);
        rig.expect(1, 0, &frames);
        rig.until("the loans end", |rig| rig.nodes.iter().all(|node| node.sink.outstanding() == 0));
        assert_ne!(rig[0].counter("bytes_replayed"), 0);
        assert_healed(&mut rig);
    }
}

#[test]
fn a_replayed_or_reflected_record_never_arrives() {
    for (rank, heal) in [(0, true), (1, true), (0, false), (1, false)] {
        let (mut rig, mut relay) = relayed(|_, policy| policy.heal = heal);
        // The record of the marker: its own head and tag, the frame's prefix, and the payload.
        relay.inject(rank, &relay.capture[relay.capture.len() - 40 - MARKER.len()..]);
        relay.until(&mut rig, "it is noticed", |rig| {
            rig[rank].counter("links_healed") != 0 || !rig[rank].sink.failures.is_empty()
        });
        assert!(rig[rank].sink.frames(PeerId(1 - rank as u32)).is_empty());
        if heal {
            assert_healed(&mut rig);
        } else {
            assert!(rig[rank].sink.failures[0].1.to_string().contains("failed authentication"));
        }
    }
}

#[test]
fn a_peer_that_has_ended_or_dropped_the_link_is_reported_with_no_time_out() {
    for is_alive in [false, true] {
        let setup = Setup::new(Tcp).set("dead_timeout", "60min").with_links(|_, _| {});
        let mut rig = Rig::new(&setup, 2);
        let mut relay = Relay::new(&mut rig);
        rig[0].connect(1);
        relay.until(&mut rig, "the link is up", is_linked);
        // The relay swallows its last word.
        if is_alive {
            rig[1].disconnect(0)
        } else {
            rig[1].close()
        }
        relay.reset();
        rig.until("the link fails", |rig| !rig[0].sink.failures.is_empty());
    }
}

#[test]
fn a_peer_that_does_not_read_takes_a_bounded_part_of_the_budget() {
    const BUDGET: usize = 600_000;
    let mut rig = Rig::new(&Setup::new(Tcp).with_links(|_, policy| policy.replay_budget = BUDGET), 3);
    (1..3).for_each(|rank| rig.link(0, rank));
    let mut frames = Vec::new();
    while rig[0].send(1, &Frame::numbered(frames.len(), 1000), false) != Sent::Busy {
        frames.push(Frame::numbered(frames.len(), 1000));
    }
    assert!(frames.len() * 1000 <= BUDGET / 3 + 64_000 && rig[0].counter("replay_bytes") <= BUDGET as u64);
    assert_ne!(rig[0].send(2, &frames[0], false), Sent::Busy);
    rig.expect(0, 1, &frames);
}
