//! Programs that cannot start, and children that fail.

use std::os::unix::fs::PermissionsExt;

use rankwire_tests::{Job, run};

use crate::{ALONE, LOCAL_RSH, family, start};

#[test]
fn a_program_that_cannot_start_is_an_error_for_every_parent_and_the_job_goes_on() {
    let outcome = start("-n 3", "refused ./missing").succeeds();
    assert_eq!(outcome.stdout.matches("cannot start \"./missing\" on ").count(), 3, "{outcome}");
    assert_eq!(outcome.stderr, "");
    start("", "refused missing").succeeds().prints("not found in PATH");
    start("-n 1", "refused true wdir /nowhere").succeeds().prints("cannot enter \"/nowhere\"");
    start("-n 1", "refused true host a:b:c").succeeds().prints("the hosts \"a:b:c\"");
    start("-n 2", "refused true env NAME").succeeds().prints("is not NAME=VALUE");
    let job = run("-n 1 --rsh").arg(LOCAL_RSH).arg(family()).args(["refused", "true", "host", "up,down"]);
    job.succeeds().prints("cannot start on down").prints("no route");
}

#[test]
fn a_child_that_ends_before_init_takes_its_siblings_along() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    let text =
        format!("#!/bin/sh\n[ $RANKWIRE_RANK = 0 ] && exec {:?}\necho no luck >&2\nexit 3\n", family());
    std::fs::write(&script, text).unwrap();
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    for options in ALONE {
        let outcome = start(options, "refused").arg(&script).succeeds();
        assert_eq!(outcome.prints("exited with code 3 before it had finished init").stderr, "no luck\n");
    }
    start("-n 2", "refused true").succeeds().prints("exited with code 0 before");
}

#[test]
fn children_that_no_transport_reaches_are_an_error() {
    start("-n 2 --ptl shm", "refused").arg(family()).args(["env", "RANKWIRE_PTL=tcp"]).succeeds();
}

#[test]
fn children_that_were_spawned_apart_cannot_be_bridged() {
    assert_eq!(start("-n 1", "strangers").succeeds().stdout, "refused\n".repeat(3));
}

#[test]
fn a_child_that_fails_ends_the_job() {
    let blame = "(rank 1 of those that rank 1 spawned) exited with code 7";
    let outcome = start("-n 2", "fail exit").exits_with(7).says("rankwire: rank 3 on ").says(blame);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    start("-n 1", "fail abort").exits_with(9);
    start("-n 1", "fail late").exits_with(7);
}

#[test]
fn it_ends_a_lone_parent_too() {
    start("", "fail exit").exits_with(-libc::SIGTERM).says("rank 2 on ").says("exited with code 7");
    start("", "fail late").fails().says("exited with code 7");
}

#[test]
fn parents_can_keep_going_without_a_child() {
    let outcome = start("-n 2 --keep-going", "fail exit survive").exits_with(7);
    assert_eq!(outcome.stdout, "survived\nsurvived\n");
}

#[test]
#[ignore = "needs Hydra"]
fn another_launcher_is_named_as_the_obstacle() {
    let job = Job::new("mpiexec.hydra").args(["-launcher", "fork", "-localhost", "127.0.0.1", "-n", "2"]);
    job.arg(family()).args(["attempt", "true"]).succeeds().prints("spawning needs `rankwire run`");
}
