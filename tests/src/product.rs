//! The command, the C library and the examples, built once for each test binary.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use crate::rankwire;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in a folder of the repository")
}

/// Builds the product in the test's own profile, with `TEST_FEATURES`, and returns its folder.
///
/// Building the whole workspace reuses what `cargo test --workspace` has compiled.
pub fn build_folder() -> &'static Path {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    FOLDER.get_or_init(build).as_ref().unwrap_or_else(|log| panic!("the product does not build:\n{log}"))
}

fn build() -> Result<PathBuf, String> {
    let test = env::current_exe().unwrap();
    let folder = test.ancestors().nth(2).expect("a test runs from TARGET/PROFILE/deps");
    let profile = folder.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args([
        "build",
        "--quiet",
        "--workspace",
        "--lib",
        "--bins",
        "--examples",
        "--profile",
    ]);
    cargo.arg(profile).arg("--target-dir").arg(folder.parent().unwrap());
    cargo.arg(format!("--features={}", env::var("TEST_FEATURES").unwrap_or_default()));
    // Cargo gives these to a test. ring's build script watches them, so with them all above it would be built again.
    for (name, _) in env::vars_os() {
        if ["CARGO_MANIFEST_", "CARGO_PKG_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().map_err(|error| error.to_string())?;
    if output.status.success() {
        Ok(folder.into())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// The `rankwire` command.
pub fn rankwire_path() -> PathBuf {
    build_folder().join("rankwire")
}

/// A program from `examples/`.
pub fn example(name: &str) -> PathBuf {
    build_folder().join("examples").join(name)
}

/// Compiles a C program from its text with `rankwire cc`, and returns the executable.
pub fn compile_c(source: &str) -> PathBuf {
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    compile(file.path(), source)
}

/// The same for a file, named from the root of the repository.
pub fn compile_c_file(path: impl AsRef<Path>) -> PathBuf {
    compile(&repository().join(&path), path.as_ref())
}

fn compile(source: &Path, identity: impl Hash) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    let folder = build_folder().join("c-tests");
    fs::create_dir_all(&folder).unwrap();
    // Another test may be running an earlier copy, which a rename leaves whole.
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let (fresh, program) = (scratch.path().join("program"), folder.join(format!("{:016x}", hasher.finish())));
    rankwire("cc -g -Wall -Werror -pthread").arg(source).args(["-lm", "-o"]).arg(&fresh).succeeds();
    fs::rename(fresh, &program).unwrap();
    program
}
