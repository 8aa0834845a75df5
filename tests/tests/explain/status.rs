//! `rankwire status`.

use rankwire_tests::{Job, Running, rankwire, rankwire_path, send_signal, wait_until};
use serde_json::{Value, json};

use crate::alarms::pid_of;
use crate::scenario;

fn status(words: &str) -> Value {
    serde_json::from_str(&rankwire(&format!("status --json {words}")).succeeds().stdout).unwrap()
}

/// The status of a job's ranks, once they are in these states.
fn ranks_in(job: &Running, states: &[&str]) -> Value {
    let mut ranks = Value::Null;
    wait_until(&format!("the ranks are {states:?}"), || {
        ranks = status(&job.pid().to_string())["ranks"].take();
        ranks
            .as_array()
            .unwrap()
            .iter()
            .map(|rank| rank["state"].as_str().unwrap())
            .eq(states.iter().copied())
    });
    ranks
}

#[test]
fn it_shows_ranks_that_compute_and_ranks_that_wait() {
    let job = scenario("-n 2 --ptl tcp", "slow").start();
    let (number, pid) = (job.pid(), pid_of(&job, 2, 1));
    let ranks = ranks_in(&job, &["computing", "waiting"]);
    assert_eq!(ranks[0]["unexpected"]["depth"], 1);
    assert_eq!((&ranks[1]["pid"], &ranks[1]["posted"]["depth"]), (&json!(pid), &json!(1)));
    let awaited = json!([{ "kind": "receive", "peer": null, "tag": 3, "communicator": "world", "bytes": 8 }]);
    assert_eq!(ranks[1]["waits"][0]["operations"], awaited);
    assert_eq!(
        (&ranks[1]["links"][0]["transport"], &ranks[1]["links"][0]["peers"]),
        (&json!("tcp"), &json!([0]))
    );
    let modules = ranks[1]["modules"].as_array().unwrap();
    assert!(modules.iter().any(|module| module["counters"]["bytes_sent"].as_u64() > Some(0)), "{ranks}");

    let listed =
        || status("")["jobs"].as_array().unwrap().iter().any(|it| it["job"] == number && it["size"] == 2);
    assert!(listed());
    rankwire("status").succeeds().prints(&format!("\n{number} ")).prints("scenario slow");
    rankwire(&format!("status {number}"))
        .succeeds()
        .prints("computing for ")
        .prints(": to rank 0")
        .prints("bytes_sent=");
    job.finish().has_code(0);
    assert!(!listed());
    rankwire(&format!("status {number}")).fails().says("no job");
}

#[test]
fn it_marks_a_rank_that_does_not_answer() {
    let job = scenario("-n 2", "slow").start();
    let pid = pid_of(&job, 2, 1);
    send_signal(pid, libc::SIGSTOP);
    ranks_in(&job, &["computing", "no_answer"]);
    send_signal(pid, libc::SIGCONT);
    job.finish().has_code(0);
}

#[test]
fn a_send_to_a_rank_that_has_finalized_is_explained() {
    let job = scenario("-n 2", "too-late").start();
    job.wait_for("ready");
    ranks_in(&job, &["computing", "finalized"]);
    job.finish().has_code(1).says("had finalized when rank 0");
}

#[test]
fn a_command_stays_text() {
    let job = rankwire_tests::run("-n 1").sh("echo up; cat # \x1b[2J\n# forged").start();
    job.wait_for("up");
    let shown = rankwire(&format!("status {}", job.pid())).succeeds().prints("starting").stdout;
    assert!(!shown.contains('\x1b') && !shown.contains("\n# forged"), "{shown:?}");
    job.finish().has_code(0);
}

#[test]
#[ignore = "needs root, setpriv and socat"]
fn it_is_closed_to_other_users() {
    let job = scenario("-n 2", "slow").start();
    job.wait_for_lines(2);
    let table = String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap()).into_owned();
    let name =
        table.split(['@', '\n']).find(|name| name.starts_with(&format!("rankwire-status.0.{}.", job.pid())));
    let as_user = |user: &str| Job::new("setpriv").args(["--reuid", user]);
    let ask = |user| {
        as_user(user).args(["socat", "-t5", "-", &format!("ABSTRACT-CONNECT:{}", name.unwrap())]).input("s")
    };
    ask("0").succeeds().prints("scenario");
    assert_eq!(ask("65534").finish().stdout, "");

    // The build folder may be closed to that user.
    let folder = tempfile::tempdir().unwrap();
    Job::new("sh")
        .args(["-c", r#"cp "$0" "$1" && chmod 755 "$1""#])
        .arg(rankwire_path())
        .arg(folder.path())
        .succeeds();
    let command = folder.path().join("rankwire");
    as_user("65534").arg(command).args(["status", &job.pid().to_string()]).fails().says("no job");
    job.finish().has_code(0);
}
