//! Telling a dead host from a rank that does not run.

use std::time::{Duration, Instant};

use rankwire_ptl::Sent;
use rankwire_ptl::conformance::Frame;

use crate::network::{Host, Pair};

const DEAD_TIMEOUT: Duration = Duration::from_secs(3);
const SETTINGS: &[(&str, &str)] = &[("dead_timeout", "3s"), ("connect_timeout", "3s")];

fn hosts() -> (Host, Host) {
    let (a, b) = (Host::new(), Host::new());
    a.cable(&b, "eth0", ["10.1.0.1/24", "10.1.0.2/24"]);
    (a, b)
}

/// A link to a rank that has stopped.
fn link<'a>(a: &'a Host, b: &'a Host) -> Pair<'a> {
    let mut pair = Pair::new([a, b], SETTINGS);
    pair.0[0].connect();
    pair.linked(1);
    pair.0[1].stopped = true;
    pair
}

/// Has rank 0 send all that it can for `time`, and gives what it sent.
fn flood(pair: &mut Pair, time: Duration) -> Vec<Frame> {
    let (mut frames, end) = (Vec::new(), Instant::now() + time);
    pair.until("the time is over", |[rank, _]| {
        while rank.rails[0].send(&Frame::numbered(frames.len(), 10_000)) != Sent::Busy {
            frames.push(Frame::numbered(frames.len(), 10_000));
        }
        Instant::now() > end
    });
    assert_eq!(pair.0[0].rails[0].seen.failure, None);
    frames
}

#[track_caller]
fn assert_found_dead(pair: &mut Pair) {
    let start = Instant::now();
    pair.until("the link fails", |[rank, _]| rank.rails[0].seen.failure.is_some());
    let cause = pair.0[0].rails[0].seen.failure.as_ref().unwrap();
    assert!(cause.contains("10.1.0.2") && cause.contains("tcp.dead_timeout"), "{cause}");
    assert!(start.elapsed() < 3 * DEAD_TIMEOUT, "{:?}", start.elapsed());
}

#[test]
#[ignore = "needs root and nftables"]
fn a_cut_is_noticed_on_an_idle_link_and_with_data_in_flight() {
    for in_flight in [false, true] {
        let (a, b) = hosts();
        let mut pair = link(&a, &b);
        [&a, &b].into_iter().for_each(Host::fall_silent);
        if in_flight {
            flood(&mut pair, Duration::ZERO);
        }
        assert_found_dead(&mut pair);
    }
}

#[test]
#[ignore = "needs root and nftables"]
fn a_cut_is_noticed_while_data_waits_for_a_stopped_rank() {
    let (a, b) = hosts();
    let mut pair = link(&a, &b);
    // By then the kernel's own probes of the closed window are further apart than the time-out.
    flood(&mut pair, 3 * DEAD_TIMEOUT);
    [&a, &b].into_iter().for_each(Host::fall_silent);
    assert_found_dead(&mut pair);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_rank_that_stops_with_a_full_socket_is_not_dead() {
    let (a, b) = hosts();
    let mut pair = link(&a, &b);
    let frames = flood(&mut pair, 3 * DEAD_TIMEOUT);
    pair.0[1].stopped = false;
    pair.until("the frames arrive", |[_, rank]| rank.rails[0].seen.frames.len() == frames.len());
    assert!(pair.0[1].rails[0].seen.frames == frames);
    pair.0[1].rails[0].seen.frames.clear();
    pair.linked(1);
}

#[test]
#[ignore = "needs root and nftables"]
fn a_dial_waits_for_a_stopped_rank_but_not_for_a_dead_host() {
    let (a, b) = hosts();
    let mut pairs = [(); 2].map(|()| Pair::new([&a, &b], SETTINGS));
    for pair in &mut pairs {
        pair.0[1].stopped = true;
        pair.0[0].connect();
        let end = Instant::now() + DEAD_TIMEOUT * 3 / 2;
        pair.until("the time is over", |_| Instant::now() > end);
        assert_eq!(pair.0[0].rails[0].seen.failure, None);
    }
    let [resumed, cut] = &mut pairs;
    resumed.0[1].stopped = false;
    resumed.linked(1);
    [&a, &b].into_iter().for_each(Host::fall_silent);
    cut.until("the dial fails", |[rank, _]| rank.rails[0].seen.failure.is_some());
    assert!(cut.0[0].rails[0].seen.failure.as_ref().unwrap().contains("timed out"));
}
