//! Sessions. See `sessions.c` for the steps.

use std::path::PathBuf;

use rankwire_tests::{Job, compile_c_file, run};

fn program() -> PathBuf {
    compile_c_file("tests/tests/spawn/sessions.c")
}

#[test]
fn sessions_come_in_any_number_and_order() {
    let program = program();
    for steps in ["(a)()((~)~)g", "()I(a)F()", "(IF)", "I(F)", "IF(a)()"] {
        for job in
            [run("-n 3 --ptl shm").arg(&program), run("-n 2 --ptl tcp").arg(&program), Job::new(&program)]
        {
            let outcome = job.arg(steps).succeeds();
            assert_eq!((&*outcome.stdout, &*outcome.stderr), ("ok\n", ""), "{steps}");
        }
    }
}

#[test]
fn mistakes_are_named() {
    let program = program();
    run("-n 2").arg(&program).arg("()(").exits_with(1).says("exited without calling finalize");
    run("-n 2").arg(&program).arg("(w)").fails().says("exist only from MPI_Init to MPI_Finalize");
}

#[test]
#[ignore = "needs Hydra"]
fn sessions_work_under_another_launcher() {
    let program = program();
    let hydra = || {
        Job::new("mpiexec.hydra")
            .args(["-launcher", "fork", "-localhost", "127.0.0.1", "-n", "2"])
            .arg(&program)
    };
    hydra().arg("(a)(~)IF()").succeeds().prints("ok");
    hydra().arg("IF()").fails().says("a first session after MPI_Finalize needs `rankwire run`");
}
