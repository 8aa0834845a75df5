//! `rankwire status`.

use std::process::ExitCode;

use rankwire_diagnose::status;

use crate::cli::StatusArgs;
use crate::failure::Failure;
use crate::report;

pub fn show(args: &StatusArgs) -> Result<ExitCode, Failure> {
    let failed = |error| Failure::new(format!("cannot look for jobs: {error}"));
    let Some(wanted) = args.job else { return report::print(&status::jobs().map_err(failed)?, args.json) };
    match status::job(wanted).map_err(failed)? {
        None => {
            Err(Failure::new(format!("you have no job {wanted} on this host; `rankwire status` lists yours")))
        }
        Some(job) if !job.answers => {
            Err(Failure::new(format!("job {wanted} does not answer; is it suspended?")))
        }
        Some(job) => report::print(&job, args.json),
    }
}
