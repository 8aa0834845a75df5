//! `rankwire ring`: a job that passes checked messages around all of its ranks.

mod laps;
mod summary;
mod timestamps;

use std::process::ExitCode;

use rankwire_runtime::{Call, Instance, Options};

use crate::cli::{ProgramRequest, RingArgs, RingOptions};
use crate::failure::Failure;
use crate::protocol::Executable;
use crate::{report, run};
use laps::Ring;
use summary::{Member, Summary};

/// The sizes of the messages, in bytes: one or more for each protocol.
const SIZES: [usize; 6] = [0, 8, 1 << 10, 16 << 10, 256 << 10, 4 << 20];

/// Starts the job, whose ranks are this command again.
pub fn launch(args: &RingArgs) -> Result<ExitCode, Failure> {
    let mut arguments = vec!["ring-rank".into()];
    arguments.extend(args.options.json.then(|| "--json".into()));
    arguments.extend(args.options.timestamps.then(|| "--timestamps".into()));
    let program =
        ProgramRequest { options: args.job.first.own(), executable: Executable::Rankwire, arguments };
    run::launch(&args.job, vec![program])
}

/// One rank of that job.
pub fn take_part(options: &RingOptions) -> Result<ExitCode, Failure> {
    let mut settings = Options::default();
    if options.timestamps {
        timestamps::enable(&mut settings);
    }
    let world = Instance::start(&settings)?;
    let ring = Ring::new(world.comm());
    let messages = SIZES.into_iter().map(|bytes| ring.measure(bytes)).collect::<Result<_, _>>()?;
    let hops = if options.timestamps { timestamps::measure(&world, &ring)? } else { None };
    let members = ring.gather(&Member::describe(&world, ring.next))?;
    world.release(&Call::named("finalize"))?;
    match members {
        Some(members) => report::print(&Summary::new(members, messages, hops), options.json),
        None => Ok(ExitCode::SUCCESS),
    }
}
