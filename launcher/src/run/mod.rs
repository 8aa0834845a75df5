//! The launcher: plans a job, starts an agent on each host, and supervises them to the end.
//!
//! Small threads do the blocking reads and writes, and turn them into [`event`]s for the supervisor.

pub mod branch;
mod environment;
mod event;
mod files;
mod input;
mod line;
mod output;
mod parent;
mod plan;
mod probe;
mod route;
mod signals;
mod sink;
mod supervisor;
mod threads;
mod tree;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::cli::{JobArgs, ProgramRequest};
use crate::failure::Failure;
use plan::Plan;
pub use probe::{MACHINE_FLAG, describe_machine};

pub fn launch(job: &JobArgs, programs: Vec<ProgramRequest>) -> Result<ExitCode, Failure> {
    let plan = Plan::new(job, programs)?;
    if !job.borrowed.mca.is_empty() {
        let _ = writeln!(io::stderr(), "rankwire: ignoring --mca, which is Open MPI's; see --ptl and --set");
    }
    if job.dry_run {
        return crate::report::write(plan.listing(job).map_err(Failure::usage)?);
    }
    supervisor::supervise(job, plan).map(ExitCode::from)
}
