//! Which links two hosts end up with.

use std::net::TcpStream;

use crate::network::{Host, OTHER, Pair};

/// Long enough that a test fails if it waits for an address that swallows packets.
const PATIENT: &[(&str, &str)] = &[("connect_timeout", "60min")];

/// Checks the links of both ranks, whichever dials, and when both do.
#[track_caller]
fn assert_links(hosts: [&Host; 2], settings: &[(&str, &str)], expected: [&[&str]; 2]) {
    for diallers in [&[0][..], &[1], &[0, 1], &[1, 0]] {
        let mut pair = Pair::new(hosts, settings);
        diallers.iter().for_each(|&rank| pair.0[rank].connect());
        assert_eq!(pair.linked(expected[0].len()), expected, "when {diallers:?} dial");
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn rails_pair_by_subnet_whatever_their_order_and_number() {
    let (a, b) = (Host::new(), Host::new());
    b.dead_end("eth9", "10.9.0.2/24");
    a.cable(&b, "eth0", ["10.1.0.1/24", "10.1.0.2/24"]);
    a.cable(&b, "eth1", ["fd00::1/64", "fd00::2/64"]);
    let both: [&[&str]; 2] =
        [&["eth0 to 10.1.0.2", "eth1 to fd00::2"], &["eth0 to 10.1.0.1", "eth1 to fd00::1"]];
    assert_links([&a, &b], PATIENT, both);
    assert_links([&a, &b], &[("if_include", "fd00::/64")], both.map(|links| &links[1..]));
    assert_links([&a, &b], &[("if_exclude", "eth9"), ("max_modules", "1")], both.map(|links| &links[..1]));
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn two_interfaces_on_the_subnet_of_one_give_one_link() {
    let (a, b) = (Host::new(), Host::new());
    a.cable(&b, "eth0", ["10.1.0.1/24", "10.1.0.2/24"]);
    a.cable(&b, "eth1", ["", "10.1.0.3/24"]);
    for _ in 0..20 {
        let mut pair = Pair::new([&a, &b], PATIENT);
        pair.0.iter_mut().for_each(|rank| rank.connect());
        pair.linked(1);
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_routed_address_is_found_behind_ones_that_swallow_packets() {
    let (a, router, b) = (Host::new(), Host::new(), Host::new());
    for (host, net) in [(&a, 1), (&b, 2)] {
        host.dead_end("vpn0", &format!("10.8.0.{net}/24"));
        host.dead_end("mgmt0", &format!("10.7.{net}.1/24"));
        host.dead_end("docker0", "172.17.0.1/16");
        host.cable(&router, &format!("eth{net}"), [&format!("10.{net}.0.2/24"), &format!("10.{net}.0.1/24")]);
        host.run(&format!("ip route add default via 10.{net}.0.1"));
    }
    router.run("echo 1 > /proc/sys/net/ipv4/ip_forward; ip route add blackhole default");
    assert_links([&a, &b], PATIENT, [&["eth1 to 10.2.0.2"], &["eth2 to 10.1.0.2"]]);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn link_local_addresses_do_when_there_are_no_others() {
    let (a, b) = (Host::new(), Host::new());
    b.dead_end("eth9", "fe80::9/64");
    a.cable(&b, "eth0", ["fe80::1/64", "fe80::2/64"]);
    assert_links([&a, &b], PATIENT, [&["eth0 to fe80::2"], &["eth0 to fe80::1"]]);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn ranks_on_one_host_share_one_link_over_loopback() {
    let host = Host::new();
    assert_links([&host, &host], &[], [&["lo over loopback"]; 2]);
    host.dead_end("eth0", "10.1.0.1/24");
    host.dead_end("eth1", "10.2.0.1/24");
    assert_links([&host, &host], &[], [&["eth0 over loopback"]; 2]);
    host.run("ip address del 127.0.0.1/8 dev lo");
    assert_links([&host, &host], &[], [&["eth0 over loopback"]; 2]);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_new_link_waits_for_the_end_of_the_old_one() {
    let (a, b) = (Host::new(), Host::new());
    a.cable(&b, "eth0", ["10.1.0.1/24", "10.1.0.2/24"]);
    let mut pair = Pair::new([&a, &b], &[]);
    for rank in [0, 1, 1, 0] {
        let rail = &mut pair.0[rank].rails[0];
        rail.module.disconnect(OTHER);
        rail.seen.up = false;
        pair.0[rank].connect();
        pair.until("the link is up again", |ranks| ranks[rank].rails[0].seen.up);
        pair.linked(1);
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn when_no_address_works_each_is_listed_with_its_fate() {
    let (a, b) = (Host::new(), Host::new());
    for (host, net) in [(&a, 1), (&b, 2)] {
        host.dead_end("eth0", &format!("10.1.0.{net}/24"));
        host.dead_end("docker0", "172.17.0.1/16");
    }
    b.dead_end("eth1", "10.2.0.2/24");
    let mut pair = Pair::new([&a, &b], &[("connect_timeout", "200ms"), ("port_range", "4100")]);
    pair.0[0].connect();
    pair.until("every module fails", |ranks| ranks[0].rails.iter().all(|rail| rail.seen.failure.is_some()));
    let error = pair.0[0].rails[0].seen.failure.as_ref().unwrap();
    for part in [
        "10.1.0.2:4100 from eth0: timed out",
        "10.2.0.2:4100 from eth0: network is unreachable",
        "172.17.0.1:4100 was not tried",
        "tcp.if_include",
    ] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn ports_stay_in_their_range_and_bad_choices_are_explained() {
    let host = Host::new();
    host.dead_end("eth0", "10.1.0.1/24");
    let range = [("port_range", "4100-4101")];
    let _ranks = [host.open(&range).unwrap(), host.open(&range).unwrap()];
    for address in ["10.1.0.1:4100", "10.1.0.1:4101", "127.0.0.1:4100", "127.0.0.1:4101"] {
        TcpStream::connect(address).unwrap();
    }
    for (setting, cause) in [
        (range[0], "every port of tcp.port_range 4100-4101 is taken"),
        (("if_include", "eht0"), "tcp.if_include=eht0; eth0 (10.1.0.1/24)"),
        (("dead_timeout", "1s"), "expected 3s or more"),
    ] {
        let error = host.open(&[setting]).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_dead_peer_on_another_host_is_not_blamed_on_an_interface() {
    let (a, b) = (Host::new(), Host::new());
    a.cable(&b, "eth0", ["10.1.0.1/24", "10.1.0.2/24"]);
    b.dead_end("eth1", "10.2.0.2/24");
    let mut pair = Pair::new([&a, &b], &[]);
    pair.0[1].rails.clear();
    pair.0[0].connect();
    pair.until("the dial fails", |ranks| ranks[0].rails[0].seen.failure.is_some());
    let error = pair.0[0].rails[0].seen.failure.as_ref().unwrap();
    assert!(error.contains("the peer has ended") && !error.contains("if_include"), "{error}");
}
