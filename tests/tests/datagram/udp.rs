//! `udp` on loopback, and between hosts that are namespaces.

use std::time::Duration;

use rankwire_tests::{Cluster, rank_program, rankwire, run, send_signal};

use crate::programs::{self, every_size, run_all};

/// Drops a share of the UDP packets that reach each host. On the input hook, the sender cannot tell.
fn lose(cluster: &Cluster, hosts: usize, percent: u32) {
    let rules = format!(
        "add table inet loss; add chain inet loss input {{ type filter hook input priority 0; }}; \
         add rule inet loss input meta l4proto udp numgen random mod 100 <= {} counter drop",
        percent - 1
    );
    (0..hosts).for_each(|host| drop(cluster.on(host).args(["nft", &rules]).succeeds()));
}

fn lost(cluster: &Cluster, host: usize) -> u64 {
    let rules = cluster.sh(host, "nft list table inet loss").stdout;
    rules.split_whitespace().skip_while(|word| *word != "packets").nth(1).unwrap().parse().unwrap()
}

#[test]
fn four_ranks_exchange_every_size() {
    let program = rank_program(|| run_all(&[("every_size", every_size)]));
    run("-n 4 --ptl udp").args(&program).succeeds().prints("every_size passed");
}

#[test]
fn the_ring_prints_timestamps_for_each_hop_or_why_it_has_none() {
    let outcome = rankwire("ring -n 3 --ptl udp --timestamps --json").succeeds();
    assert_eq!(outcome.stdout.matches("\"software\"").count(), 6, "{outcome}");
    let compact: String = outcome.stdout.split_whitespace().collect();
    assert_eq!(compact.matches("\"samples\":200,").count(), 6, "{outcome}");
    rankwire("ring -n 2 --timestamps").succeeds().prints("no hop runs on ud or udp");
}

#[test]
#[ignore = "needs root and iproute2"]
fn the_ring_takes_shm_within_hosts_and_udp_between_them() {
    let cluster = Cluster::new(2);
    let outcome = cluster.rankwire("ring --host h0:2,h1:2 --ptl shm,udp --timestamps").succeeds();
    let count = |text| outcome.stdout.matches(text).count();
    assert_eq!([count("1  shm on"), count("1  udp on eth0 (datagrams of up to 14")], [2, 2], "{outcome}");
    assert_eq!(
        [count("none on this transport"), count("round trip"), count("turnaround")],
        [2; 3],
        "{outcome}"
    );
    println!("{}", outcome.stdout);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn programs_pass_with_a_tenth_of_the_packets_lost() {
    let program = rank_program(|| run_all(programs::ALL));
    // Between two hosts, and with the long datagrams of loopback.
    for (hosts, at_least) in [("h0,h1", 5000), ("h1:2", 100)] {
        let (cluster, folder) = (Cluster::new(2), tempfile::tempdir().unwrap());
        lose(&cluster, 2, 10);
        let job = cluster.rankwire(&format!("run --host {hosts} --ptl udp {} -x", programs::OPTIONS));
        let job = job.arg(format!("{}={}", programs::FOLDER, folder.path().display()));
        let outcome = job.args(&program).succeeds().prints("last_first passed");
        println!("{hosts}: {} packets lost\n{}", lost(&cluster, 1), outcome.stdout);
        assert!(lost(&cluster, 1) > at_least);
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn jobs_end_well_with_a_third_of_the_packets_lost() {
    let program = rank_program(|| {
        run_all(&[("greeting", |world| {
            let others = || (0..world.size()).filter(|&rank| rank != world.rank());
            others().try_for_each(|rank| world.send(rank, 0, &[world.rank()][..]))?;
            for rank in others() {
                assert_eq!(world.recv_vec::<usize>(rank, 0)?.0, [rank]);
            }
            Ok(())
        })]);
    });
    let cluster = Cluster::new(2);
    lose(&cluster, 2, 30);
    for _ in 0..10 {
        cluster.rankwire("run --host h0:3,h1:2 --ptl udp").args(&program).succeeds();
    }
    assert!(lost(&cluster, 0) > 10);
}

#[test]
#[ignore = "needs root and iproute2"]
fn hosts_may_have_only_ipv6_and_differ_in_mtu() {
    let program = rank_program(|| run_all(&[("every_size", every_size)]));
    let cluster = Cluster::unconnected(2);
    cluster.add_network("eth0", |host| format!("fd00::{}/64", host + 1));
    cluster.sh(1, "ip link set eth0 mtu 1300");
    cluster.rankwire("run --host h0:2,h1 --ptl udp").args(&program).succeeds();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_firewall_that_passes_only_tcp_is_named() {
    let program = rank_program(|| run_all(&[("every_size", every_size)]));
    let cluster = Cluster::new(2);
    lose(&cluster, 2, 100);
    let job = cluster.rankwire("run --host h0,h1 --ptl udp --set udp.retries=2");
    job.args(&program).fails().says("check that no firewall drops UDP");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_stopped_rank_is_waited_for_and_a_dead_host_is_not() {
    let program = rank_program(|| {
        let world = rankwire::init().unwrap();
        let (other, mut message) = (1 - world.rank(), vec![0u64; 4096]);
        for round in 0.. {
            world.send_recv(other, 0, &vec![round; 4096][..], other, 0, &mut message[..]).unwrap();
            assert_eq!(message, [round; 4096]);
            if world.rank() == 1 && round == 1 {
                println!("{}", std::process::id());
                send_signal(std::process::id(), libc::SIGSTOP);
            } else if world.rank() == 0 && round == 10 {
                println!("it is back");
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    let cluster = Cluster::new(2);
    let job = cluster.rankwire("run --host h0,h1 --ptl udp --set udp.peer_timeout=2s --set udp.retries=3");
    let job = job.args(&program).start();
    let stopped: u32 = job.wait_for_lines(1)[0].parse().unwrap();
    let stat = format!("/proc/{stopped}/stat");
    rankwire_tests::wait_until("it has stopped", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
    std::thread::sleep(Duration::from_secs(6));
    send_signal(stopped, libc::SIGCONT);
    job.wait_for("it is back");
    cluster.partition(1);
    let outcome = job.finish().says("the TCP connection that watches over it failed");
    assert_ne!(outcome.code, 0);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_firewall_need_only_open_the_port_range() {
    let program = rank_program(|| run_all(&[("every_size", every_size)]));
    let cluster = Cluster::new(2);
    let rules = "add table ip wall; add chain ip wall in { type filter hook input priority 0; policy drop; }; \
                 add rule ip wall in th dport 4100-4101 accept; add rule ip wall in tcp sport 4100-4101 accept";
    (0..2).for_each(|host| drop(cluster.on(host).args(["nft", rules]).succeeds()));
    let job =
        |hosts| cluster.rankwire(&format!("run --host {hosts} --ptl udp --set udp.port_range=4100-4101"));
    job("h0:2,h1").args(&program).succeeds();
    job("h0:3").args(&program).fails().says("every port of udp.port_range 4100-4101 is taken");
}

#[test]
#[ignore = "needs root and iproute2"]
fn it_listens_only_where_if_include_says() {
    let program = rank_program(|| {
        run_all(&[
            ("every_size", every_size),
            ("listeners", |_| {
                let listed = std::process::Command::new("ss").arg("-Hltun").output().unwrap().stdout;
                let listed = String::from_utf8(listed).unwrap();
                let ips = listed.lines().filter_map(|line| line.split_whitespace().nth(4)?.rsplit_once(':'));
                let mut ips: Vec<_> = ips.map(|(ip, _)| ip).collect();
                ips.sort_unstable();
                assert!(
                    matches!(ips[..], [a, b, "127.0.0.1", "127.0.0.1"] if a == b && a.starts_with("10.1.0.20")),
                    "{listed}"
                );
                Ok(())
            }),
        ]);
    });
    let cluster = Cluster::new(2);
    cluster.add_network("eth1", |host| format!("10.1.0.{}/24", host + 1));
    // The kernel dials from an interface's first address, which is left out.
    (0..2).for_each(|host| drop(cluster.sh(host, &format!("ip address add 10.1.0.20{host}/24 dev eth1"))));
    cluster
        .rankwire("run --host h0,h1 --ptl udp --set udp.if_include=10.1.0.128/25")
        .args(&program)
        .succeeds();
}
