//! `rankwire fort`, its cache, and CMake.

use std::fs;

use rankwire_tests::{Job, build_folder, repository, run};

use crate::{fort, source};

#[test]
fn a_missing_or_foreign_compiler_is_explained() {
    fort()
        .arg("a.f90")
        .env("RANKWIRE_FC", "no-such-compiler")
        .fails()
        .says("no-such-compiler")
        .says("RANKWIRE_FC");
    fort().arg("a.f90").env("RANKWIRE_FC", "echo").fails().says("echo is not gfortran 8 or later");
}

#[test]
#[ignore = "needs gfortran"]
fn many_first_uses_at_once_leave_one_cache_that_no_program_needs() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, text) = (folder.path().join("cache"), "use mpi_f08\nprint *, MPI_SUM == MPI_SUM\nend");
    fs::write(folder.path().join("a.f90"), text).unwrap();
    let compile =
        |name| fort().args(["a.f90", "-o", name]).env("XDG_CACHE_HOME", &cache).current_dir(&folder);
    for running in ["one", "two", "three"].map(|name| compile(name).start()) {
        running.finish().has_code(0);
    }
    assert_eq!(fs::read_dir(cache.join("rankwire")).unwrap().count(), 1);
    fs::remove_dir_all(&cache).unwrap();
    Job::new(folder.path().join("two")).succeeds().prints("T");
    fs::write(&cache, "not a folder").unwrap();
    compile("four").fails().says("set XDG_CACHE_HOME");
}

#[test]
#[ignore = "needs gfortran"]
fn the_header_is_clean_in_both_source_forms() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["fixed.f", "free.f90"] {
        fs::write(folder.path().join(file), "      implicit none\n      include 'mpif.h'\n      end\n")
            .unwrap();
        fort().args(["-std=f95", "-Wall", "-Werror", "-march=native", file]).current_dir(&folder).succeeds();
    }
}

#[test]
#[ignore = "needs gfortran, g++, CMake and Make"]
fn cmake_finds_all_three_languages_in_an_installation_that_it_does_not_change() {
    let folder = tempfile::tempdir().unwrap();
    let project = format!(
        "cmake_minimum_required(VERSION 3.16)
        project(use C CXX Fortran)
        find_package(MPI 5.0 REQUIRED)
        if(NOT (MPI_CXX_FOUND AND MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
          message(FATAL_ERROR \"a binding is missing\")
        endif()
        add_executable(mixed {:?} {:?})
        target_compile_definitions(mixed PRIVATE F08)
        target_compile_options(mixed PRIVATE $<$<COMPILE_LANGUAGE:Fortran>:-ffree-line-length-none>)
        target_link_libraries(mixed MPI::MPI_C MPI::MPI_Fortran)\n",
        source("mixed.F90"),
        source("mixed.c")
    );
    fs::write(folder.path().join("CMakeLists.txt"), project).unwrap();
    let package = Job::new(repository().join("mpi-abi/package")).arg("--from").arg(build_folder());
    package.arg("out.tar.gz").current_dir(&folder).succeeds();
    let script = "mkdir top; tar -C top --strip-components=1 -xf out.tar.gz; find top >before
        export PATH=\"$PWD/top/bin:$PATH\"
        cmake -B build; make -j2 -C build; mpif77 -show; mpifort -show
        find top | cmp - before";
    let shell =
        Job::new("sh").args(["-ec", script]).env("XDG_CACHE_HOME", build_folder().join("fortran-cache"));
    shell.current_dir(&folder).succeeds().prints("Found MPI_Fortran");
    run("-n 2 build/mixed").current_dir(&folder).succeeds().prints("ok");
}
