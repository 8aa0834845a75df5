//! The `rankwire` command.
//!
//! `rankwire run` is one launcher ([`run`]) and an [`agent`] on each host, which talk the
//! [`protocol`] over the agent's standard input and output.

mod agent;
mod carried;
mod cc;
mod cli;
mod failure;
mod fort;
mod info;
mod installation;
mod placement;
mod process;
mod protocol;
mod report;
mod ring;
mod run;
mod settings;
mod status;
mod text_file;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use cli::{Command, ProgramRequest};
use failure::Failure;

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let mut words: Vec<OsString> = words.collect();
    if words == [agent::FLAG] {
        return agent::main();
    }
    if words == [run::MACHINE_FLAG] {
        return run::describe_machine();
    }
    if words == [protocol::BRANCH_FLAG] {
        return run::branch::main();
    }
    match Path::new(&name).file_name().and_then(|name| name.to_str()) {
        Some("mpiexec" | "mpirun") => words.insert(0, "run".into()),
        Some("mpicc") => words.insert(0, "cc".into()),
        Some("mpicxx" | "mpic++") => words.insert(0, "c++".into()),
        Some("mpifort" | "mpif90" | "mpif77") => words.insert(0, "fort".into()),
        _ => {}
    }
    // The compiler gets its arguments untouched, `--help` and `--` included.
    if let Some(language) = words.first().and_then(|word| cc::Language::of(word.to_str()?)) {
        return cc::run(language, words.split_off(1));
    }
    cli::parse(words).and_then(execute).unwrap_or_else(|failure| {
        let _ = std::io::stderr().write_all(format!("rankwire: {}\n", failure.message).as_bytes());
        ExitCode::from(failure.code)
    })
}

fn execute((command, programs): (Command, Vec<ProgramRequest>)) -> Result<ExitCode, Failure> {
    match command {
        Command::Run(run) => run::launch(&run.job, programs),
        Command::Ring(ring) => ring::launch(&ring),
        Command::RingRank(options) => ring::take_part(&options),
        Command::Status(status) => status::show(&status),
        Command::Info(info) => info::show(&info),
        Command::Cc | Command::Cxx | Command::Fort => unreachable!("the compilers come before the parser"),
    }
}
