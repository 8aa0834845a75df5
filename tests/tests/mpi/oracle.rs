//! Programs built for MPICH, in either ABI, run there and on rankwire.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwire_tests::{Job, run};

use crate::{PORTABLE, SELF_CHECKING, mpich, passes, source};

/// `wrapper` chooses the ABI: `mpicc` for MPICH's own, or `mpicc_abi` for the standard one.
pub fn built_by_mpich(wrapper: &str, source: &Path, folder: &Path) -> PathBuf {
    let program = folder.join(source.file_stem().unwrap());
    let mpicc = Job::new(mpich().join("bin").join(wrapper)).env("MPICH_CC", "cc");
    mpicc.args(["-pthread", "-o"]).arg(&program).arg(source).arg("-lm").succeeds();
    program
}

fn built(wrapper: &str, name: &str, folder: &Path) -> PathBuf {
    built_by_mpich(wrapper, &source(&format!("{name}.c")), folder)
}

fn on_mpich(ranks: &str, program: &Path) -> Job {
    let mpiexec = Job::new(mpich().join("bin/mpiexec")).env("UCX_TLS", "self,sm");
    let mpiexec = mpiexec.env("LD_LIBRARY_PATH", mpich().join("lib")).limit(Duration::from_secs(600));
    mpiexec.args(["-localhost", "127.0.0.1", "-n", ranks]).arg(program)
}

#[test]
#[ignore = "needs MPICH 5"]
fn the_same_binaries_pass_on_both() {
    let folder = tempfile::tempdir().unwrap();
    for name in PORTABLE {
        let program = built("mpicc_abi", name, folder.path());
        on_mpich("2", &program).succeeds().prints("ok");
        passes("-n 3", &program);
    }
    // This one passes only with rankwire's messages, which shows whose library was loaded.
    passes("-n 2", &built("mpicc_abi", "errors", folder.path()));
}

#[test]
#[ignore = "needs MPICH 5"]
fn seeded_programs_print_the_same_on_both() {
    let folder = tempfile::tempdir().unwrap();
    let (theirs, ours) = (built("mpicc_abi", "seeded", folder.path()), crate::program("seeded"));
    let other_face = tempfile::tempdir().unwrap();
    let other_face = built("mpicc", "seeded", other_face.path());
    // MPICH spins, so more ranks than cores get fewer seeds.
    for (ranks, seeds) in [("2", ["0", "60"]), ("3", ["60", "8"]), ("5", ["68", "3"])] {
        let expected = on_mpich(ranks, &theirs).args(seeds).succeeds().prints("rank 1").stdout;
        for (transport, program) in [("shm", &ours), ("tcp", &ours), ("shm", &other_face)] {
            let outcome = run("-n").args([ranks, "--ptl", transport]).arg(program).args(seeds).succeeds();
            assert_eq!(outcome.stdout, expected, "{ranks} ranks on {transport}");
        }
    }
}

/// Some of them, such as `errors`, pass only with rankwire's messages, which shows whose library was loaded.
#[test]
#[ignore = "needs MPICH 5"]
fn every_program_passes_in_mpichs_abi() {
    let folder = tempfile::tempdir().unwrap();
    for name in SELF_CHECKING {
        passes("-n 3", &built("mpicc", name, folder.path()));
    }
    passes("-n 2", &built("mpicc", "freeing", folder.path()));
    passes("-n 1", &built("mpicc", "mpich", folder.path()));
}
