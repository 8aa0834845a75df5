//! Hangs that are proven, and their reports.

use rankwire_tests::{Job, Outcome, run};

use crate::{EAGER, SCENARIO, c_program, local, scenario};

#[track_caller]
pub fn report(job: Job, phrases: &[&str]) -> Outcome {
    let outcome = job.exits_with(1);
    assert!(outcome.stderr.starts_with("deadlock: "), "{outcome}");
    assert_eq!(outcome.stderr.matches("deadlock").count(), 1, "{outcome}");
    phrases.iter().fold(outcome, |outcome, phrase| outcome.says(phrase))
}

/// Each mistake: its ranks, its scenario, and what the report says.
pub const MISTAKES: &[(usize, &str, &[&str])] = &[
    (
        2,
        "wrong-tag",
        &[
            ": in recv at tests/src/bin/scenario/hangs.rs:",
            "receive from rank 1, tag 7, 8 bytes, on world",
            "cycle: 0 -> 1 -> 0",
            "rank 0 waits for tag 7 from rank 1, and holds a message from rank 1 with tag 8",
        ],
    ),
    (
        2,
        "wrong-communicator",
        &["from rank 1 on world, and holds a message from rank 1 with tag 7 on communicator 1 of ranks 0-1"],
    ),
    (
        2,
        "head-to-head 2000000",
        &["send to rank 0, tag 1, 2000000 bytes", "relies on buffering", ".eager_limit)"],
    ),
    (3, "ring", &["cycle: 0 -> 2 -> 1 -> 0"]),
    (3, "wildcards", &["ranks 0-2 on ", "receive from any of ranks 0-2, any tag"]),
    (4, "missing-collective", &["in barrier at ", "for rank 2, which has finalized"]),
    (2, "mixed-collectives", &["collective 1 on world is broadcast on rank 0, but barrier on rank 1"]),
    (4, "some-work", &["deadlock: ranks 0-1 can never go on", "cycle: 0 -> 1 -> 0"]),
];

fn mistakes_are_explained(options: &str) {
    for (size, words, phrases) in MISTAKES {
        report(scenario(&format!("-n {size} {EAGER} {options}"), words), phrases);
    }
}

#[test]
fn mistakes_are_explained_on_shm() {
    mistakes_are_explained("--ptl shm");
}

#[test]
fn mistakes_are_explained_on_tcp() {
    mistakes_are_explained("--ptl tcp");
}

#[test]
fn mistakes_are_explained_inside_one_process() {
    // In the last, ranks that make no call would never end.
    for (size, words, phrases) in &MISTAKES[..MISTAKES.len() - 1] {
        report(local(*size, words), phrases);
    }
}

#[test]
fn a_hang_ends_inside_a_process_with_other_threads() {
    let (_keep, never) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || never.recv());
    let job = rankwire::Builder::new().set("hang.interval", "10ms").set("hang.warn_after", "100ms");
    let error = job.run_local(2, |world| world.recv(1 - world.rank(), 3, &mut 0_u64)).unwrap_err();
    assert_eq!(error.kind(), rankwire::ErrorKind::Deadlock);
    assert!(error.to_string().contains("receive from rank 0, tag 3"), "{error}");
}

#[test]
fn it_takes_no_option_and_any_way_of_waiting() {
    report(scenario("-n 2", "wrong-tag"), &[]);
    for way in ["wait.mode=spin", "wait.mode=sleep", "wait.watcher=false"] {
        report(scenario(&format!("-n 2 {EAGER} --set {way}"), "wrong-tag"), &["cycle"]);
    }
    report(scenario(&format!("-n 1 {EAGER}"), "ring"), &["cycle: 0 -> 0"]);
}

#[test]
fn ranks_that_do_alike_share_a_line() {
    let outcome =
        report(scenario("-n 24 --set hang.interval=50ms", "ring"), &["rank r-1, tags 0-23", "(24 ranks)"]);
    assert_eq!(outcome.stderr.lines().count(), 3, "{outcome}");
}

#[test]
fn a_full_receiver_is_named_as_the_limit() {
    report(scenario(&format!("-n 2 {EAGER} --set pml.budget=64KiB"), "flood"), &["(pml.budget)"]);
}

#[test]
fn threads_do_not_count_where_they_may_not_call() {
    let program = c_program(
        "MPI_THREAD_FUNNELED",
        "static void *idle(void *unused) { pause(); return unused; }",
        "pthread_t thread; pthread_create(&thread, NULL, idle, NULL);
         MPI_Request request;
         if (rank == 0) MPI_Ibarrier(MPI_COMM_WORLD, &request);
         else MPI_Irecv(&level, 1, MPI_INT, 0, 4, MPI_COMM_WORLD, &request);
         MPI_Wait(&request, MPI_STATUS_IGNORE);",
    );
    report(
        run(&format!("-n 2 {EAGER}")).arg(program),
        &["in MPI_Wait at ", "receive from rank 1, barrier, 0 bytes", "tag 4, 4 bytes"],
    );
}

#[test]
fn a_c_call_has_its_file_and_line_if_there_is_debug_information() {
    let program = c_program(
        "MPI_THREAD_SINGLE",
        "",
        "\n#line 70 \"/src/solver.c\"
         if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
         else MPI_Ssend(&level, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);",
    );
    let phrases = ["in MPI_Barrier at /src/solver.c:70 for", "in MPI_Ssend at /src/solver.c:71 for"];
    report(run("-n 2").arg(&program), &phrases);
    let stripped = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    Job::new("strip").arg(&program).arg("-o").arg(&stripped).succeeds();
    Job::new("chmod").arg("+x").arg(&stripped).succeeds();
    report(run(&format!("-n 2 {EAGER}")).arg(&stripped), &["in MPI_Barrier for", "in MPI_Ssend for"]);
}

#[test]
fn one_byte_is_singular() {
    let outcome =
        report(scenario(&format!("-n 2 {EAGER} --strict"), "head-to-head 1"), &["sends 1 byte, and"]);
    assert!(!outcome.stderr.contains("1 bytes"), "{outcome}");
}

#[test]
fn finalize_counts_as_a_wait() {
    let program = c_program(
        "MPI_THREAD_SINGLE",
        "static char data[1 << 20];",
        "MPI_Request request;
         if (rank == 0) MPI_Isend(data, sizeof data, MPI_CHAR, 1, 1, MPI_COMM_WORLD, &request);
         else MPI_Recv(data, sizeof data, MPI_CHAR, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);",
    );
    report(
        run(&format!("-n 2 {EAGER}")).arg(program),
        &["in MPI_Finalize", "holds a message from rank 0 with tag 1"],
    );
}

#[test]
fn strict_shows_a_hang_on_small_data() {
    scenario(&format!("-n 2 {EAGER}"), "head-to-head 8").succeeds();
    report(
        scenario(&format!("-n 2 {EAGER} --strict"), "head-to-head 8"),
        &["relies on buffering", "--strict"],
    );
}

#[test]
fn strict_reports_leftovers_and_only_those() {
    (scenario("-n 2 --strict", "leftovers").succeeds())
        .says("1 request never completed (--strict):\n  send to rank 1, tag 4, 3 bytes, on world")
        .says("1 request never completed (--strict):\n  receive from rank 0, tag 5, 6 bytes, on world")
        .says("1 message never received (--strict):\n  message from rank 0, tag 4, 3 bytes, on world");
    assert_eq!(scenario("-n 2", "leftovers").succeeds().stderr, "");
    assert_eq!(run("-n 4 --strict").arg(rankwire_tests::example("heat")).succeeds().stderr, "");
}

#[test]
fn a_time_out_shows_the_picture() {
    let job = scenario("-n 2 --timeout 5 --set hang.detect=false", "wrong-tag");
    let outcome =
        job.exits_with(124).says("timed out").says("receive from rank 1, tag 7").says("cycle: 0 -> 1 -> 0");
    assert!(!outcome.stderr.contains("deadlock"), "{outcome}");
}

#[test]
fn a_stalled_rank_prints_its_part_without_our_launcher() {
    let job = Job::new(SCENARIO).arg("ring").env("RANKWIRE_HANG_PRINT_AFTER", "10ms").start();
    job.wait_for_stderr("receive from rank 0, tag 0, 8 bytes, on world\n");
    assert!(job.stderr().contains(" is stalled in recv at "), "{}", job.stderr());
}
