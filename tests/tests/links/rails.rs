//! One of two networks fails, and returns.

use std::time::{Duration, Instant};

use rankwire_tests::{Cluster, wait_until};

use crate::{Mix, random, setting, two_rails};

/// What a rail carries before it counts as being in use.
const TRAFFIC: u64 = 1 << 20;

fn sent(cluster: &Cluster, rail: &str) -> u64 {
    cluster.sh(0, &format!("cat /sys/class/net/{rail}/statistics/tx_bytes")).stdout.trim().parse().unwrap()
}

/// Breaks a host's rail in one of three ways, and gives what repairs it.
fn fail<'a>(cluster: &'a Cluster, host: usize, rail: &'a str, way: u64) -> impl FnOnce() + 'a {
    let filter = |verdict| {
        format!(
            "nft 'add table inet cut; add chain inet cut in {{ type filter hook input priority 0; }}; {verdict}'"
        )
    };
    let rule = format!("add rule inet cut in iifname {rail}");
    let (fault, repair) = match way % 3 {
        0 => (filter(format!("{rule} drop")), "nft delete table inet cut".to_owned()),
        1 => (format!("ip link set {rail} down"), format!("ip link set {rail} up")),
        _ => (
            filter(format!("{rule} meta l4proto tcp reject with tcp reset; {rule} drop")),
            "nft delete table inet cut".to_owned(),
        ),
    };
    cluster.sh(host, &fault);
    move || drop(cluster.sh(host, &repair))
}

fn survives(options: &str, first_way: u64) {
    let (cluster, mut rng, failures) = (two_rails(), random(), setting("RAIL_FAILURES", 1));
    let (mix, mut slowest) = (Mix::start(&cluster, options), Duration::ZERO);
    // A link of udp takes one rail, and that may be either.
    let rails: Vec<_> =
        ["eth0", "eth1"].into_iter().filter(|rail| sent(&cluster, rail) > TRAFFIC / 4).collect();
    for way in first_way..first_way + failures {
        std::thread::sleep(Duration::from_millis(rng.u64(..200)));
        let rail = rng.choice(&rails).unwrap();
        let (repair, start) = (fail(&cluster, rng.usize(..2), rail, way), Instant::now());
        mix.goes_on();
        slowest = slowest.max(start.elapsed());
        wait_until("a link has taken a detour", || mix.counter("links_detoured") > 0);
        repair();
        wait_until("all links are back", || mix.counter("links_detoured") == 0);
        let before = sent(&cluster, rail);
        wait_until("the rail is used again", || sent(&cluster, rail) > before + TRAFFIC);
    }
    println!(
        "{options}: {failures} failures in {} rounds; the longest pause was {slowest:.1?}",
        mix.rounds()
    );
    // A busy machine adds to it, so only a run that asks for it holds the pause to its limit.
    assert!(slowest < Duration::from_secs(setting("PAUSE_SECONDS", 25)));
    mix.finish_healed();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn tcp_leaves_a_rail_that_falls_silent_and_comes_back() {
    survives("--ptl shm,tcp", 0);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn tcp_leaves_a_rail_that_goes_down_and_comes_back() {
    survives("--ptl shm,tcp --set link.encrypt=false", 1);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn tcp_leaves_a_rail_that_rejects_and_comes_back() {
    survives("--ptl tcp", 2);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn udp_leaves_a_rail_that_fails_and_comes_back() {
    survives("--ptl shm,udp", 0);
}
