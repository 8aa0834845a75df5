//! Jobs under Slurm and Hydra.

use rankwire_tests::{Job, rankwire_path, repository};

use crate::actor;

/// Runs a script beside a two-node cluster. `$R` is the command and `$A` the actor.
pub fn with_slurm(script: &str) -> Job {
    Job::new(repository().join(".ci/with-slurm"))
        .args(["sh", "-ec", script])
        .env("R", rankwire_path())
        .env("A", actor())
}

#[test]
#[ignore = "needs root and Slurm"]
fn srun_starts_ranks_through_pmi() {
    let outcome = with_slurm("srun --mpi=pmi2 -N2 -n3 $A hello; ! srun -N2 -n2 $A hello").succeeds();
    assert_eq!(outcome.says("add --mpi=pmi2").sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
    with_slurm("srun --mpi=pmi2 -N2 -n3 $A abort 256").fails();
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_allocation_gives_hosts_size_and_all_of_its_cores() {
    let script = r#"salloc -Q -N2 --ntasks-per-node=2 -c3 sh -ec '
        $R run $A hello
        $R run sh -c "echo \$SLURMD_NODENAME \$SLURM_CPUS_ON_NODE"
        head -c 1000000 $R | $R run cat | cmp -n 1000000 - $R
        $R run $A exit 7 || echo code $?'"#;
    let expected = ["0 of 4", "1 of 4", "2 of 4", "3 of 4", "code 7", "n1 6", "n1 6", "n2 6", "n2 6"];
    assert_eq!(with_slurm(script).succeeds().sorted_lines(), expected);
}

#[test]
#[ignore = "needs root and Slurm"]
fn each_rank_sees_the_gpus_that_srun_would_give_it() {
    let shapes = [
        "-N2 --ntasks-per-node=2 --gpus-per-task=1",
        "-N2 -n3 --gpus-per-task=2",
        "-N2 -n4 --gres=gpu:2",
        "-N2 -n4 --gpus=4 --gpu-bind=single:1",
        "-N2 -n8 --gpus=8",
        "-N1 --gpus=2 --ntasks-per-gpu=2",
        "-N2 --ntasks-per-node=2 --gpus-per-node=2 --gpu-bind=map_gpu:1,0",
    ];
    let show = "echo $SLURMD_NODENAME ${RANKWIRE_LOCAL_RANK-$SLURM_LOCALID} ${CUDA_VISIBLE_DEVICES:?} \
        $ROCR_VISIBLE_DEVICES $SLURM_STEP_GPUS $SLURM_GPUS_PER_TASK";
    let compare = r#"srun sh -c "$SHOW" >theirs; $R run sh -c "$SHOW" >ours; sort -o theirs theirs
        sort ours | diff theirs -; tail -1 theirs"#;
    let script = shapes.map(|shape| format!(r#"salloc -Q {shape} sh -ec "$COMPARE""#)).join("\n");
    let outcome =
        with_slurm(&format!("cd /run; {script}")).env("SHOW", show).env("COMPARE", compare).succeeds();
    assert_eq!((outcome.stdout.lines().count(), outcome.stdout.lines().next()), (7, Some("n2 1 1 1 1 1")));
}

#[test]
#[ignore = "needs root and Slurm"]
fn more_ranks_than_tasks_share_the_gpus_unless_the_user_chooses() {
    let script = r#"salloc -Q -N1 -n2 --gpus-per-task=1 sh -ec '
        $R run -l --map-by ppr:3:node printenv CUDA_VISIBLE_DEVICES
        srun sh -c "[ \$SLURM_PROCID = 1 ] || $R run -n 2 printenv SLURM_STEP_GPUS"
        $R run -n 1 --map-by slot:PE=1 -x CUDA_VISIBLE_DEVICES=1,0 printenv CUDA_VISIBLE_DEVICES'"#;
    assert_eq!(with_slurm(script).succeeds().sorted_lines(), ["0", "1", "1,0", "[0] 0", "[1] 1", "[2] 0"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_batch_script_can_start_a_job() {
    let script = "cd /run; sbatch -Q --wait -N2 -n3 -o out --wrap '$R run $A hello' || true; cat out";
    assert_eq!(with_slurm(script).succeeds().sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_signal_to_the_step_reaches_each_rank_once() {
    let script = r#"cd /run; touch out; salloc -Q -N2 -n3 sh -c '
        $R run --timeout 30 $A count >out &
        until [ $(grep -c ready out) = 3 ]; do sleep 0.1; done
        scancel --signal=USR1 $SLURM_JOB_ID; wait; grep got out'"#;
    // The first signals every process of a step, and the second only the group of the one that it started.
    for tracking in ["linuxproc", "pgid"] {
        assert_eq!(with_slurm(script).env("PROCTRACK", tracking).succeeds().stdout, "got 1\n".repeat(3));
    }
}

#[test]
#[ignore = "needs MPICH's Hydra"]
fn hydra_starts_ranks_through_pmi() {
    let hydra = || {
        Job::new("mpiexec.hydra")
            .args(["-launcher", "fork", "-localhost", "127.0.0.1", "-n", "3"])
            .arg(actor())
    };
    assert_eq!(hydra().arg("hello").succeeds().sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
    hydra().args(["abort", "256"]).fails();
}

#[test]
#[ignore = "needs MPICH's Hydra"]
fn under_hydra_a_first_send_reaches_a_rank_that_is_finalizing() {
    let hydra = Job::new("mpiexec.hydra").args(["-launcher", "fork", "-localhost", "127.0.0.1", "-n", "4"]);
    let mut job = hydra.arg(actor()).arg("late-send").start();
    job.wait_for("2 finalizes");
    job.write("\n");
    job.finish().has_code(0).prints("0 has finalized");
}
