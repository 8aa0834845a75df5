//! `cargo install` keeps nothing but the command. So there the command carries the C libraries and their headers,
//! which a second run of Cargo builds. In any other build it carries nothing, as they lie beside it.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIBRARIES: [&str; 3] = ["libmpi_abi.so.1", "libmpi.so.12", "librankwire_swap.so"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(variable("OUT_DIR"));
    let (mut table, mut digest) = (String::new(), DefaultHasher::new());
    // Cargo leaves this mark in a checkout that it made for itself.
    if Path::new("../.cargo-ok").exists() {
        let built = build_libraries(&out)?;
        let mut files: Vec<_> =
            LIBRARIES.iter().map(|name| built.join(name)).filter(|file| file.exists()).collect();
        for header in fs::read_dir(built.join("include"))? {
            files.push(header?.path());
        }
        for file in files {
            digest.write(&fs::read(&file)?);
            let name = file.strip_prefix(&built).expect("it is in the build");
            table += &format!("({name:?}, include_bytes!({file:?})),");
        }
    }
    println!("cargo::rustc-env=CARRIED_DIGEST={:016x}", digest.finish());
    fs::write(out.join("carried.rs"), format!("&[{table}]"))
}

/// Returns the build folder.
fn build_libraries(out: &Path) -> io::Result<PathBuf> {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--locked", "-prankwire-mpi-abi", "-prankwire-mpi-mpich", "-prankwire-swap"]);
    cargo.args(["--target", &target, "--target-dir"]).arg(out);
    cargo.args((profile == "release").then_some("--release"));
    for feature in variable("CARGO_CFG_FEATURE").split_terminator(',') {
        cargo.args(["--features", feature]);
    }
    match cargo.status()?.success() {
        true => Ok(out.join(target).join(profile)),
        false => Err(io::Error::other("the C libraries do not build")),
    }
}

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets it")
}
