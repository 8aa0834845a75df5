//! Spawned ranks are part of the job.

use rankwire_tests::{Running, is_alive, rankwire, send_signal, wait_until};
use serde_json::Value;

use crate::{ALONE, start};

/// A parent and two children that wait, and their process ids.
fn lingering(options: &str) -> (Running, Vec<u32>) {
    let job = start(options, "linger").start();
    let pids = job.wait_for_lines(3).iter().map(|line| line.parse().unwrap()).collect();
    (job, pids)
}

#[test]
fn their_output_is_tagged_with_their_place_in_the_job() {
    let outcome = start("-n 1 --tag-output", "talk").succeeds();
    assert_eq!(outcome.sorted_lines(), ["[0] parent 0 of 1", "[1] child 0 of 2", "[2] child 1 of 2"]);
}

#[test]
fn they_get_the_launchers_signals() {
    let (job, pids) = lingering("-n 1");
    job.signal(libc::SIGUSR1);
    assert_eq!(job.wait_for_lines(6)[3..], ["usr1"; 3]);
    job.signal(libc::SIGTERM);
    wait_until("all are gone", || !pids.iter().any(|&pid| is_alive(pid)));
    job.finish().has_code(128 + libc::SIGTERM);
}

#[test]
fn they_do_not_outlive_a_killed_launcher_or_lone_parent() {
    for options in ALONE {
        let (job, pids) = lingering(options);
        send_signal(job.pid(), libc::SIGKILL);
        wait_until("all are gone", || !pids.iter().any(|&pid| is_alive(pid)));
        job.finish().has_code(-libc::SIGKILL);
    }
}

#[test]
fn status_shows_them() {
    let (job, _) = lingering("-n 1");
    let mut status = Value::Null;
    wait_until("both children wait", || {
        status = serde_json::from_str(&rankwire(&format!("status --json {}", job.pid())).succeeds().stdout)
            .unwrap();
        [1, 2].iter().all(|&rank| status["ranks"][rank]["state"] == "waiting")
    });
    assert_eq!(status["size"], 3);
    assert_eq!(status["ranks"][2]["waits"][0]["operations"][0]["peer"], 0, "{status}");
    assert_eq!(status["ranks"][0]["links"][0]["peers"], serde_json::json!([1, 2]), "{status}");
    job.finish().has_code(0);
}

#[test]
fn a_deadlock_between_a_parent_and_its_child_is_proven() {
    for (options, code) in [("-n 1", 1), ("", -libc::SIGTERM)] {
        let outcome = start(options, "deadlock").env("RANKWIRE_HANG_INTERVAL", "100ms").exits_with(code);
        let outcome = outcome.says("deadlock: ranks 0-1 can never go on").says("cycle: 0 -> 1 -> 0");
        outcome.says("receive from rank 0, tag 2").says("rank 0 spawned rank 1");
    }
}

#[test]
fn a_trace_pairs_their_messages() {
    let file = tempfile::NamedTempFile::new().unwrap();
    start(&format!("-n 1 --trace {}", file.path().display()), "linger").succeeds();
    let trace: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let arrivals = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "f");
    assert_eq!(arrivals.map(|event| event["pid"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 2]);
}
