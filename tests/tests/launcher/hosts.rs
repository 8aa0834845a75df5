//! Jobs on many hosts, and large ones.

use rankwire_tests::{Cluster, is_alive, run, send_signal, wait_until};
use serde_json::Value;

use crate::{actor, pids};

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_ring_runs_over_16_hosts() {
    let cluster = Cluster::new(16);
    let outcome = cluster.rankwire("ring --json --host h0:2,h[1-15]").succeeds();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["hosts"].as_array().unwrap().len(), 16);
    let transports: Vec<_> = (0..17).map(|rank| &report["ranks"][rank]["links"][0]["transport"]).collect();
    assert!(transports[0] == "shm" && transports[1..].iter().all(|&name| name == "tcp"), "{outcome}");
}

#[test]
#[ignore = "needs room for 256 processes"]
fn an_all_to_all_runs_on_256_ranks() {
    let job = run("-n 256").arg(actor()).arg("all-to-all").limit(std::time::Duration::from_secs(500));
    assert_eq!(job.succeeds().stdout.lines().count(), 256);
}

#[test]
fn ranks_share_a_session_unless_each_is_to_have_its_own() {
    let leaders = |options| run(options).sh("cut -d ' ' -f 1,5,6 /proc/$$/stat").succeeds().stdout;
    for (options, has_session) in [("-n 2", false), ("-n 2 --own-sessions", true)] {
        for line in leaders(options).lines() {
            let [process, group, session] = pids(&[line.into()])[..] else { panic!("{line}") };
            assert_eq!((group == process, session == process), (true, has_session));
        }
    }
}

#[test]
#[ignore = "needs root and nftables"]
fn a_cut_link_ends_the_job_and_names_both_ends() {
    let cluster = Cluster::new(2);
    let job = cluster.rankwire("run --host h0,h1").arg(actor()).arg("forever").start();
    job.wait_for_lines(2);
    cluster.partition(1);
    job.finish().has_code(1).says("lost its link to").says("rank 0 on h0").says("rank 1 on h1");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn survivors_keep_going_without_a_host() {
    let cluster = Cluster::new(3);
    let job = cluster.rankwire("run --keep-going --host h0:3,h1:2,h2").arg(actor()).arg("survive").start();
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pids(&job.wait_for_lines(6))[11])).unwrap();
    let agent = stat.split(' ').nth(3).unwrap().parse().unwrap();
    send_signal(agent, libc::SIGKILL);
    let outcome = job.finish().has_code(1).says("lost h2 with rank 5");
    assert_eq!(outcome.stdout.matches("survived").count(), 5, "{outcome}");
}

#[test]
#[ignore = "needs root and 20 seconds"]
fn a_stopped_rank_is_not_a_dead_one() {
    let cluster = Cluster::new(2);
    let job = cluster.rankwire("run --timeout 20 --host h0,h1").arg(actor()).arg("forever").start();
    let rank = pids(&job.wait_for_lines(2))[3];
    send_signal(rank, libc::SIGSTOP);
    job.finish().has_code(124);
    wait_until("the stopped rank is gone", || !is_alive(rank));
}
