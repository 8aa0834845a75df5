//! Open MPI's `--app` and Hydra's `-configfile`: a program on each line, after its options.

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser};

use super::args::{JobArgs, ProgramArgs};
use super::programs::{LaterProgram, ProgramRequest, cause};
use super::spelling::{self, Spelled};
use crate::text_file;

#[derive(Parser)]
#[command(name = "", no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct JobOptions {
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Default)]
pub struct AppFile {
    /// The words of the options that are for the whole job.
    pub job_options: Vec<OsString>,
    pub programs: Vec<ProgramRequest>,
}

/// The command line's `defaults` hold for each program.
pub fn read(path: &Path, defaults: &ProgramArgs) -> Result<AppFile, String> {
    let text = text_file::text(&text_file::read(path, "file of programs")?);
    let (mut file, mut joined, name) = (AppFile::default(), String::new(), path.display());
    // The empty line ends a last one that is continued.
    for (index, line) in text.lines().chain([""]).map(str::trim).enumerate() {
        if line.starts_with('#') || line.starts_with("//") {
            continue;
        }
        joined.push_str(line.strip_suffix('\\').unwrap_or(line));
        if line.ends_with('\\') {
            joined.push(' ');
        } else {
            file.add_line(&std::mem::take(&mut joined))
                .map_err(|cause| format!("{name}:{}: {cause}", index + 1))?;
        }
    }
    for ProgramRequest { options, .. } in &mut file.programs {
        options.ranks = options.ranks.or(defaults.ranks);
        options.env.splice(..0, defaults.env.iter().cloned());
    }
    if file.programs.is_empty() { Err(format!("{name}: the file names no program")) } else { Ok(file) }
}

impl AppFile {
    fn add_line(&mut self, line: &str) -> Result<(), String> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        if words.iter().any(|word| word.contains(['\0', char::REPLACEMENT_CHARACTER])) {
            return Err("the line is not text; save the file as UTF-8".into());
        }
        let mut words: Vec<OsString> = words.into_iter().map(Into::into).collect();
        while !words.is_empty() {
            let (options, command) = spelling::split(&JobOptions::command(), words);
            let mut own = self.keep_job_options(options, command.is_empty())?;
            if command.is_empty() {
                break;
            }
            own.extend(command);
            let later = LaterProgram::try_parse_from(&own).map_err(|error| cause(&error))?;
            let (program, rest) = ProgramRequest::take(later.options, &later.command, &own)?;
            self.programs.push(program);
            words = rest.unwrap_or_default().to_vec();
        }
        Ok(())
    }

    /// Gives back the words of those that are the program's own. With no program, all are the job's.
    fn keep_job_options(&mut self, options: Vec<Spelled>, no_program: bool) -> Result<Vec<OsString>, String> {
        let (syntax, mut own) = (LaterProgram::command(), Vec::new());
        for Spelled { id, words } in options {
            let is_own = syntax.get_arguments().any(|option| *option.get_id() == id);
            if is_own && !no_program {
                own.extend(words);
            } else if is_own && (id == "ranks" || id == "env" || !self.programs.is_empty()) {
                return Err(format!("a program must follow {:?}", words[0]));
            } else if !self.job_options.windows(words.len()).any(|known| known == words) {
                if !self.programs.is_empty() && id != "genv" {
                    return Err(format!(
                        "{:?} is for the whole job, so it goes before the first program",
                        words[0]
                    ));
                }
                JobOptions::try_parse_from(&words).map_err(|error| cause(&error))?;
                self.job_options.extend(words);
            }
        }
        Ok(own)
    }
}
