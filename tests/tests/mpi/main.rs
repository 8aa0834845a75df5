//! The C interface, through the programs in `programs/`.

mod collectives;
mod files;
mod gpu;
mod handles;
mod header;
mod install;
mod oracle;
mod wrapper;

use std::path::{Path, PathBuf};

use rankwire_tests::{compile_c_file, rankwire, repository, run};

/// The programs that check themselves, and that any correct MPI passes.
const PORTABLE: [&str; 9] = [
    "point_to_point",
    "datatypes",
    "collectives",
    "communicators",
    "topologies",
    "generalized",
    "threads",
    "windows",
    "files",
];

fn source(file: &str) -> PathBuf {
    repository().join("tests/tests/mpi/programs").join(file)
}

fn program(name: &str) -> PathBuf {
    compile_c_file(source(&format!("{name}.c")))
}

/// Where MPICH 5 is installed.
fn mpich() -> PathBuf {
    std::env::var_os("MPICH_PREFIX").expect("MPICH_PREFIX is set, as by .ci/steps/60-mpi").into()
}

#[track_caller]
fn passes(options: &str, program: &Path) {
    assert_eq!(run(options).arg(program).succeeds().stdout, "ok\n", "{options}");
}

macro_rules! self_checking {
    ($($name:ident)*) => {
        /// The programs that check themselves on any number of ranks.
        const SELF_CHECKING: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            let program = program(stringify!($name));
            for options in ["-n 1", "-n 2 --ptl shm", "-n 7 --ptl shm", "-n 3 --ptl tcp"] {
                passes(options, &program);
            }
        })*
    };
}
self_checking!(point_to_point datatypes collectives communicators topologies generalized threads errors callbacks forks
    windows window_errors partitioned files representations file_errors tools long_double);

#[test]
fn a_fatal_error_names_the_rank_the_call_and_the_argument() {
    let errors = program("errors");
    let mistake = |name| run("-n 2").arg(&errors).arg(name);
    let expected = "MPI_Send: dest is 7, but the communicator's ranks are 0 to 1 (MPI_ERR_RANK)";
    mistake("rank").fails().says("rankwire: rank 1 on ").says(expected);
    mistake("early").fails().says("MPI_Barrier: called before MPI_Init");
    mistake("late").fails().says("MPI_Barrier: called after MPI_Finalize");
    mistake("abort").exits_with(42).prints("last words");
}

#[test]
fn another_thread_may_free_what_a_blocking_call_uses() {
    passes("-n 2", &program("freeing"));
}

#[test]
fn running_out_of_memory_for_requests_is_an_error() {
    passes("-n 1", &program("exhaustion"));
}

#[test]
fn seeded_programs_do_not_depend_on_the_transport() {
    let seeded = program("seeded");
    let on = |options| run(options).arg(&seeded).args(["0", "4"]).succeeds().stdout;
    let digests = on("-n 3 --ptl shm");
    assert_eq!(digests.lines().count(), 12);
    assert_eq!(digests, on("-n 3 --ptl tcp"));
}

#[test]
fn a_profiler_in_cxx_interposes_on_send() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("profiler");
    rankwire("c++ -Wall -Werror -o").arg(&program).arg(source("profiler.cpp")).succeeds();
    assert_eq!(run("-n 2").arg(program).succeeds().stdout, "1 send of 42\n");
}

#[test]
fn a_large_strided_message_needs_no_copy_of_its_size() {
    let program = program("strided");
    passes("-n 2 --ptl shm", &program);
    passes("-n 2 --ptl tcp", &program);
}

#[test]
fn only_strict_compares_predefined_types() {
    let program = program("types");
    ["-n 2", "-n 1 --strict", "-n 2 --strict", "-n 2 --strict --ptl tcp"]
        .iter()
        .for_each(|options| passes(options, &program));
}

#[test]
fn costs_grow_no_faster_than_the_job() {
    passes("-n 2 --ptl shm", &program("scale"));
}

#[test]
fn sends_that_nobody_waits_for_reach_a_late_receiver() {
    let program = program("unawaited");
    passes("-n 2 --ptl shm", &program);
    passes("-n 2 --ptl tcp", &program);
}

#[test]
#[ignore = "needs Valgrind"]
fn the_programs_are_clean_under_valgrind() {
    let options = "-n 2 valgrind -q --error-exitcode=9 --leak-check=full";
    for name in PORTABLE.iter().chain(&["errors", "long_message"]) {
        passes(options, &program(name));
    }
}
