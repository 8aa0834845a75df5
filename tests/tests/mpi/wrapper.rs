//! `rankwire cc`.

use std::fs;

use rankwire_tests::{Job, build_folder, rankwire, rankwire_path};

#[test]
fn link_flags_follow_the_arguments_and_only_when_linking() {
    let echoed = |words| rankwire(words).env("RANKWIRE_CC", "echo cc").succeeds().stdout;
    let linking = echoed("cc a.c -lm");
    assert!(linking.contains("/include a.c -lm -L") && linking.ends_with(" -lmpi_abi\n"), "{linking}");
    assert_eq!(echoed("cc -c a.c"), format!("cc -I{}/include -c a.c\n", build_folder().display()));
}

#[test]
fn what_it_shows_reads_back_in_a_shell() {
    let awkward = "-DTEXT=\"a $b `c` \\\"";
    let shown = rankwire("cc -show -c").arg(awkward).env("RANKWIRE_CC", "printf %s\\n").succeeds().stdout;
    assert_eq!(Job::new("sh").args(["-c", &shown]).succeeds().stdout.lines().last(), Some(awkward));
}

#[test]
fn a_missing_compiler_or_library_is_explained() {
    rankwire("c++ a.cpp")
        .env("RANKWIRE_CXX", "no-such-compiler")
        .fails()
        .says("no-such-compiler")
        .says("RANKWIRE_CXX");
    let folder = tempfile::tempdir_in(build_folder()).unwrap();
    let alone = folder.path().join("bin/rankwire");
    fs::create_dir(alone.parent().unwrap()).unwrap();
    fs::hard_link(rankwire_path(), &alone).unwrap();
    Job::new(alone).args(["cc", "a.c"]).fails().says("mpi-abi/package");
}
