//! The command line.

mod appfile;
mod args;
mod programs;
mod spelling;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use crate::failure::Failure;
use args::Cli;
pub use args::{Command, InfoArgs, JobArgs, Launcher, PlacementArgs, RingArgs, RingOptions, StatusArgs};
pub use programs::{COLON_ADVICE, ProgramRequest};

/// Parses the words after the command's name, and gives the programs of `run`. On most mistakes it prints why and exits.
pub fn parse(mut words: Vec<OsString>) -> Result<(Command, Vec<ProgramRequest>), Failure> {
    let syntax = Cli::command();
    if let Some(syntax) = words.first().and_then(|name| syntax.find_subcommand(name)) {
        let options = spelling::translate(syntax, words.split_off(1));
        words.extend(options);
    }
    let parse = |words: &[OsString]| Cli::parse_from([&["rankwire".into()], words].concat()).command;
    let command = parse(&words);
    let Command::Run(run) = &command else { return Ok((command, Vec::new())) };
    let Some(path) = &run.app else {
        let programs = programs::split(&run.job.first, &run.command, &words)?;
        return Ok((command, programs));
    };
    let file = appfile::read(path, &run.job.first).map_err(Failure::usage)?;
    // Of an option that is given twice the last counts, which is the command line's.
    words.splice(1..1, file.job_options);
    Ok((parse(&words), file.programs))
}
