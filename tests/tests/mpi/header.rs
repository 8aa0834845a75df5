//! Both faces against MPICH's headers.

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
    let for_fortran = |name: &&String| {
        ["2f", "2c", "2f08", "_Fint", "_F08_status", "_STATUS_IGNORE", "_STATUSES_IGNORE"]
            .iter()
            .any(|end| name.ends_with(end))
    };
    // The macros that make the conversions paste names together from these.
    let is_stem = |name: &&String| matches!(name.as_str(), "MPI_" | "PMPI_" | "PMPI_Status");
    let our_names = names(&ours);
    assert_eq!(all.difference(&our_names).collect::<Vec<_>>(), [""; 0]);
    let added = our_names.difference(&all).filter(|name| !for_fortran(name) && !is_stem(name));
    assert_eq!(added.collect::<Vec<_>>(), [""; 0]);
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
    let exported = exports(&build_folder().join("libmpi_abi.so.1"));
    let is_c_function = |name: &&str| name.contains("MPI_") && name.contains(char::is_lowercase);
    let exported: BTreeSet<&str> = exported.iter().map(String::as_str).filter(is_c_function).collect();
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

#[test]
#[ignore = "needs MPICH 5"]
fn the_mpich_face_has_mpichs_constants_and_prototypes() {
    /// Its header has variables for the first three, and omits the others.
    const OURS: [&str; 5] = [
        "MPI_UNWEIGHTED",
        "MPI_WEIGHTS_EMPTY",
        "MPI_T_PVAR_ALL_HANDLES",
        "MPI_ABI_VERSION",
        "MPI_ABI_SUBVERSION",
    ];
    let declarations = fs::read_to_string(build_folder().join("mpich-declarations.h")).unwrap();
    let (mut prototypes, mut checks) = (String::new(), Vec::new());
    for line in declarations.lines() {
        match line.strip_prefix("#define ").and_then(|rest| rest.split_once(' ')) {
            Some((name, _)) if OURS.contains(&name) => {}
            Some((name, value)) => checks.push(format!("SAME({name}, {value})\n")),
            // A second prototype must agree with the first. The brackets keep macros off its name.
            None => prototypes += &format!("{}\n", line.replacen('(', ")(", 1).replacen(' ', " (", 1)),
        }
    }
    assert!(checks.len() > 300 && prototypes.lines().count() > 1300);
    let source = format!(
        "#include <mpi.h>
        #include <stdio.h>
        #define SAME(name, value) if ((name) != (value) || sizeof(name) != sizeof(value)) puts(#name);
        {prototypes} int main(void) {{ {} }}",
        checks.concat()
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("same.c"), source).unwrap();
    let cc = Job::new("cc").args(["-Werror=pointer-compare", "same.c", "-I"]).arg(mpich().join("include"));
    cc.current_dir(&folder).succeeds();
    assert_eq!(Job::new(folder.path().join("a.out")).succeeds().stdout, "");
}

#[test]
#[ignore = "needs MPICH 5"]
fn the_mpich_face_exports_all_of_the_standard_that_mpich_does() {
    let (ours, theirs) =
        (exports(&build_folder().join("libmpi.so.12")), exports(&mpich().join("lib/libmpi.so.12")));
    let standard = |name: &&String| name.starts_with("MPI_") || name.starts_with("PMPI_");
    assert!(theirs.iter().filter(standard).count() > 1300);
    assert_eq!(theirs.difference(&ours).filter(standard).collect::<Vec<_>>(), [""; 0]);
}

fn exports(library: &Path) -> BTreeSet<String> {
    let symbols = Job::new("nm").args(["-D", "--defined-only"]).arg(library).succeeds().stdout;
    symbols.lines().filter_map(|line| Some(line.split(' ').nth(2)?.to_owned())).collect()
}
