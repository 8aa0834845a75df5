//! Starting more processes, which the launcher makes a new world of the job.
//!
//! The parents and the children meet as a server and its client do, on a line that leads through the launcher.

use std::path::Path;

use rankwire_bootstrap::{FromRank, Program, Request};
use rankwire_p2p::{Call, Error, ErrorKind};

use crate::comm::Comm;
use crate::connection::gateway::Gateway;
use crate::connection::line::Line;
use crate::connection::meeting::Role;
use crate::connection::party::Party;
use crate::connection::tie::Connection;

impl Gateway {
    /// Starts the programs, and meets their processes with all ranks of `comm`. Only `root` calls `programs`.
    pub(crate) fn spawn(
        &self,
        (comm, root): (&Comm, i32),
        programs: impl FnOnce() -> Result<Vec<Program>, Error>,
        call: &Call,
    ) -> Result<Connection, Error> {
        let mut started = None;
        let line = || {
            let world = *started.insert(self.start(programs()?)?);
            Line::through_launcher(&self.worker, world, "cannot meet the spawned processes")
        };
        let met = Party::of(comm, root, line, call).and_then(|party| self.meet(party, Role::Parent, call));
        if let Some(world) = started {
            self.worker.tell_launcher(&if met.is_ok() {
                FromRank::Met { world }
            } else {
                FromRank::Abandons { world }
            });
        }
        met
    }

    /// Gives the new world's name.
    fn start(&self, mut programs: Vec<Program>) -> Result<u32, Error> {
        let invalid = |problem: &str| Error::new(ErrorKind::InvalidArgument, problem);
        for program in programs.iter_mut().filter(|program| !Path::new(&program.directory).is_absolute()) {
            let here = std::env::current_dir()
                .map_err(|cause| invalid(&format!("cannot find the working directory: {cause}")))?;
            program.directory = here.join(&program.directory).components().as_path().into();
        }
        let job = self.worker.roster.membership.job();
        let job = job.ok_or_else(|| invalid("a rank that is a thread of a local job cannot spawn"))?;
        self.worker.require_launcher(|| Ok(job.start_launcher()?))?;
        let name = self.worker.ask_launcher(Request::Spawn(programs))?;
        let damaged = |_| Error::new(ErrorKind::Launcher, "cannot understand the launcher");
        Ok(u32::from_le_bytes(name.try_into().map_err(damaged)?))
    }

    /// Meets the processes that spawned `world`, with all of its ranks.
    pub(crate) fn meet_parents(&self, world: &Comm) -> Result<Connection, Error> {
        let (worker, first, call) = (&self.worker, self.worker.roster.facts().first, &Call::named("init"));
        let line = || Line::through_launcher(worker, first, "cannot meet the parents");
        let parents = self.meet(Party::of(world, 0, line, call)?, Role::Child, call)?;
        worker.tell_launcher(&FromRank::Met { world: first });
        Ok(parents)
    }
}
