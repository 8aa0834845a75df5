//! Programs built for MPICH's standard ABI, run there and on rankwire.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwire_tests::{Job, run};

use crate::{PORTABLE, mpich, passes, source};

fn built_by_mpich(name: &str, folder: &Path) -> PathBuf {
    let program = folder.join(name);
    let mpicc = Job::new(mpich().join("bin/mpicc_abi")).env("MPICH_CC", "cc").args(["-O1", "-pthread", "-o"]);
    mpicc.arg(&program).arg(source(&format!("{name}.c"))).succeeds();
    program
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
        let program = built_by_mpich(name, folder.path());
        on_mpich("2", &program).succeeds().prints("ok");
        passes("-n 3", &program);
    }
    // This one passes only with rankwire's messages, which shows whose library was loaded.
    passes("-n 2", &built_by_mpich("errors", folder.path()));
}

#[test]
#[ignore = "needs MPICH 5"]
fn seeded_programs_print_the_same_on_both() {
    let folder = tempfile::tempdir().unwrap();
    let (theirs, ours) = (built_by_mpich("seeded", folder.path()), crate::program("seeded"));
    // MPICH spins, so more ranks than cores get fewer seeds.
    for (ranks, seeds) in [("2", ["0", "60"]), ("3", ["60", "8"]), ("5", ["68", "3"])] {
        let expected = on_mpich(ranks, &theirs).args(seeds).succeeds().prints("rank 1").stdout;
        for transport in ["shm", "tcp"] {
            let outcome = run("-n").args([ranks, "--ptl", transport]).arg(&ours).args(seeds).succeeds();
            assert_eq!(outcome.stdout, expected, "{ranks} ranks on {transport}");
        }
    }
}
