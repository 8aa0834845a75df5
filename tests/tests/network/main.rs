//! Jobs over TCP on hosts that nobody prepared for them.

mod addresses;
mod families;
mod outages;
mod placement;
mod rails;
mod strays;

use std::path::PathBuf;
use std::sync::LazyLock;

use rankwire_tests::{Cluster, Job, compile_c_file};

static TRAFFIC: LazyLock<PathBuf> = LazyLock::new(|| compile_c_file("tests/tests/network/traffic.c"));

/// `rankwire run OPTIONS traffic WORDS` on a cluster.
fn traffic(cluster: &Cluster, options: &str, words: &str) -> Job {
    cluster.rankwire(&format!("run {options}")).arg(&*TRAFFIC).args(words.split(' '))
}

/// The bytes that a host has sent through an interface.
fn sent(cluster: &Cluster, host: usize, interface: &str) -> u64 {
    let script = format!("cat /sys/class/net/{interface}/statistics/tx_bytes");
    cluster.sh(host, &script).stdout.trim().parse().unwrap()
}
