use rankwire_tests::{Cluster, run};

use crate::{passes, program};

#[test]
fn long_collectives_take_at_most_8_mib() {
    let program = program("collective_limits");
    ["-n 2 --ptl shm", "-n 3 --ptl shm", "-n 3 --ptl tcp"]
        .iter()
        .for_each(|options| passes(options, &program));
}

#[test]
fn strict_names_two_operations_that_differ() {
    let mistake = run("-n 2 --strict").arg(program("collective_limits")).arg("operation").fails();
    mistake.says("calls MPI_Allreduce (4 bytes, MPI_SUM), but rank 1 on").says("(4 bytes, MPI_MAX)");
}

#[test]
fn a_rank_that_has_heard_of_a_loss_takes_nothing_from_the_slots() {
    let outcome = run("-n 3 --keep-going --ptl shm").arg(program("collective_loss")).fails();
    assert_eq!(outcome.sorted_lines(), ["rank 0 went on", "rank 1 went on"], "{}", outcome.stderr);
}

#[test]
fn correct_collectives_pass_strict_and_every_algorithm() {
    let program = program("collectives");
    passes("-n 3 --strict", &program);
    for algorithm in ["direct", "pipeline", "doubling", "halving", "bruck", "ring", "large_hosts"] {
        passes(&format!("-n 3 --set coll.algorithm={algorithm} --set coll.segment=20000"), &program);
    }
}

#[test]
#[ignore = "needs root"]
fn collectives_pass_on_uneven_hosts() {
    let job = Cluster::new(3);
    assert_eq!(
        job.rankwire("run --host h0:3,h1:1,h2:2").arg(program("collectives")).succeeds().stdout,
        "ok\n"
    );
}
