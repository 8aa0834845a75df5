//! Programs that were built for MPICH, and its declarations beside ours.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use rankwire_tests::{Job, build_folder};

use crate::{PROGRAMS, build, exports, passes, source};

fn mpich() -> PathBuf {
    env::var_os("MPICH_PREFIX").expect("MPICH_PREFIX is set, as by .ci/steps/63-fortran").into()
}

/// MPICH cannot pass `bad_handles`, which shows whose library was loaded.
fn run_all(compiler: &str, binding: &str) {
    let programs = PROGRAMS.iter().filter(|(_, bindings)| bindings.contains(&binding)).map(|(file, _)| *file);
    for file in programs.chain((binding == "HEADER").then_some("removed.F90")) {
        let folder = tempfile::tempdir().unwrap();
        let mpifort = Job::new(mpich().join("bin/mpifort")).env("MPICH_FC", compiler);
        build(mpifort.arg("-fallow-argument-mismatch"), binding, &[source(file)], folder.path());
        passes(folder.path(), file);
    }
}

#[test]
#[ignore = "needs MPICH 5 and gfortran"]
fn programs_built_with_its_header_run() {
    run_all("gfortran", "HEADER");
}

#[test]
#[ignore = "needs MPICH 5, and in RANKWIRE_FC the gfortran that built it"]
fn programs_built_with_its_modules_run() {
    let compiler = env::var("RANKWIRE_FC").expect("RANKWIRE_FC is set, as by .ci/long/fortran");
    run_all(&compiler, "MODULE");
    run_all(&compiler, "F08");
}

/// The values of the names that `split` finds in the lines of a file.
fn values(file: PathBuf, split: impl Fn(&str) -> Option<(&str, &str)>) -> BTreeMap<String, i64> {
    // A value is a number, or a number less one.
    let number = |text: &str| match text.strip_suffix("-1").filter(|rest| !rest.is_empty()) {
        Some(rest) => Some(rest.parse::<i64>().ok()? - 1),
        None => text.parse().ok(),
    };
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter_map(split).filter_map(|(name, value)| Some((name.into(), number(value)?))).collect()
}

#[test]
#[ignore = "needs MPICH 5"]
fn the_face_has_the_constants_of_its_header_and_ours_has_their_names() {
    const REMOVED: [&str; 3] = ["MPI_LB", "MPI_UB", "_INTEGER"];
    let theirs = values(mpich().join("include/mpif.h"), |line| {
        line.trim().strip_prefix("PARAMETER (")?.strip_suffix(')')?.split_once('=')
    });
    let ours =
        values(build_folder().join("include/mpif.h"), |line| line.split_once(":: ")?.1.split_once(" = "));
    let face = values(build_folder().join("mpich-declarations.h"), |line| {
        let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
        Some((name, value.trim_end_matches(')').rsplit(['(', ')']).next()?))
    });
    assert!(theirs.len() > 250);
    let keys = "TAG_UB HOST IO WTIME_IS_GLOBAL UNIVERSE_SIZE LASTUSEDCODE APPNUM \
                WIN_BASE WIN_SIZE WIN_DISP_UNIT WIN_CREATE_FLAVOR WIN_MODEL";
    for (name, value) in theirs {
        let Some(own) = ours.get(&name) else {
            assert!(REMOVED.iter().any(|end| name.ends_with(end)), "our mpif.h lacks {name}");
            continue;
        };
        let expected = match &name["MPI_".len()..] {
            "STATUS_SIZE" => face["MPI_F_STATUS_SIZE"],
            field @ ("SOURCE" | "TAG" | "ERROR") => face[&format!("MPI_F_{field}")] + 1,
            kind if kind.ends_with("_KIND") => *own,
            limit if limit.starts_with("MAX_") => face[&name] - 1,
            key if keys.split(' ').any(|known| known == key) => face[&name] + 1,
            _ => face[&name],
        };
        assert_eq!(value as i32, expected as i32, "{name}");
    }
}

#[test]
#[ignore = "needs MPICH 5"]
fn the_face_exports_its_procedures() {
    let ours = exports(&build_folder().join("libmpifort.so.12"));
    let theirs = exports(&mpich().join("lib/libmpifort.so.12"));
    // It also has the spellings of other compilers, and gives the predefined callbacks twins.
    let is_wanted = |name: &&String| {
        let is_twin = (name.starts_with("pmpi_") || name.starts_with("pmpir_")) && !name.contains("_fn_");
        (name.starts_with("mpi_") || is_twin) && name.ends_with('_') && !name.ends_with("__")
    };
    assert!(theirs.iter().filter(is_wanted).count() > 900);
    assert_eq!(theirs.difference(&ours).filter(is_wanted).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs MPICH 5"]
fn the_keywords_are_the_names_in_its_prototypes() {
    let names = |file: PathBuf| -> BTreeMap<String, Vec<String>> {
        let text = fs::read_to_string(file).unwrap().replace(",\n", ",");
        let parameters = |list: &str| -> Vec<String> {
            let declarations = list.split(',').filter_map(|declaration| declaration.split('[').next());
            declarations.filter_map(|text| text.rsplit([' ', '*']).next()).map(str::to_owned).collect()
        };
        let prototypes = text.lines().filter_map(|line| line.strip_prefix("int MPI_")?.split_once('('));
        prototypes
            .filter_map(|(name, rest)| Some((name.into(), parameters(rest.split_once(')')?.0))))
            .collect()
    };
    let (ours, theirs) =
        (names(build_folder().join("include/mpi.h")), names(mpich().join("include/mpi_proto.h")));
    let in_fortran = |name: &&String| !name.starts_with("T_") && !name.ends_with("_toint");
    let compared: Vec<_> = ours.keys().filter(in_fortran).filter(|name| theirs.contains_key(*name)).collect();
    assert!(compared.len() > 500);
    // Here MPICH departs from the standard.
    let pairs =
        compared.iter().flat_map(|name| ours[*name].iter().zip(&theirs[*name]).map(move |pair| (name, pair)));
    let differs = |(ours, theirs): &(&String, &String)| {
        ours != theirs && !matches!((ours.as_str(), theirs.as_str()), ("index", "indx") | ("source", "dest"))
    };
    assert_eq!(pairs.filter(|(_, pair)| differs(pair)).collect::<Vec<_>>(), []);
}
