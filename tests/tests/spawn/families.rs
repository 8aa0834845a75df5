//! Spawns that work.

use rankwire_tests::{Cluster, run};

use crate::{ALONE, LOCAL_RSH, family, start};

#[test]
fn parents_and_children_talk_and_merge() {
    let children = ["child 0 of 2", "child 1 of 2"];
    for options in ["-n 2 --ptl shm", "-n 2 --ptl tcp --set wait.watcher=false"] {
        let outcome = start(options, "talk").succeeds();
        assert_eq!(outcome.sorted_lines(), [children, ["parent 0 of 2", "parent 1 of 2"]].concat());
    }
    let outcome = start("", "talk").succeeds();
    assert_eq!(outcome.sorted_lines(), [&children[..], &["parent 0 of 1"]].concat());
    assert_eq!(outcome.stderr, "");
}

#[test]
fn several_programs_have_their_own_arguments_and_keys() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path().canonicalize().unwrap();
    std::os::unix::fs::symlink(family(), here.join("twin")).unwrap();
    for options in ["-n 2", ""] {
        let outcome = start(options, "multiple").arg(&here).current_dir(&here).succeeds();
        let first = format!("0 of 3: program 0, \"a b\", in {}, plain", here.display());
        let twin = |rank| format!("{rank} of 3: program 1, \"\", in /, red=ish");
        assert_eq!(outcome.sorted_lines(), [first, twin(1), twin(2)]);
    }
}

#[test]
fn a_parent_may_end_before_the_launcher_has_heard_from_its_children() {
    // The launcher hears of the children's host only through this filter, which lags.
    let lagging = r#"sh -c 'sh -c "$1" | while dd bs=64k count=1 status=none >"$TURN" && [ -s "$TURN" ]; do sleep 0.1; cat "$TURN"; done'"#;
    let turn = tempfile::NamedTempFile::new().unwrap();
    let job = run("-n 1 --rsh").arg(lagging).arg(family()).args(["outlive", "host", "far"]);
    assert_eq!(job.env("TURN", turn.path()).succeeds().stdout, "still here\n");
}

#[test]
fn children_spawn_in_turn() {
    for options in ALONE {
        let outcome = start(options, "generations").succeeds();
        assert_eq!(outcome.sorted_lines(), ["0 met 4", "1 met 4", "2 met 4", "3 met 4"]);
    }
}

#[test]
fn children_take_the_free_slots_or_the_hosts_that_are_named() {
    let placed = |words: &str| {
        let job = run("-n 1 --host a:2,b:2 --rsh").arg(LOCAL_RSH).arg(family()).args(words.split(' '));
        job.succeeds().sorted_lines().join(", ")
    };
    assert_eq!(placed("place 4"), "0 on a of 4, 1 on b of 4, 2 on b of 4, 3 on a of 4");
    assert_eq!(placed("place 3 host c:2,b"), "0 on c of 4, 1 on c of 4, 2 on b of 4");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_job_of_one_host_spawns_onto_others() {
    let cluster = Cluster::new(3);
    let outcome = cluster.rankwire("run -n 2 --host h0:2,h1,h2").arg(family()).arg("talk").succeeds();
    assert_eq!(outcome.sorted_lines().len(), 4);
}
