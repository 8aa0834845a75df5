//! The ways to get rankwire, each from outside the repository.

mod rebuilt;

use std::fs;

use rankwire_tests::{Job, build_folder, repository};

use crate::source;

fn package() -> Job {
    Job::new(repository().join("mpi-abi/package"))
}

#[test]
#[ignore = "needs CMake, Make and pkg-config"]
fn the_archive_works_in_a_path_with_a_space() {
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path();
    package().arg("--from").arg(build_folder()).arg("out.tar.gz").current_dir(work).succeeds();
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

#[test]
#[ignore = "needs Python, and mpi4py's wheel from the network"]
fn the_wheel_runs_the_wheel_of_mpi4py_with_no_compiler() {
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path().canonicalize().unwrap();
    package().arg("--from").arg(build_folder()).args(["--wheel", "wheels"]).current_dir(&work).succeeds();
    let shell = |script: &str| Job::new("sh").args(["-ec", script]).current_dir(&work);
    shell("python3 -m venv env && env/bin/pip install --only-binary :all: wheels/*.whl mpi4py==4.1.2")
        .succeeds();

    let app = repository().join("tests/tests/binaries/programs/loaded.py");
    let loaded = |command| shell(&format!("PATH=$PWD/env/bin; {command} \"$0\"")).arg(&app);
    let ours = format!("{}\n", work.join("env/lib/libmpi.so.12").display());
    assert_eq!(loaded("mpiexec -n 4 python").succeeds().stdout, ours.repeat(4));
    assert_eq!(loaded("python").succeeds().stdout, ours);
    shell("env/bin/mpicc \"$0\" && ./a.out").arg(source("datatypes.c")).succeeds().prints("ok");
}

#[test]
#[ignore = "needs Python"]
fn a_prefix_or_a_wheel_of_any_name_can_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let package = || package().arg("--from").arg(build_folder()).current_dir(&folder);
    package().arg("named.whl").succeeds().says("-py3-none-manylinux_2_").prints("wrote named.whl");
    package().args(["--prefix", "opt/mpi"]).succeeds();
    Job::new(folder.path().join("opt/mpi/bin/mpicc")).arg("-show").succeeds().prints("opt/mpi/lib");
    package().args(["a.whl", "--wheel", "b"]).exits_with(2).says("two outputs");
}

#[test]
fn the_recipes_have_this_version() {
    for recipe in ["recipe.yaml", "package.py"] {
        let text = fs::read_to_string(repository().join("mpi-abi/packaging").join(recipe)).unwrap();
        assert!(text.contains(env!("CARGO_PKG_VERSION")), "{recipe}");
    }
}
