//! Programs that must not be ended, with ranks that check as often as they can.

use std::time::Duration;

use rankwire_tests::{Job, Running, run, send_signal};

use crate::{EAGER, c_program, local, scenario};

/// Hundreds of checks. A slow machine makes fewer, and a test no less right.
const A_WHILE: Duration = Duration::from_millis(300);

#[track_caller]
pub fn is_silent(job: Job) {
    assert_eq!(job.succeeds().stderr, "");
}

#[test]
fn seeded_programs_on_shm() {
    is_silent(scenario(&format!("-n 3 {EAGER} --ptl shm"), "seeded 0"));
}

#[test]
fn seeded_programs_on_tcp() {
    is_silent(scenario(&format!("-n 4 {EAGER} --ptl tcp"), "seeded 100"));
}

#[test]
fn seeded_programs_that_are_strict_and_unwatched() {
    is_silent(scenario(&format!("-n 2 {EAGER} --strict --set wait.watcher=false"), "seeded 200"));
}

#[test]
fn seeded_programs_inside_one_process() {
    is_silent(local(3, "seeded 300"));
}

#[test]
fn a_slow_rank_is_no_hang() {
    let job = scenario(&format!("-n 3 {EAGER}"), "slow").start();
    job.wait_for_lines(3);
    std::thread::sleep(A_WHILE);
    assert_eq!(job.finish().has_code(0).stderr, "");
}

#[test]
fn a_polling_loop_gets_not_even_a_warning() {
    let job = scenario(&format!("-n 2 {EAGER} --set hang.warn_after=10ms"), "polling").start();
    std::thread::sleep(A_WHILE);
    assert_eq!(job.stderr(), "");
    job.finish().has_code(0);
}

/// The job goes on after one warning, and ends well at the end of its input.
#[track_caller]
fn is_warned(job: Job, reason: &str) {
    let job = job.env("RANKWIRE_HANG_WARN_AFTER", "50ms").start();
    job.wait_for_stderr(reason);
    std::thread::sleep(A_WHILE);
    let outcome = job.finish().has_code(0).says("cycle: 0 -> 1 -> 0");
    assert_eq!(
        outcome.stderr.matches("rankwire: warning: every rank has been waiting").count(),
        1,
        "{outcome}"
    );
    assert!(!outcome.stderr.contains("deadlock"), "{outcome}");
}

#[test]
fn without_a_proof_there_is_one_warning() {
    let options = format!("-n 2 {EAGER}");
    is_warned(scenario(&options, "thread"), "on rank 0, other threads may still call");
    is_warned(scenario(&options, "deadline"), "on rank 0, a wait has a deadline");
    is_warned(local(2, "thread"), "warning");
}

#[test]
fn threads_count_in_c_above_funneled() {
    let program = c_program(
        "MPI_THREAD_MULTIPLE",
        "static void *late(void *unused) { getchar(); MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD); return unused; }",
        "pthread_t thread;
         if (rank == 0) pthread_create(&thread, NULL, late, NULL);
         MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
         if (rank == 0) pthread_join(thread, NULL); else MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);",
    );
    is_warned(run(&format!("-n 2 {EAGER}")).arg(program), "other threads may still call");
}

#[test]
fn a_slow_reduction_in_the_background_is_no_hang() {
    let program = c_program(
        "MPI_THREAD_SINGLE",
        "static void slow(void *in, void *inout, int *count, MPI_Datatype *type) { usleep(100000); }",
        "MPI_Op op; MPI_Request request;
         MPI_Op_create(slow, 1, &op);
         usleep(20000 * rank);
         MPI_Iallreduce(MPI_IN_PLACE, &level, 1, MPI_INT, op, MPI_COMM_WORLD, &request);
         MPI_Wait(&request, MPI_STATUS_IGNORE);",
    );
    is_silent(run(&format!("-n 4 {EAGER}")).arg(program));
}

/// The process of a rank in the scenario `slow`.
pub fn pid_of(job: &Running, size: usize, rank: usize) -> u32 {
    job.wait_for_lines(size)[rank].rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_stopped_rank_with_its_message_in_flight_is_no_hang() {
    for transport in ["shm", "tcp"] {
        let mut job = scenario(&format!("-n 2 {EAGER} --ptl {transport}"), "slow").start();
        let pid = pid_of(&job, 2, 1);
        std::thread::sleep(A_WHILE / 3);
        send_signal(pid, libc::SIGSTOP);
        job.write("\n");
        std::thread::sleep(A_WHILE);
        send_signal(pid, libc::SIGCONT);
        assert_eq!(job.finish().has_code(0).stderr, "");
    }
}
