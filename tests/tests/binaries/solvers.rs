//! conda-forge's solvers for MPICH, unchanged.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rankwire_tests::{Job, build_folder, run};

use crate::source;

/// Builds a program as conda-forge does: every symbol is bound at the start, and a `DT_RPATH` names MPICH's folder.
fn built_for_mpich(name: &str, libraries: &str) -> PathBuf {
    let prefix = std::env::var("SOLVERS_PREFIX").expect("SOLVERS_PREFIX is set, as by .ci/steps/64-binaries");
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let cc = Job::new("cc").arg(source(&format!("{name}.c"))).arg("-o").arg(&program);
    let cc = cc.args([format!("-I{prefix}/include"), format!("-L{prefix}/lib")]);
    cc.arg(format!("-Wl,-z,now,--disable-new-dtags,-rpath,{prefix}/lib"))
        .args(libraries.split(' '))
        .succeeds();
    program
}

static SOLVERS: LazyLock<PathBuf> =
    LazyLock::new(|| built_for_mpich("solvers", "-lpetsc -lscalapack -lfftw3_mpi -lfftw3 -lmpi -lm"));

macro_rules! solvers {
    ($($name:ident: $argument:literal,)*) => {$(
        #[test]
        #[ignore = "needs conda-forge's solvers"]
        fn $name() {
            let ours = build_folder().join("libmpi.so.12").canonicalize().unwrap();
            for transport in ["shm", "tcp"] {
                let job = run("-n 4 -x LD_BIND_NOW=1 -x OMP_NUM_THREADS=1 --ptl").arg(transport);
                let loaded = job.arg(&*SOLVERS).arg($argument).succeeds().stdout;
                assert_eq!(loaded, format!("{}\n", ours.display()).repeat(4), "over {transport}");
            }
        }
    )*};
}
solvers! {
    fftw: "fftw",
    scalapack: "scalapack",
    petsc_with_gamg: "-ksp_type cg -pc_type gamg",
    petsc_with_hypre: "-ksp_type cg -pc_type hypre -pc_hypre_type boomeramg",
    petsc_with_mumps: "-ksp_type preonly -pc_type lu -pc_factor_mat_solver_type mumps",
    petsc_with_superlu_dist: "-ksp_type preonly -pc_type lu -pc_factor_mat_solver_type superlu_dist",
}

#[test]
#[ignore = "needs conda-forge's solvers"]
fn the_extensions_of_mpich_say_what_is_missing() {
    let program = built_for_mpich("extensions", "-lmpi");
    run("-n 1").arg(program).fails().says("MPIX_Waitall_enqueue: rankwire does not support");
}
