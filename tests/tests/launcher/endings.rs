//! Failures, signals and what is left afterwards.

use rankwire_tests::{is_alive, run, send_signal, wait_until};

use crate::{LOCAL_RSH, actor, pids};

/// Prints the ids of a rank and of a child in a session of its own. Both ignore SIGTERM.
const STUBBORN: &str = "trap '' TERM; setsid sleep 600 & echo $$ $!; wait";

#[test]
fn the_first_failure_ends_the_job_after_its_last_words() {
    let script = "[ $RANKWIRE_RANK = 2 ] || exec sleep 600; printf oops >&2; exit 7";
    let outcome = run("--host a:2,b --rsh").arg(LOCAL_RSH).sh(script).exits_with(7);
    assert_eq!(outcome.stderr, "oops\nrankwire: rank 2 on b exited with code 7\n");
}

#[test]
fn the_rank_that_failed_is_blamed_and_not_those_that_noticed() {
    for transport in ["shm", "tcp"] {
        for (part, number, code, cause) in [
            ("exit", "7", 7, "exited with code 7"),
            ("exit", "0", 1, "exited without calling finalize"),
            ("raise", "15", 143, "was killed by signal 15 (SIGTERM)"),
            ("raise", "40", 168, "was killed by signal 40"),
            ("abort", "3", 3, "aborted the job with code 3"),
            ("abort", "256", 1, "aborted the job with code 256"),
        ] {
            let job = run("--host localhost:4 --ptl").arg(transport).arg(actor()).args([part, number]);
            job.exits_with(code).says(&format!("rankwire: rank 3 on localhost {cause}"));
        }
    }
}

#[test]
fn a_rank_that_skips_init_fails_the_job() {
    for options in ["-n 3", "-n 3 --keep-going"] {
        let job = run(options).sh("[ $RANKWIRE_RANK = 1 ] || exec $0 hello").arg(actor());
        job.exits_with(1).says("rank 1 on").says("without calling init");
    }
}

#[test]
fn survivors_keep_going_and_the_code_shows_the_failure() {
    for transport in ["shm", "tcp"] {
        let job = run("-n 6 --keep-going --ptl").arg(transport).arg(actor()).arg("survive").start();
        send_signal(pids(&job.wait_for_lines(6))[11], libc::SIGKILL);
        let outcome = job.finish().has_code(137).says("rank 5 on");
        assert_eq!(outcome.stdout.matches("survived").count(), 5, "{outcome}");
    }
}

#[test]
fn signals_are_passed_on() {
    let script = "trap 'echo usr' USR1; trap 'echo int; exit' INT; echo ready; while :; do sleep 0.05; done";
    let job = run("--host localhost,far --rsh").arg(LOCAL_RSH).sh(script).start();
    job.wait_for_lines(2);
    job.signal(libc::SIGUSR1);
    job.wait_for_lines(4);
    job.signal(libc::SIGINT);
    assert_eq!(job.finish().has_code(130).sorted_lines(), ["int", "int", "ready", "ready", "usr", "usr"]);
}

#[test]
fn a_longer_grace_lets_a_rank_finish() {
    let job = run("-n 1 --grace 60")
        .sh("trap 'sleep 3.5; echo saved; exit' TERM; echo ready; sleep 600 & wait")
        .start();
    job.wait_for("ready");
    job.signal(libc::SIGTERM);
    assert!(!job.finish().has_code(143).prints("saved").stderr.contains("killed"));
}

#[test]
fn ctrl_z_stops_the_ranks_until_the_job_continues() {
    let job = run("-n 1").sh("echo $$; exec cat").start();
    let rank = pids(&job.wait_for_lines(1))[0];
    let is_stopped = |pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    job.signal(libc::SIGTSTP);
    wait_until("the job stops", || is_stopped(rank) && is_stopped(job.pid()));
    job.signal(libc::SIGCONT);
    job.finish().has_code(0);
}

#[test]
fn ranks_that_ignore_a_signal_are_killed_before_the_launcher_exits() {
    let job = run("--host localhost:2 --grace 0.2").sh(STUBBORN).start();
    let processes = pids(&job.wait_for_lines(2));
    job.signal(libc::SIGTERM);
    job.finish().has_code(143).says("killed ranks 0-1 on localhost, still running 200ms after signal 15");
    assert!(!processes.into_iter().any(is_alive));
}

#[test]
fn what_a_rank_wrote_before_it_was_killed_is_kept() {
    let job = run("-n 2")
        .sh("trap '' TERM; head -c 4096 /dev/zero; echo >&2 ready $RANKWIRE_RANK; sleep 600")
        .start();
    job.wait_for_stderr("ready 0");
    job.wait_for_stderr("ready 1");
    job.signal(libc::SIGTERM);
    assert_eq!(job.finish().has_code(143).stdout.matches('\0').count(), 2 * 4096);
}

#[test]
fn nothing_outlives_a_killed_launcher() {
    let job = run("--host localhost,far --rsh").arg(LOCAL_RSH).sh(STUBBORN).start();
    let processes = pids(&job.wait_for_lines(2));
    drop(job);
    wait_until("all are gone", || !processes.iter().copied().any(is_alive));
}

#[test]
fn nothing_outlives_a_killed_agent() {
    let job = run("--host localhost").sh(&format!("echo $PPID; {STUBBORN}")).start();
    job.wait_for_lines(2);
    let processes = pids(&job.stdout().lines().map(str::to_owned).collect::<Vec<_>>());
    send_signal(processes[0], libc::SIGKILL);
    job.finish().has_code(1).says("lost localhost with rank 0").says("the agent was killed by signal 9");
    assert!(!processes.into_iter().any(is_alive));
}

#[test]
fn a_child_left_behind_neither_holds_up_nor_outlives_the_job() {
    let outcome = run("-n 2").sh("setsid sleep 600 & echo $!").succeeds();
    assert!(!outcome.stdout.lines().any(|pid| is_alive(pid.parse().unwrap())));
}

#[test]
fn a_short_send_to_a_rank_that_has_finalized_succeeds_whether_or_not_they_have_talked() {
    for transport in ["shm", "tcp", "udp"] {
        let job = run(&format!("-n 4 --ptl {transport}")).arg(actor()).arg("late-send").start();
        job.wait_for("2 has finalized");
        let outcome = job.finish().has_code(0).prints("0 has finalized");
        assert_eq!(outcome.stderr, "");
    }
}
