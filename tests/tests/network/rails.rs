//! Large messages over several networks.

use rankwire_tests::Cluster;

use crate::{sent, traffic};

/// Sends 64 MiB over two rails with these rates, and gives the share that each carried.
fn shares(rates: [Option<&str>; 2], options: &str, words: &str) -> [f64; 2] {
    let cluster = Cluster::unconnected(2);
    for (rail, rate) in rates.iter().enumerate() {
        cluster.add_network(&format!("eth{rail}"), |host| format!("10.{rail}.0.{}/24", host + 1));
        if let Some(rate) = rate {
            cluster
                .sh(0, &format!("tc qdisc add dev eth{rail} root tbf rate {rate} burst 32k latency 100ms"));
        }
    }
    traffic(&cluster, &format!("--host h0,h1 {options}"), words).succeeds();
    let bytes = ["eth0", "eth1"].map(|interface| sent(&cluster, 0, interface) as f64);
    bytes.map(|carried| carried / (bytes[0] + bytes[1]))
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn equal_rails_share_large_messages() {
    let shares = shares([Some("200mbit"); 2], "", "bulk 4096 13");
    assert!(shares.iter().all(|&share| share > 0.25), "{shares:?}");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_slow_rail_gets_no_part_of_most_messages() {
    // A message is four fragments, so one of each would be a quarter.
    let [slow, _] = shares([Some("8mbit"), None], "", "bulk 1024 61");
    assert!(slow < 0.05, "{slow}");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_rail_that_is_left_out_carries_nothing() {
    for option in ["if_include=eth1", "if_exclude=10.0.0.0/24"] {
        let [left_out, _] = shares([None; 2], &format!("--set tcp.{option}"), "bulk 4096 13");
        assert!(left_out < 0.001, "{left_out} with {option}");
    }
}
