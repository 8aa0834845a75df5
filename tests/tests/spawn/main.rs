//! Spawning, published names, sessions and hardware splits.

mod failures;
mod families;
mod hardware;
mod names;
mod rust;
mod sessions;
mod supervision;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rankwire_tests::{Job, compile_c_file, run};

/// An MPI program whose arguments say what it and its children do; see `family.c`.
fn family() -> &'static Path {
    static FAMILY: OnceLock<PathBuf> = OnceLock::new();
    FAMILY.get_or_init(|| compile_c_file("tests/tests/spawn/family.c"))
}

/// That program with these words, under `rankwire run` with `options`, or with none as a lone process.
fn start(options: &str, words: &str) -> Job {
    let job = if options.is_empty() { Job::new(family()) } else { run(options).arg(family()) };
    job.args(words.split(' '))
}

/// The two ways to be rank 0 of 1.
const ALONE: [&str; 2] = ["-n 1", ""];

/// An `--rsh` command that reaches any "host" by starting a shell here, but for the host `down`.
const LOCAL_RSH: &str =
    r#"sh -c '[ $0 != down ] || { echo no route >&2; exit 255; }; HOST=$0 exec sh -c "$1"'"#;
