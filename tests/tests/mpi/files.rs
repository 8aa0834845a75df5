//! Collective writes that cannot end well. The other programs about files check themselves.

use rankwire_tests::{Job, rankwire_path, run};

use crate::program;

#[test]
fn a_rank_that_dies_in_a_collective_write_leaves_nobody_waiting() {
    let (folder, program) = (tempfile::tempdir().unwrap(), program("file_losses"));
    for (transport, victim) in [("shm", "0"), ("shm", "3"), ("tcp", "1"), ("tcp", "2")] {
        let job = run("-n 4 --keep-going --ptl")
            .args([transport, "env"])
            .arg(format!("TMPDIR={}", folder.path().display()));
        let outcome = job.arg(&program).arg(victim).fails();
        assert_eq!(outcome.stdout.matches("went on").count(), 3, "{}", outcome.stderr);
    }
}

#[test]
#[ignore = "needs root, to mount a small file system"]
fn a_full_disk_is_an_error_after_which_the_file_still_works() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        r#"mount -t tmpfs -o size=1m none "$FOLDER" && "$RANKWIRE" run -n 3 env TMPDIR="$FOLDER" "$PROGRAM""#;
    let job = Job::new("unshare").arg("-m").sh(script).env("FOLDER", folder.path());
    let outcome = job.env("RANKWIRE", rankwire_path()).env("PROGRAM", program("file_losses")).succeeds();
    assert_eq!(outcome.sorted_lines(), ["rank 0 went on", "rank 1 went on", "rank 2 went on"]);
}
