//! Links on a network that drops packets. Each test's thread has a network namespace of its own.

use std::process::Command;

use nix::sched::{CloneFlags, unshare};
use rankwire_ptl::conformance::{Frame, Rig, frames};

use crate::providers::on;

fn run(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{program}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn isolate() {
    unshare(CloneFlags::CLONE_NEWNET).expect("the test runs as root");
    run("ip", &["link", "set", "lo", "up"]);
}

fn drop_packets(which: &str) {
    let chain = format!("chain in {{ type filter hook input priority 0; {which} counter drop; }}");
    run("nft", &[&format!("table inet faults {{ {chain}; }}")]);
}

fn failure(rig: &mut Rig) -> String {
    rig.until("the link fails", |rig| !rig[0].sink.failures.is_empty());
    rig[0].sink.failures[0].1.to_string()
}

#[test]
#[ignore = "needs libfabric, root and nftables"]
fn a_dead_host_ends_an_idle_link_and_a_busy_one() {
    for busy in [false, true] {
        isolate();
        let mut rig = Rig::pair(&on("tcp", "msg").set("timeout", "2s"));
        rig.exchange(0, 1);
        rig.settle();
        drop_packets("");
        if busy {
            rig.send(0, 1, &Frame::numbered(0, 60_000), false);
        }
        let cause = failure(&mut rig);
        assert!(cause.contains("lost the side channel") && cause.contains("timed out"), "{cause}");
    }
}

#[test]
#[ignore = "needs libfabric, root and nftables"]
fn a_fabric_that_carries_nothing_to_a_running_peer_ends_the_link() {
    isolate();
    let mut rig = Rig::pair(&on("udp", "rdm").set_side(0, "timeout", "2s"));
    drop_packets("meta l4proto udp");
    rig.send(0, 1, &Frame::numbered(0, 8), false);
    let cause = failure(&mut rig);
    assert!(cause.contains("the peer is running") && cause.contains("fabric.provider"), "{cause}");
}

#[test]
#[ignore = "needs libfabric, root and nftables"]
fn a_link_is_not_up_until_the_fabric_has_carried_something() {
    isolate();
    drop_packets("meta l4proto udp");
    let mut rig = Rig::new(&on("udp", "rdm").set_side(0, "timeout", "1s"), 2);
    rig[0].connect(1);
    assert!(failure(&mut rig).contains("the peer is running"));
    assert!(rig.nodes.iter().all(|node| node.sink.ups.is_empty()));
}

#[test]
#[ignore = "needs libfabric, root and nftables"]
fn a_sleeping_module_lets_its_provider_retransmit() {
    isolate();
    drop_packets("meta l4proto udp numgen inc mod 50 == 7");
    frames::held_frames_leave_on_flush_poll_or_a_plain_send(&on("udp", "rdm"));
    assert!(!run("nft", &["list", "ruleset"]).contains("packets 0 "), "no packet was lost");
}

#[test]
#[ignore = "needs libfabric and root"]
fn side_channels_keep_to_their_ports_where_loopback_has_only_ipv6() {
    isolate();
    run("ip", &["address", "del", "127.0.0.1/8", "dev", "lo"]);
    Rig::pair(&on("shm", "rdm").set("port_range", "4100-4101")).exchange(0, 1);
    let _rig = Rig::new(&on("shm", "rdm").set("port_range", "4100-4101"), 2);
    let listeners = run("ss", &["-Hltn"]);
    assert!(listeners.contains("[::1]:4100") && listeners.contains("[::1]:4101"), "{listeners}");
}
