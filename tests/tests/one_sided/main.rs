//! Windows among real processes: across hosts, in the face of a death, and in status tables and traces.

use std::path::PathBuf;
use std::sync::LazyLock;

use rankwire_tests::{Cluster, compile_c_file, run};

static SCENARIOS: LazyLock<PathBuf> = LazyLock::new(|| compile_c_file("tests/tests/one_sided/scenarios.c"));

fn program(name: &str) -> PathBuf {
    compile_c_file(format!("tests/tests/mpi/programs/{name}.c"))
}

#[test]
fn the_programs_pass_on_udp_and_with_no_right_to_copy_or_progress_thread() {
    let options =
        ["--ptl udp --set udp.if_include=lo", "--set shm.single_copy=false --set wait.watcher=false"];
    for (options, name) in
        options.into_iter().flat_map(|options| [(options, "windows"), (options, "partitioned")])
    {
        run(&format!("-n 3 {options}")).arg(program(name)).succeeds().prints("ok");
    }
}

/// Each cell and each lock then has both ranks that map it and ranks that send messages.
#[test]
#[ignore = "needs root"]
fn the_programs_pass_on_two_hosts_of_two_ranks() {
    let cluster = Cluster::new(2);
    for name in ["windows", "partitioned", "window_errors"] {
        cluster.rankwire("run --host h0:2,h1:2").arg(program(name)).succeeds().prints("ok");
    }
}

#[test]
fn a_rank_that_is_killed_with_a_lock_and_in_an_accumulate_hangs_nobody() {
    for transport in ["shm", "tcp"] {
        let outcome =
            run(&format!("-n 3 --keep-going --ptl {transport}")).arg(&*SCENARIOS).arg("death").fails();
        assert_eq!(outcome.stdout.matches("survived").count(), 2, "{outcome}");
    }
}

#[test]
fn a_deadlock_report_names_the_locks_and_the_partitions() {
    let report = |scenario| run("-n 2 --set hang.interval=100ms").arg(&*SCENARIOS).arg(scenario).fails();
    report("crossed").says("deadlock: ranks 0").says("in MPI_Win_lock").says(
        r#"wait for the exclusive lock on rank 1 of window "grid"; holds the exclusive lock on rank 0"#,
    );
    report("unready").says("deadlock").says("partitioned receive with tag 3, which needs rank 1");
}

#[test]
fn a_trace_has_the_epochs_and_the_accesses() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    run("-n 2 --trace").arg(&file).arg(program("windows")).succeeds();
    let trace = std::fs::read_to_string(file).unwrap();
    for call in [
        "Win_allocate",
        "Win_fence",
        "Win_lock",
        "Win_unlock",
        "Win_flush",
        "Win_start",
        "Put",
        "Fetch_and_op",
    ] {
        assert!(trace.contains(&format!("\"MPI_{call}\"")), "the trace has no MPI_{call}");
    }
}
