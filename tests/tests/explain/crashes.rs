//! A rank that crashes: its backtrace, and the silence of its peers.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rankwire_tests::{Job, Outcome, compile_c, run};

use crate::{SCENARIO, scenario};

const KILLED: &str = "rankwire: rank 3 on localhost was killed by signal 11 (SIGSEGV)\n";

fn program() -> &'static Path {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    PROGRAM.get_or_init(|| compile_c(include_str!("crash.c")))
}

fn crash(options: &str, way: &str) -> Job {
    run(&format!("--host localhost:4 {options}")).arg(program()).arg(way)
}

/// A wrapper that lets the peers notice the crash long before the launcher can.
const SLOW: [&str; 3] = ["sh", "-c", r#"exec 3>&2 2>&-; ("$0" "$@" 2>&3); code=$?; sleep 0.3; exit $code"#];

#[track_caller]
fn assert_alone(outcome: &Outcome, cause: &str) {
    let rest =
        outcome.stderr.strip_prefix(cause).unwrap_or_else(|| panic!("{cause:?} is not first: {outcome}"));
    assert!(rest.lines().all(|line| line.starts_with("  #")), "{outcome}");
}

#[test]
fn a_crash_shows_its_backtrace() {
    let outcome = crash("", "fault").exits_with(139);
    assert_alone(
        &outcome,
        &format!("{KILLED}  #0 fault at /src/crash.c:100\n  #1 main at /src/crash.c:200\n"),
    );
    crash("", "overflow").exits_with(139).says(" descend at /src/crash.c:").says(" times)");
    crash("", "threads").exits_with(139).says("#0 fault at /src/crash.c:100");
    assert_eq!(crash("--set trace.crashes=false", "fault").exits_with(139).stderr, KILLED);
    scenario("--host localhost:4", "fault").exits_with(139).says(KILLED).says("scenario::");
    scenario("--host localhost:4", "fault-thread").exits_with(139).says("#0 scenario::crashes::fault");
}

#[test]
fn a_thread_with_a_small_stack_for_handlers_shows_its_backtrace() {
    crash("", "cramped").exits_with(139).says("#0 fault at /src/crash.c:100");
    crash("", "cramped-abort").exits_with(134).says(" cramped at ");
}

#[test]
fn a_broken_process_still_dies_of_its_signal() {
    crash("", "heap").exits_with(134).says("spoil_heap at");
    crash("", "stack").exits_with(134).says("spoil_stack at");
    Job::new(program()).arg("clogged").exits_with(-libc::SIGABRT);
    Job::new(program()).arg("fault").exits_with(-libc::SIGSEGV).says("a fatal signal arose here:\n");
}

#[test]
fn handlers_of_the_program_and_its_runtime_stay() {
    crash("", "handler").exits_with(42);
    for way in ["overflow", "overflow-thread"] {
        Job::new(SCENARIO).arg(way).exits_with(-libc::SIGABRT).says("has overflowed its stack");
    }
}

#[test]
fn the_cause_comes_alone_and_no_output_is_lost() {
    const CAUSE: &str = "rankwire: rank 3 on localhost exited with code 139\n";
    for options in ["--ptl shm", "--ptl tcp", "--ptl udp", "--set wait.watcher=false", "--trace /dev/null"] {
        let slow = || run(&format!("--host localhost:4 {options}")).args(SLOW);
        let outcome = slow().arg(program()).arg("fault").exits_with(139);
        assert_alone(&outcome, CAUSE);
        assert_eq!(outcome.stdout.matches("unfinished line").count(), 3, "{outcome}");
        assert_alone(&slow().args([SCENARIO, "fault"]).exits_with(139), CAUSE);
    }
    assert_alone(&crash("", "stubborn").exits_with(139), KILLED);
}

#[test]
fn a_crash_is_named_although_its_wrapper_lives_on() {
    let job = run("--host localhost:4").sh("exec 2>&-; $0 fault; sleep 600").arg(program());
    assert_alone(
        &job.exits_with(1),
        "rankwire: the program of rank 3 on localhost crashed\n  #0 fault at /src/crash.c:100\n",
    );
}

#[test]
fn ranks_that_keep_going_speak_after_the_cause() {
    let outcome = run("--host localhost:4 --keep-going").args(SLOW).args([SCENARIO, "fault"]).exits_with(139);
    assert!(outcome.stderr.starts_with("rankwire: rank 3 on localhost exited"), "{outcome}");
    assert_eq!(outcome.stderr.matches("cannot reach rank 3").count(), 3, "{outcome}");
}
