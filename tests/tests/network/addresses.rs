//! Finding an address that works, with no flag.

use rankwire_tests::Cluster;

use crate::{sent, traffic};

/// Gives a host an interface that is up, and swallows what is sent to its subnet.
fn add_dead_end(cluster: &Cluster, host: usize, name: &str, address: &str) {
    let script = format!(
        "ip link add {name} type veth peer name {name}-end
         ip link set {name}-end up
         ip link set {name} arp off up
         ip address add {address} dev {name}"
    );
    cluster.sh(host, &script);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn docker_twins_a_dead_vpn_and_a_name_on_loopback_do_no_harm() {
    let cluster = Cluster::unconnected(3);
    for host in 0..3 {
        add_dead_end(&cluster, host, "docker0", "172.17.0.1/16");
        add_dead_end(&cluster, host, "vpn0", &format!("10.8.0.{}/24", host + 1));
        let hosts = cluster.rsh().with_file_name(format!("hosts-{host}"));
        std::fs::write(&hosts, format!("127.0.0.1 localhost\n127.0.1.1 h{host}\n")).unwrap();
        cluster.on(host).args(["mount", "--bind"]).arg(hosts).arg("/etc/hosts").succeeds();
    }
    cluster.add_network("eth0", |host| format!("10.1.0.{}/24", host + 1));
    // A job that waited for the VPN would pass the test's time limit.
    traffic(&cluster, "--host h[0-2] --set tcp.connect_timeout=60min", "all").succeeds();
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn ranks_use_shared_memory_within_a_host_and_tcp_between_hosts() {
    let cluster = Cluster::new(2);
    traffic(&cluster, "--host h0:2,h1:2", "all").succeeds();
    assert_eq!(sent(&cluster, 0, "lo"), 0);
    assert!(sent(&cluster, 0, "eth0") > 16 << 20);
}

#[test]
#[ignore = "needs root and nftables"]
fn when_no_address_works_the_error_lists_each() {
    let cluster = Cluster::new(2);
    (0..2).for_each(|host| add_dead_end(&cluster, host, "docker0", "172.17.0.1/16"));
    add_dead_end(&cluster, 1, "eth1", "10.2.0.2/24");
    cluster.partition(1);
    traffic(&cluster, "--host h0,h1 --set tcp.connect_timeout=500ms --set tcp.port_range=4100", "bulk 1 1")
        .fails()
        .says("rank 1 on h1")
        .says("10.77.0.2:4100 from eth0: timed out")
        .says("10.2.0.2:4100 from eth0: network is unreachable")
        .says("172.17.0.1:4100 was not tried")
        .says("tcp.if_include");
}

#[test]
#[ignore = "needs root and nftables"]
fn a_firewall_need_only_open_the_port_range() {
    let cluster = Cluster::new(2);
    let rules = "add table ip wall; add chain ip wall in { type filter hook input priority 0; policy drop; }; \
                 add rule ip wall in tcp dport 4100-4101 accept; add rule ip wall in tcp sport 4100-4101 accept";
    (0..2).for_each(|host| drop(cluster.on(host).args(["nft", rules]).succeeds()));
    traffic(&cluster, "--host h0:2,h1:2 --set tcp.port_range=4100-4101", "all").succeeds();
}
