//! The ways to get rankwire, each from outside the repository.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rankwire_tests::{Job, build_folder, repository};

use crate::source;

const BUILD_LIMIT: Duration = Duration::from_secs(1800);

#[test]
#[ignore = "needs CMake, Make and pkg-config"]
fn the_archive_works_in_a_path_with_a_space() {
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path();
    let package = Job::new(repository().join("mpi-abi/package")).arg("--from").arg(build_folder());
    package.arg("out.tar.gz").current_dir(work).succeeds();
    fs::create_dir(work.join("my tools")).unwrap();
    Job::new("tar").args(["-C", "my tools", "-xf", "out.tar.gz"]).current_dir(work).succeeds();
    let tops: Vec<_> =
        fs::read_dir(work.join("my tools")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let [top] = &tops[..] else { panic!("the archive holds {tops:?}") };

    for file in ["check.h", "datatypes.c", "profiler.cpp"] {
        fs::copy(source(file), work.join(file)).unwrap();
    }
    let project = "cmake_minimum_required(VERSION 3.16)
        project(use C CXX)
        find_package(MPI 5.0 REQUIRED)
        add_executable(datatypes datatypes.c)
        target_link_libraries(datatypes MPI::MPI_C)
        add_executable(profiler profiler.cpp)
        target_link_libraries(profiler MPI::MPI_CXX)
        enable_testing()
        add_test(NAME two COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:profiler>)\n";
    fs::write(work.join("CMakeLists.txt"), project).unwrap();

    let shell =
        |script: &str| Job::new("sh").args(["-ec", script]).env("TOP", top).current_dir(work).succeeds();
    let on_path = |script: &str| shell(&format!("export PATH=\"$TOP/bin:$PATH\"; {script}"));
    on_path("mpicc datatypes.c && ./a.out && mpirun --oversubscribe -np 3 ./a.out").prints("ok\nok\n");
    on_path("mpicxx profiler.cpp && mpiexec -n 2 ./a.out").prints("1 send of 42");
    on_path("cmake -B a && make -C a all test && a/datatypes").prints("100% tests passed").prints("\nok\n");
    shell("cmake -B b -DMPI_HOME=\"$TOP\" && make -C b datatypes && b/datatypes").prints("\nok\n");
    let flags = "$(PKG_CONFIG_PATH=\"$TOP/lib/pkgconfig\" pkg-config --cflags --libs rankwire)";
    shell(&format!("flags={flags}; eval \"cc datatypes.c $flags\" && ./a.out")).prints("ok");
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
    let installed = || Job::new(work.join("bin/rankwire"));
    installed().args(["ring", "-n", "2"]).succeeds();
    installed().args(["cc", "a.c"]).fails().says("cargo build --release");

    let manifest = "[package]\nname = 'outside'\nedition = '2024'\n[dependencies]\nrankwire.git = ";
    fs::write(work.join("Cargo.toml"), format!("{manifest}'{url}'\n")).unwrap();
    fs::create_dir(work.join("src")).unwrap();
    fs::copy(repository().join("examples/ring.rs"), work.join("src/main.rs")).unwrap();
    cargo().arg("build").succeeds();
    installed().args(["run", "-n", "3"]).arg(build_folder().join("install-test/debug/outside")).succeeds();
}
