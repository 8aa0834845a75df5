//! Ranks under launchers that speak PMIx.

use rankwire_tests::{Job, rank_program, rankwire_path};

use crate::schedulers::with_slurm;
use crate::{actor, open_mpi};

fn launch(command: &str, ranks: u32) -> Job {
    open_mpi(command, &format!("--bind-to none --host localhost:8 -n {ranks}"))
}

#[test]
#[ignore = "needs root, and Open MPI's prefix in OPEN_MPI"]
fn prterun_and_mpirun_start_ranks() {
    for command in ["prterun", "mpirun"] {
        let outcome = launch(command, 4).arg(actor()).arg("all-to-all").succeeds();
        assert_eq!(outcome.sorted_lines(), ["0", "1", "2", "3"]);
        launch(command, 1).arg(actor()).arg("hello").succeeds().prints("0 of 1");
        launch(command, 3).arg(actor()).args(["abort", "7"]).exits_with(7);
    }
    launch("mpirun", 3).arg(actor()).args(["raise", "9"]).fails();
}

#[test]
#[ignore = "needs root, and Open MPI's prefix in OPEN_MPI"]
fn ranks_learn_their_program_and_addresses_from_the_launchers_own_library() {
    let program = rank_program(|| {
        let job = rankwire_bootstrap::Job::from_env().unwrap();
        let facts = job.facts();
        let address = |rank: u32| facts.secret.repeat(1000 * rank as usize);
        job.exchange(&address(facts.rank)).unwrap();
        assert!((0..facts.size).all(|rank| job.address(rank).unwrap() == address(rank)));
        let library = format!("{}/lib/libpmix.so.2", std::env::var("OPEN_MPI").unwrap());
        assert!(std::fs::read_to_string("/proc/self/maps").unwrap().contains(&library));
        println!("{} {} {} {}", facts.rank, facts.appnum, facts.local_size, job.universe_size());
        job.finalize(true).unwrap();
    });
    let job = launch("mpirun", 1).args(&program).args([":", "-n", "2"]).args(&program);
    assert_eq!(job.succeeds().sorted_lines(), ["0 0 3 8", "1 1 3 8", "2 1 3 8"]);
}

#[test]
#[ignore = "needs root, and Open MPI's prefix in OPEN_MPI"]
fn what_a_rank_starts_needs_a_job_of_its_own() {
    let child = format!("{} hello", actor().display());
    let outcome = launch("prterun", 2).arg(actor()).args(["child", &child]).succeeds();
    assert!(!outcome.says("rankwire run -n 1").sorted_lines().contains(&"0"));
    let nested = launch("prterun", 1).arg(rankwire_path()).args(["run", "-n", "2"]).arg(actor()).arg("hello");
    assert_eq!(nested.succeeds().sorted_lines(), ["0 of 2", "1 of 2"]);
}

#[test]
#[ignore = "needs root, Slurm and PMIx"]
fn srun_starts_ranks_on_two_nodes() {
    let script = "srun --mpi=pmix -N2 -n4 $A all-to-all; srun --mpi=pmix -N2 -n3 $A abort 7 || echo failed";
    assert_eq!(with_slurm(script).succeeds().sorted_lines(), ["0", "1", "2", "3", "failed"]);
}

#[test]
fn a_missing_library_is_named_with_the_way_to_give_it() {
    let variables =
        "PMIX_RANK=0 PMIX_NAMESPACE=job PMIX_SERVER_URI2=none RANKWIRE_PMIX_LIBRARY=/no/libpmix.so.2";
    let outcome = Job::new("env").args(variables.split(' ')).arg(actor()).arg("hello").fails();
    assert_eq!(outcome.says("/no/libpmix.so.2").says("RANKWIRE_PMIX_LIBRARY").stdout, "");
}
