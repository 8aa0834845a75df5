//! Agents that start each other.

use std::collections::BTreeMap;

use rankwire_tests::{Job, Running, is_alive, run, send_signal, wait_until};

use crate::actor;

/// Ten hosts with a fan-out of two: the launcher starts h0 and h5, h0 starts h1 and h3, and so on.
///
/// A login runs `check` first, and leaves in `$WAY` the hosts that it has come through.
fn ten_hosts(options: &str, check: &str) -> Job {
    let login =
        format!(r#"{check}; printf Welcome; exec env -i PATH=/usr/bin:/bin WAY="$WAY $0" sh -c "$1""#);
    run(&format!("--host h[0-9] --grace 60 {options} --rsh")).arg(format!("sh -c '{login}'"))
}

/// A branch waits for a minute, however busy this machine is.
const PATIENT: &str = "--fan-out 2 --connect-timeout 600";

/// The way to each host, in the order of the hosts.
fn ways(job: Job) -> (Vec<String>, String) {
    let outcome = job.sh("echo $RANKWIRE_RANK $WAY").succeeds();
    (outcome.sorted_lines().iter().map(|line| line[2..].to_owned()).collect(), outcome.stderr)
}

/// Each rank's process and its agent's, once all of a job's ten ranks run.
fn processes(job: &Running) -> BTreeMap<u32, (u32, u32)> {
    let numbers = crate::pids(&job.wait_for_lines(10));
    numbers.chunks(3).map(|line| (line[0], (line[1], line[2]))).collect()
}

const SLEEPER: &str = "echo $RANKWIRE_RANK $$ $PPID; exec sleep 600";

fn parent(pid: u32) -> u32 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(1).unwrap().parse().unwrap()
}

/// The branch that has started an agent's keeper.
fn branch_of(agent: u32) -> u32 {
    let branch = parent(parent(agent));
    assert_eq!(std::fs::read_to_string(format!("/proc/{branch}/comm")).unwrap(), "rw-branch\n");
    branch
}

#[test]
fn hosts_start_each_other() {
    let expected =
        ["h0", "h0 h1", "h0 h1 h2", "h0 h3", "h0 h3 h4", "h5", "h5 h6", "h5 h6 h7", "h5 h8", "h5 h8 h9"];
    assert_eq!(ways(ten_hosts(PATIENT, ":")), (expected.map(String::from).into(), String::new()));
}

#[test]
fn a_few_hosts_are_all_started_from_the_first() {
    let direct: Vec<_> = (0..10).map(|host| format!("h{host}")).collect();
    assert_eq!(ways(ten_hosts("", ":")).0, direct);
    assert_eq!(ways(ten_hosts("--fan-out 0", ":")).0, direct);
}

#[test]
fn many_hosts_form_a_tree_unless_the_job_is_to_outlive_one() {
    let relayed = |options: &str| {
        let job = ten_hosts(&format!("--connect-timeout 600 --host x[10-39] {options}"), ":");
        job.sh("echo $WAY").succeeds().stdout.lines().filter(|way| way.contains(' ')).count()
    };
    assert_eq!((relayed(""), relayed("--keep-going")), (40 - 32, 0));
}

#[test]
fn no_login_is_made_for_another_user_or_to_loopback() {
    let login = r#"sh -c 'exec env WAY="$WAY $0" sh -c "$1"'"#;
    let job = run("--fan-out 1 --connect-timeout 600 --host me@a,b,127.0.0.2,me@c,d --rsh").arg(login);
    assert_eq!(ways(job).0, ["me@a", "b", "127.0.0.2", "me@a me@c", "b d"]);
}

#[test]
fn addresses_input_and_output_pass_through_branches() {
    let outcome = ten_hosts(PATIENT, ":").args(["-n", "13"]).arg(actor()).arg("all-to-all").succeeds();
    assert_eq!(outcome.stdout.lines().count(), 13);
    // More than one window, so that credit has to come back.
    let script = "case $RANKWIRE_RANK in 0) wc -c >&2;; 9) seq 200000;; esac";
    let outcome = ten_hosts(PATIENT, ":").sh(script).input(vec![b'x'; 1 << 20]).succeeds();
    assert!(outcome.stdout.lines().map(|line| line.parse().ok()).eq((1..=200_000).map(Some)));
    assert_eq!(outcome.stderr.trim(), "1048576");
}

#[test]
fn where_only_the_first_host_may_log_in_it_starts_all() {
    let refusing = r#"[ -z "$WAY" ] || { echo Permission denied >&2; exit 255; }"#;
    let (ways, errors) = ways(ten_hosts(PATIENT, refusing));
    assert!(
        ways.len() == 10 && ways.iter().all(|way| !way.contains(' ')) && errors.is_empty(),
        "{ways:?} {errors}"
    );
}

#[test]
fn logins_that_a_firewall_drops_are_made_from_the_first_host() {
    let dropping = r#"[ -z "$WAY" ] || exec sleep 600"#;
    let (ways, errors) = ways(ten_hosts("--fan-out 2 --connect-timeout 30", dropping));
    assert!(
        ways.len() == 10 && errors.matches("--fan-out 0 saves the wait").count() == 1,
        "{ways:?} {errors}"
    );
}

#[test]
fn a_host_that_nobody_reaches_is_named_with_the_cause() {
    for host in ["h0", "h6", "h9"] {
        let down = format!("[ $0 != {host} ] || {{ echo No route >&2; exit 255; }}");
        let outcome = ten_hosts(PATIENT, &down).args(["echo", "started"]).exits_with(1);
        assert_eq!(outcome.stdout, "");
        outcome.says(&format!("rankwire: cannot start on {host}: sh exited with code 255\n    No route\n"));
    }
}

#[test]
fn a_branch_outlasts_the_ranks_of_its_own_host() {
    let script = "echo $RANKWIRE_RANK $$ $PPID; [ $RANKWIRE_RANK != 2 ] || exec sleep 600";
    let job = ten_hosts(PATIENT, ":").sh(script).start();
    let ranks = processes(&job);
    wait_until("the agents above rank 2 have ended", || !is_alive(ranks[&0].1) && !is_alive(ranks[&1].1));
    send_signal(ranks[&2].0, libc::SIGTERM);
    job.finish().has_code(143).says("rank 2 on h2 was killed");
}

#[test]
fn the_death_of_a_branch_or_of_the_launcher_leaves_no_rank() {
    for victim in [Some(0), Some(6), None] {
        let job = ten_hosts(PATIENT, ":").sh(SLEEPER).start();
        let ranks = processes(&job);
        let branches = [0, 1, 3, 5, 6, 8].map(|rank| branch_of(ranks[&rank].1));
        send_signal(victim.map_or(job.pid(), |rank| branch_of(ranks[&rank].1)), libc::SIGKILL);
        let outcome = job.finish();
        if let Some(rank) = victim {
            outcome.has_code(1).says(&format!("lost h{rank} with rank {rank}: "));
        }
        let all = || ranks.values().flat_map(|&(rank, agent)| [rank, agent]).chain(branches);
        wait_until("nothing is left", || !all().any(is_alive));
    }
}

#[test]
fn a_job_that_keeps_going_loses_only_the_hosts_behind_a_branch() {
    let job = ten_hosts(&format!("{PATIENT} --keep-going"), ":").sh(SLEEPER).start();
    let ranks = processes(&job);
    send_signal(branch_of(ranks[&6].1), libc::SIGKILL);
    job.wait_for_stderr("lost h7 with rank 7: the way to it led through h6");
    assert!([0, 4, 5, 8, 9].iter().all(|rank| is_alive(ranks[rank].0)));
    job.signal(libc::SIGTERM);
    assert_eq!(job.finish().has_code(1).stderr.matches("lost").count(), 2);
}

#[test]
#[ignore = "needs 15 seconds"]
fn a_silent_host_is_blamed_and_not_those_behind_it() {
    let job = ten_hosts(&format!("{PATIENT} --host-timeout 8"), ":").sh(SLEEPER).start();
    let ranks = processes(&job);
    send_signal(branch_of(ranks[&6].1), libc::SIGSTOP);
    job.finish().has_code(1).says("lost h6 with rank 6: no word from it for 8 s");
    wait_until("the ranks are gone", || !ranks.values().any(|&(rank, _)| is_alive(rank)));
}
