//! What is particular to links over libfabric.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rankwire_ptl::conformance::{Frame, Rig, frames, sleep};
use rankwire_ptl::{PeerId, Sent};

use crate::providers::on;

const ALL: [(&str, &str); 4] = [("tcp", "rdm"), ("tcp", "msg"), ("shm", "rdm"), ("udp;ofi_rxd", "rdm")];

#[test]
#[ignore = "needs libfabric"]
fn the_fewest_and_the_most_lanes_carry_every_size() {
    for (provider, endpoint) in ALL {
        let setup = on(provider, endpoint).set_side(0, "lanes", "1").set_side(1, "lanes", "4096");
        frames::every_size_arrives_in_order_both_ways(&setup);
    }
}

/// The pings that watch over a stalled link would hide a wake-up that is missed.
#[test]
#[ignore = "needs libfabric"]
fn a_frame_wakes_the_sleeper_with_no_ping() {
    for (provider, endpoint) in ALL {
        sleep::a_frame_wakes_the_sleeper(&on(provider, endpoint).set("timeout", "3000s"));
    }
}

#[test]
#[ignore = "needs libfabric"]
fn small_frames_are_injected() {
    let mut rig = Rig::pair(&on("shm", "rdm"));
    rig.exchange(0, 1);
    let before = rig[0].counter("frames_injected");
    rig.exchange(0, 1);
    assert_eq!(rig[0].counter("frames_injected"), before + 3);
}

#[test]
#[ignore = "needs libfabric"]
fn a_peer_that_does_not_run_is_waited_for_and_holds_up_no_other() {
    let check = |(provider, endpoint)| {
        let mut rig = Rig::new(&on(provider, endpoint).set("timeout", "1s").set("lanes", "2"), 3);
        rig.link(0, 1);
        rig.link(0, 2);
        let mut stopped = rig.nodes.pop().unwrap();
        let frames = (0..).map(|number| Frame::numbered(number, 60_000));
        let frames: Vec<_> = frames.take_while(|frame| rig[0].send(2, frame, false) != Sent::Busy).collect();
        let end = Instant::now() + Duration::from_secs(3);
        rig.until("three time-outs have passed", |_| Instant::now() > end);
        rig.exchange(0, 1);
        assert!(rig[0].sink.failures.is_empty(), "{provider}: {:?}", rig[0].sink.failures);
        stopped.poll(true);
        rig.nodes.push(stopped);
        rig.expect(0, 2, &frames);
    };
    std::thread::scope(|scope| {
        ALL.map(|kind| scope.spawn(move || check(kind))).map(|thread| thread.join().unwrap())
    });
}

#[test]
#[ignore = "needs libfabric"]
fn sends_to_a_peer_that_is_gone_end_in_a_failure() {
    for (provider, endpoint) in ALL {
        for warm in [false, true] {
            let mut rig = Rig::pair(&on(provider, endpoint));
            if warm {
                rig.exchange(0, 1);
            }
            rig[1].send(0, &Frame::numbered(0, 60_000), false);
            rig[1].close();
            for len in [8, 60_000, 8] {
                rig[0].send(1, &Frame::numbered(0, len), false);
            }
            rig.until("the link fails", |rig| !rig[0].sink.is_up(PeerId(1)));
            rig.settle();
        }
    }
}

#[test]
#[ignore = "needs libfabric"]
fn ranks_with_different_providers_do_not_reach_each_other() {
    let mut rig = Rig::new(&on("shm", "rdm").set_side(1, "provider", "udp"), 2);
    let peer = rig[0].peer(1);
    let error = rig[0].module().reaches(&peer).unwrap_err().to_string();
    assert!(error.contains("udp;ofi_rxd") && error.contains("fabric.provider"), "{error}");
}

#[test]
#[ignore = "needs libfabric"]
fn callers_that_are_not_ranks_are_dropped() {
    let mut rig = Rig::new(&on("shm", "rdm"), 2);
    let (side, _): (Vec<u8>, _) = postcard::take_from_bytes(&rig[0].module().address()).unwrap();
    let address = rankwire_connect::decode_addresses(&side).next().unwrap();
    assert!(address.ip().is_loopback());
    let mut callers: Vec<_> = (0..100).map(|_| TcpStream::connect(address).unwrap()).collect();
    callers[99].write_all(&[b'x'; 52]).unwrap();
    rig.link(1, 0);
    rig.exchange(0, 1);
    for (index, answer) in [(0, 0), (99, 53)] {
        callers[index].set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        assert_eq!(callers[index].read_to_end(&mut Vec::new()).unwrap(), answer);
    }
    assert!(rig[0].sink.failures.is_empty());
}
