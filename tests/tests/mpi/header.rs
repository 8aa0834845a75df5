//! Our `mpi.h` against MPICH's header for the standard ABI.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rankwire_tests::{Job, build_folder};

use crate::mpich;

/// Every name of the standard that the header in `include` defines.
fn names(include: &Path) -> BTreeSet<String> {
    let text = Job::new("cc").args(["-E", "-P", "-dD"]).arg(include.join("mpi.h")).succeeds().stdout;
    let mut undefined: BTreeSet<&str> =
        text.lines().filter_map(|line| line.strip_prefix("#undef ")).collect();
    // The include guard, and the fields of a status.
    undefined.extend(["MPI_H_ABI", "MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "MPI_internal"]);
    let words: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
    let not_tags = words.windows(2).filter(|pair| pair[0] != "struct").map(|pair| pair[1]);
    let standard = |word: &&str| word.starts_with("MPI_") || word.starts_with("PMPI_");
    not_tags.filter(standard).filter(|word| !undefined.contains(word)).map(str::to_owned).collect()
}

/// A line for each name with its C++ type, which spells out a prototype, and its size or value.
fn facts(include: &Path, names: &BTreeSet<String>) -> String {
    let mut source = String::from(
        "#include <mpi.h>
        #include <cstddef>
        #include <cstdio>
        #include <typeinfo>
        #define FACT(what, type, number) printf(\"%s %s %ld\\n\", what, typeid(type).name(), (long)(number));
        #define FIELD(name) FACT(#name, decltype(MPI_Status::name), offsetof(MPI_Status, name))
        int main() { FIELD(MPI_SOURCE) FIELD(MPI_TAG) FIELD(MPI_ERROR) FIELD(MPI_internal)\n",
    );
    for name in names {
        source += &match name.contains(char::is_lowercase) {
            true => format!("FACT({name:?}, {name}, sizeof({name}) * 100 + __alignof__({name}))\n"),
            // The plus makes an enumerator an int.
            false => format!("FACT({name:?}, +{name}, {name})\n"),
        };
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("facts.cpp"), source + "}").unwrap();
    Job::new("g++")
        .args(["-w", "-fpermissive", "facts.cpp", "-I"])
        .arg(include)
        .current_dir(&folder)
        .succeeds();
    Job::new(folder.path().join("a.out")).succeeds().stdout
}

#[test]
#[ignore = "needs MPICH 5"]
fn every_constant_type_and_prototype_equals_mpichs() {
    let (ours, theirs) = (build_folder().join("include"), tempfile::tempdir().unwrap());
    fs::copy(mpich().join("include/mpi_abi.h"), theirs.path().join("mpi.h")).unwrap();
    let all = names(theirs.path());
    assert!(all.len() > 1600, "only {} names were found", all.len());
    assert_eq!(names(&ours).symmetric_difference(&all).collect::<Vec<_>>(), [""; 0]);
    let (ours, theirs) = (facts(&ours, &all), facts(theirs.path(), &all));
    assert_eq!(ours.lines().count(), all.len() + 4);
    assert_eq!(ours.lines().zip(theirs.lines()).filter(|(a, b)| a != b).collect::<Vec<_>>(), []);
}

#[test]
fn the_library_exports_exactly_the_headers_functions() {
    let header = fs::read_to_string(build_folder().join("include/mpi.h")).unwrap();
    let prototypes =
        header.lines().filter(|line| !line.starts_with([' ', '#']) && !line.starts_with("typedef"));
    let declared = prototypes.filter_map(|line| line.strip_suffix(");")?.split([' ', '(']).nth(1));
    let library = build_folder().join("libmpi_abi.so.1");
    let symbols = Job::new("nm").args(["-D", "--defined-only"]).arg(library).succeeds().stdout;
    let exported: BTreeSet<&str> = symbols.lines().filter_map(|line| line.split(' ').nth(2)).collect();
    assert!(exported.contains("PMPI_Win_create"));
    assert_eq!(exported, declared.collect());
}

#[test]
fn the_header_is_clean_in_old_and_new_dialects() {
    for (language, dialect) in [("c", "c89"), ("c", "c17"), ("c++", "c++98"), ("c++", "c++20")] {
        let cc = Job::new("cc").args([
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            "-x",
            language,
        ]);
        cc.arg(format!("-std={dialect}")).arg(build_folder().join("include/mpi.h")).succeeds();
    }
}
