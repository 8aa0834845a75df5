//! A cut network ends a job, and a stopped rank does not.

use std::time::Duration;

use rankwire_tests::{Cluster, send_signal, wait_until};

use crate::{sent, traffic};

const OPTIONS: &str = "--host h0,h1 --set tcp.dead_timeout=3s";

#[test]
#[ignore = "needs root and nftables"]
fn a_cut_in_mid_transfer_ends_the_job_and_names_the_peer() {
    let cluster = Cluster::new(2);
    let job = traffic(&cluster, OPTIONS, "endless 4096").start();
    job.wait_for_lines(1);
    cluster.partition(1);
    let outcome = job.finish().says("tcp.dead_timeout").says("on h0").says("on h1");
    assert_ne!(outcome.code, 0, "{outcome}");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_stopped_rank_is_waited_for() {
    let cluster = Cluster::new(2);
    let job = traffic(&cluster, OPTIONS, "endless 16384").start();
    let receiver = job.wait_for_lines(1)[0].parse().unwrap();
    send_signal(receiver, libc::SIGSTOP);
    std::thread::sleep(Duration::from_secs(7));
    let before = sent(&cluster, 0, "eth0");
    send_signal(receiver, libc::SIGCONT);
    wait_until("the transfer goes on", || {
        assert_eq!(job.stderr(), "");
        sent(&cluster, 0, "eth0") > before + (64 << 20)
    });
}
