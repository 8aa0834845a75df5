//! The programs of a job, which a lone `:` separates.

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use super::args::ProgramArgs;
use super::spelling;
use crate::failure::Failure;
use crate::protocol::Executable;

pub const COLON_ADVICE: &str = "If the `:` is an argument, put `--` before the program.";

/// What follows a `:` on the command line.
#[derive(Parser)]
#[command(name = "rankwire run ... :", no_binary_name = true, disable_help_flag = true)]
pub struct LaterProgram {
    #[command(flatten)]
    pub options: ProgramArgs,
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

/// One program of a job, as the user asked for it.
pub struct ProgramRequest {
    pub options: ProgramArgs,
    pub executable: Executable,
    pub arguments: Vec<OsString>,
}

impl ProgramRequest {
    /// Takes a program from the start of `command`, which is the end of `words`, and gives what follows its `:`.
    /// A program after `--` takes all the words that are left.
    pub(super) fn take<'a>(
        options: ProgramArgs,
        command: &'a [OsString],
        words: &[OsString],
    ) -> Result<(Self, Option<&'a [OsString]>), String> {
        let verbatim = words.iter().rev().nth(command.len()).is_some_and(|word| word == "--");
        let end = command.iter().position(|word| word == ":" && !verbatim).unwrap_or(command.len());
        let (name, arguments) = command[..end].split_first().ok_or("a program is missing before a `:`")?;
        let program =
            Self { options, executable: Executable::Named(name.clone()), arguments: arguments.to_vec() };
        Ok((program, command.get(end + 1..)))
    }
}

/// Splits `command`, which is the end of the command line's `words`.
pub fn split(
    first: &ProgramArgs,
    command: &[OsString],
    words: &[OsString],
) -> Result<Vec<ProgramRequest>, Failure> {
    let syntax = LaterProgram::command();
    let (mut later, mut programs) =
        (LaterProgram { options: first.own(), command: command.to_vec() }, Vec::new());
    loop {
        let (program, rest) =
            ProgramRequest::take(later.options, &later.command, words).map_err(Failure::usage)?;
        programs.push(program);
        let Some(rest) = rest else { return Ok(programs) };
        later =
            LaterProgram::try_parse_from(spelling::translate(&syntax, rest.to_vec())).map_err(|error| {
                let cause = cause(&error);
                Failure::usage(format!(
                    "after `:`, {cause}\nOptions of the whole job go before the first program. {COLON_ADVICE}"
                ))
            })?;
    }
}

/// The parser's complaint, without its advice.
pub fn cause(error: &clap::Error) -> String {
    error.to_string().split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").into()
}
