//! The `rankwire` command, with real processes.

mod commands;
mod endings;
mod hosts;
mod joining;
mod kills;
mod placement;
mod pmix;
mod schedulers;
mod scripts;
mod ssh;
mod starting;
mod streams;
mod tree;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rankwire_tests::{Job, compile_c};

/// An MPI program whose argument says what it does; see `actor.c`.
fn actor() -> &'static Path {
    static ACTOR: OnceLock<PathBuf> = OnceLock::new();
    ACTOR.get_or_init(|| compile_c(include_str!("actor.c")))
}

/// A script in which `$R` is the rankwire command.
fn shell(script: &str) -> Job {
    Job::new("bash").args(["-c", script]).env("R", rankwire_tests::rankwire_path())
}

/// One of Open MPI's commands, in a network namespace that has only loopback.
fn open_mpi(command: &str, words: &str) -> Job {
    let script = format!(r#"ip link set lo up; exec "$OPEN_MPI/bin/{command}" --allow-run-as-root "$@""#);
    Job::new("unshare").args(["--net", "sh", "-c", &script, "sh"]).args(words.split_whitespace())
}

/// An `--rsh` command that reaches any "host" by starting a shell here, after a login banner.
const LOCAL_RSH: &str = r#"sh -c 'printf "Welcome to $0"; cd /; exec env -i PATH=/usr/bin:/bin sh -c "$1"'"#;

/// The numbers in lines of output, which tests use as process ids.
fn pids(lines: &[String]) -> Vec<u32> {
    lines.iter().flat_map(|line| line.split(' ')).map(|word| word.parse().unwrap()).collect()
}
