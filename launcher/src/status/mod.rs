//! `rankwire status`: the user's running jobs, and what the ranks of one are doing.

mod socket;
mod text;
mod view;

use std::process::ExitCode;

pub use socket::serve;
pub use view::{JobStatus, RankStatus};

use crate::cli::StatusArgs;
use crate::failure::Failure;
use crate::report;

pub fn show(args: &StatusArgs) -> Result<ExitCode, Failure> {
    let addresses = socket::find().map_err(|error| Failure::new(format!("cannot look for jobs: {error}")))?;
    let Some(wanted) = args.job else {
        // A launcher that is stopped keeps us waiting, so all are asked at once.
        let jobs: Vec<JobStatus> = std::thread::scope(|scope| {
            let asking: Vec<_> = addresses.iter().map(|address| scope.spawn(|| address.ask(false))).collect();
            asking.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect()
        });
        return report::write(if args.json {
            json(&serde_json::json!({ "jobs": jobs }))
        } else {
            text::jobs(&jobs)
        });
    };
    match addresses.iter().filter(|address| address.job == wanted).find_map(|address| address.ask(true)) {
        None => {
            Err(Failure::new(format!("you have no job {wanted} on this host; `rankwire status` lists yours")))
        }
        Some(job) if !job.answers => {
            Err(Failure::new(format!("job {wanted} does not answer; is it suspended?")))
        }
        Some(job) => report::write(if args.json { json(&job) } else { text::job(&job) }),
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("a status holds only plain data") + "\n"
}
