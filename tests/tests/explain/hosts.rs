//! The same between hosts, which are network namespaces.

use rankwire_tests::Cluster;

use crate::alarms::is_silent;
use crate::deadlocks::{MISTAKES, report};
use crate::trace::Trace;
use crate::{EAGER, SCENARIO};

fn launcher(cluster: &Cluster, size: usize) -> rankwire_tests::Job {
    cluster.rankwire(&format!("run --host {} --map-by node -n {size} {EAGER}", cluster.hosts(2)))
}

#[test]
#[ignore = "needs root and network namespaces"]
fn mistakes_are_explained() {
    let cluster = Cluster::new(2);
    for (size, words, phrases) in MISTAKES {
        report(launcher(&cluster, *size).arg(SCENARIO).args(words.split(' ')), phrases).says("h1");
    }
}

#[test]
#[ignore = "needs root and network namespaces"]
fn seeded_programs_raise_no_alarm_on_a_slow_network() {
    let cluster = Cluster::new(2);
    cluster.sh(0, "tc qdisc add dev eth0 root tbf rate 400mbit burst 64k latency 50ms");
    is_silent(launcher(&cluster, 4).args([SCENARIO, "seeded", "400"]));
}

#[test]
#[ignore = "needs root, and network and time namespaces"]
fn clocks_are_aligned() {
    const HOUR: i64 = 3_600_000_000_000;
    let cluster = Cluster::new(2);
    let skewed = r#"exec unshare --time --fork --monotonic $((RANKWIRE_RANK % 2 * 7200)) "$0" exchange"#;
    let (trace, outcome) = Trace::of(launcher(&cluster, 4), &["sh", "-c", skewed, SCENARIO]);
    outcome.has_code(0);
    assert_eq!(trace.flows().len(), 4 * 5 * 4);
    assert!(trace.length() < HOUR);
}
