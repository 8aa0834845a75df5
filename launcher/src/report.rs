//! Results on the standard output, for people or for programs.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::failure::Failure;

pub fn print(report: &(impl Display + Serialize), json: bool) -> Result<ExitCode, Failure> {
    match json {
        true => {
            write(format_args!("{}\n", serde_json::to_string_pretty(report).expect("a report is plain data")))
        }
        false => write(report),
    }
}

/// A reader that stops early, such as `head`, is no error.
pub fn write(text: impl Display) -> Result<ExitCode, Failure> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
