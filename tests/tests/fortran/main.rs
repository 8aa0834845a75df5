//! The Fortran bindings, through the programs in `programs/`. `.ci/steps/63-fortran` runs these tests.

mod mpich;
mod wrapper;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rankwire_tests::{Job, build_folder, rankwire, repository, run};

/// The macros that choose `mpif.h`, `mpi` and `mpi_f08`.
const BINDINGS: [&str; 3] = ["HEADER", "MODULE", "F08"];

fn source(file: &str) -> PathBuf {
    repository().join("tests/tests/fortran/programs").join(file)
}

/// `rankwire fort`, with a cache in the build folder.
fn fort() -> Job {
    // A job inherits no variable of rankwire's, and an empty one means the default.
    let fort = rankwire("fort").env("RANKWIRE_FC", std::env::var_os("RANKWIRE_FC").unwrap_or_default());
    fort.env("XDG_CACHE_HOME", build_folder().join("fortran-cache"))
}

/// Builds `./program` in `folder`. Optimisation is what finds a buffer that the compiler takes for untouched.
fn build(compiler: Job, binding: &str, inputs: &[PathBuf], folder: &Path) {
    let compiler = compiler.args(["-O2", "-ffree-line-length-none", "-o", "program", "-D", binding]);
    let built = compiler.args(inputs).current_dir(folder).succeeds();
    assert!(!built.stderr.contains("ld: "), "{}", built.stderr);
}

#[track_caller]
fn passes(folder: &Path, what: &str) {
    for options in ["-n 1", "-n 3"] {
        let outcome = run(options).arg("./program").current_dir(folder).succeeds();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("ok\n", ""), "{what} with {options}");
    }
}

macro_rules! self_checking {
    ($($name:ident $file:literal $bindings:expr,)*) => {
        /// The programs that check themselves, and the bindings that they can use.
        const PROGRAMS: &[(&str, &[&str])] = &[$(($file, &$bindings)),*];
        $(#[test]
        #[ignore = "needs gfortran"]
        fn $name() {
            for binding in $bindings {
                let folder = tempfile::tempdir().unwrap();
                build(fort(), binding, &[source($file)], folder.path());
                passes(folder.path(), binding);
            }
        })*
    };
}
self_checking! {
    messages "messages.F90" BINDINGS,
    objects "objects.F90" BINDINGS,
    bad_handles "bad_handles.F90" BINDINGS,
    chapters "chapters.F90" BINDINGS,
    spawning "spawning.F90" BINDINGS,
    sections "sections.F90" ["F08"],
    legacy "legacy.f" ["HEADER"],
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_and_c_share_handles_statuses_and_attributes() {
    let folder = tempfile::tempdir().unwrap();
    rankwire("cc -c").arg(source("mixed.c")).current_dir(&folder).succeeds();
    for binding in BINDINGS {
        build(fort(), binding, &[source("mixed.F90"), "mixed.o".into()], folder.path());
        passes(folder.path(), binding);
    }
}

#[test]
#[ignore = "needs gfortran"]
fn a_profiler_replaces_procedures_of_both_modules() {
    let folder = tempfile::tempdir().unwrap();
    build(fort(), "F08", &[source("profiler.f90")], folder.path());
    passes(folder.path(), "the profiler");
}

#[test]
#[ignore = "needs gfortran"]
fn a_fatal_error_names_the_call_and_a_wrong_type_does_not_compile() {
    let folder = tempfile::tempdir().unwrap();
    let compile = |comm: &str| {
        let text = format!(
            "use mpi_f08\ninteger a(4)\ncall MPI_Init()\ncall MPI_Bcast(a(::2), 3, MPI_INTEGER, 0, {comm})\nend"
        );
        fs::write(folder.path().join("wrong.f90"), text).unwrap();
        fort().arg("wrong.f90").current_dir(&folder)
    };
    compile("MPI_INFO_NULL").fails().says("mpi_bcast");
    compile("MPI_COMM_WORLD").succeeds();
    let why = "MPI_Bcast: 3 items of the datatype do not fit in an array section of 8 bytes";
    run("-n 1 ./a.out").current_dir(&folder).fails().says(why);
}

fn exports(library: &Path) -> BTreeSet<String> {
    let symbols = Job::new("nm").args(["-D", "--defined-only", "--format=just-symbols"]).arg(library);
    symbols.succeeds().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn every_function_of_c_is_in_both_modules_and_every_interface_has_a_symbol() {
    let read = |name| fs::read_to_string(build_folder().join("include").join(name)).unwrap().to_lowercase();
    let (modules, exported) = (read("mpi.f90"), exports(&build_folder().join("libmpi_abi.so.1")));
    let declared: BTreeSet<&str> = modules
        .lines()
        .filter(|line| line.contains(" subroutine ") || line.contains(" function "))
        .filter_map(|line| {
            line.split_once('(').filter(|_| line.contains("mpi_")).and(line.split("mpi_").nth(1))
        })
        .filter_map(|rest| rest.split('(').next())
        .filter(|name| !name.contains("_function"))
        .collect();
    for (name, prefix) in declared.iter().flat_map(|name| [(name, "mpi"), (name, "pmpi")]) {
        assert!(exported.contains(&format!("{prefix}_{name}_")), "{prefix}_{name}");
    }
    let only_in_c = |name: &String| ["_c", "_toint", "_fromint"].iter().any(|end| name.ends_with(end));
    let in_c = exported.iter().filter_map(|name| name.strip_prefix("PMPI_")).map(str::to_lowercase);
    let in_c: Vec<_> = in_c.filter(|name| !name.starts_with("t_") && !only_in_c(name)).collect();
    assert!(in_c.len() > 400);
    for name in in_c {
        let has = |suffix| declared.contains(format!("{name}{suffix}").as_str());
        let is_from_mpi_1 = name.starts_with("attr_") || name.starts_with("keyval_");
        assert!(has("") && (has("_f08") || has("_f08ts") || is_from_mpi_1), "{name}");
    }
}
