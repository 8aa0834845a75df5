//! The ways that take a build of their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwire_tests::{Job, build_folder, repository};

use super::package;
use crate::source;

const BUILD_LIMIT: Duration = Duration::from_secs(3600);

/// Needs `libmpi.so.12`, and does not say where that is.
fn program_for_mpich(cc: impl AsRef<Path>, library: &Path, folder: &Path) -> PathBuf {
    let (source, program) =
        (repository().join("tests/tests/binaries/programs/whose.c"), folder.join("for-mpich"));
    Job::new(cc.as_ref())
        .arg("-DWORLD=0x44000000")
        .args([&source, library])
        .arg("-o")
        .arg(&program)
        .succeeds();
    program
}

#[test]
#[ignore = "needs root and micromamba, and builds rankwire again"]
fn the_archive_runs_on_glibc_2_28() {
    let folder = tempfile::tempdir().unwrap();
    let (root, target) = (folder.path(), build_folder().parent().unwrap());
    let package =
        || package().env("CARGO_TARGET_DIR", target).current_dir(root).limit(BUILD_LIMIT).arg("--debug");
    package().arg("out.tar.gz").succeeds().prints("needs glibc 2.28 or later");
    package().args(["--wheel", "."]).succeeds().prints("-manylinux_2_28_");

    // A root that holds nothing but that glibc, libgcc_s and the archive.
    let glibc = target.join("portable/glibc");
    let shell = |script: &str| Job::new("sh").args(["-ec", script]).env("GLIBC", &glibc).current_dir(root);
    shell(
        r#"mkdir dev proc tmp lib64 && ln -s lib64 lib && mkdir opt && tar -C opt --strip-components=1 -xf out.tar.gz
        cp -P "$GLIBC"/sysroot/lib64/*.so* "$GLIBC/lib/libgcc_s.so.1" lib64"#,
    )
    .succeeds();
    let cc = Job::new(root.join("opt/bin/mpicc")).env("RANKWIRE_CC", glibc.join("cc")).current_dir(root);
    cc.arg(source("collectives.c")).arg("-lm").succeeds();
    program_for_mpich(glibc.join("cc"), &root.join("opt/lib/libmpi.so.12"), root);
    let inside = "mount --rbind /dev dev && mount --rbind /proc proc && exec chroot . /opt/bin/mpiexec -n 3 --ptl shm $0";
    let run =
        |program| Job::new("unshare").args(["-m", "sh", "-c", inside, program]).current_dir(root).succeeds();
    run("/a.out").prints("ok");
    run("/for-mpich").prints("rankwire 3");
    // It carries both RDMA transports, whose libraries are not in that root.
    let info = || Job::new("chroot").arg(root).args(["/opt/bin/rankwire", "info"]);
    info().succeeds().prints("cannot load libibverbs").prints("cannot load libfabric");
}

/// A repository of the tree as it is now, so that the test needs neither a commit nor a clone.
fn snapshot(folder: &Path) -> String {
    let script = "git init -q --bare \"$0\" && export GIT_DIR=\"$0\" GIT_WORK_TREE=. && git add -A &&
        git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm snapshot";
    let path = folder.join("rankwire.git");
    Job::new("sh").args(["-c", script]).arg(&path).current_dir(repository()).succeeds();
    format!("file://{}", path.display())
}

#[test]
#[ignore = "needs git, and builds rankwire again"]
fn the_command_and_the_crate_come_from_a_git_url() {
    let folder = tempfile::tempdir().unwrap();
    let (work, url) = (folder.path(), snapshot(folder.path()));
    let cargo = || {
        let cargo = Job::new(env!("CARGO")).env("CARGO_TARGET_DIR", build_folder().join("install-test"));
        cargo
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_DEV_DEBUG", "0")
            .current_dir(work)
            .limit(BUILD_LIMIT)
    };
    cargo()
        .args(["install", "--debug", "--locked", "--root", ".", "--git", &url, "rankwire-launcher"])
        .succeeds();
    let installed = || Job::new(work.join("bin/rankwire")).env("XDG_DATA_HOME", work).current_dir(work);
    installed().args(["ring", "-n", "2"]).succeeds();
    installed().arg("cc").arg(source("datatypes.c")).succeeds();
    Job::new(work.join("a.out")).succeeds().prints("ok");
    let for_mpich = program_for_mpich("cc", &build_folder().join("libmpi.so.12"), work);
    installed().args(["run", "-n", "2"]).arg(for_mpich).succeeds().prints("rankwire 2");
    installed().arg("cc").env("XDG_DATA_HOME", work.join("a.out")).fails().says("cannot unpack");

    let manifest = "[package]\nname = 'outside'\nedition = '2024'\n[dependencies]\nrankwire.git = ";
    fs::write(work.join("Cargo.toml"), format!("{manifest}'{url}'\n")).unwrap();
    fs::create_dir(work.join("src")).unwrap();
    fs::copy(repository().join("examples/ring.rs"), work.join("src/main.rs")).unwrap();
    cargo().arg("build").succeeds();
    installed().args(["run", "-n", "3"]).arg(build_folder().join("install-test/debug/outside")).succeeds();
}
