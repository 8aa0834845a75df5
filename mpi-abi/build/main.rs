//! Turns the tables in `interface/` into `mpi.h`, Rust constants and the library's exported symbols.

mod constants;
mod entry_points;
mod functions;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SONAME: &str = "libmpi_abi.so.1";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=interface");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    // The progress thread and the threads' destructors must not outlive their code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    let table = |name| fs::read_to_string(Path::new("interface").join(name));

    let constants = constants::parse(&table("constants.txt")?);
    let mut parser = functions::Parser::default();
    let supported = parser.parse(&table("supported.txt")?);
    let unsupported = parser.parse(&table("unsupported.txt")?);

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("constants.rs"), constants::to_rust(&constants))?;
    let exports = supported
        .iter()
        .map(entry_points::supported)
        .chain(unsupported.iter().map(entry_points::unsupported));
    fs::write(out.join("entry_points.rs"), exports.collect::<String>())?;

    let prototypes: String = supported.iter().chain(&unsupported).map(functions::Function::to_c).collect();
    let header = table("mpi.h.in")?.replace("@CONSTANTS@", &constants::to_c(&constants));
    // OUT_DIR is PROFILE/build/PACKAGE/out, and cargo leaves the library in PROFILE.
    install(out.ancestors().nth(3).expect("a profile folder"), &header.replace("@FUNCTIONS@", &prototypes))
}

/// Makes the build folder usable as it is: cargo neither copies headers nor names a library by its soname.
fn install(profile: &Path, header: &str) -> io::Result<()> {
    let path = profile.join("include/mpi.h");
    if fs::read_to_string(&path).ok().as_deref() != Some(header) {
        fs::create_dir_all(profile.join("include"))?;
        fs::write(path, header)?;
    }
    match symlink("libmpi_abi.so", profile.join(SONAME)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// The C name of a type in a table.
fn c_type(name: &str) -> String {
    if name.starts_with(char::is_uppercase) { format!("MPI_{name}") } else { name.to_owned() }
}

/// A table's lines without comments, with indented lines joined to their predecessor.
fn lines(table: &str) -> Vec<String> {
    let joined = table.replace("\r\n", "\n").replace("\n    ", " ");
    joined.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}
