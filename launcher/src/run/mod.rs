//! The launcher: plans a job, starts an agent on each host, and supervises them to the end.
//!
//! Small threads do the blocking reads and writes, and turn them into [`Event`]s for the supervisor.

mod environment;
mod input;
mod line;
mod output;
mod plan;
mod route;
mod signals;
mod sink;
mod supervisor;
mod trace;
mod verdict;

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::process::ExitCode;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;

use crate::cli::{JobArgs, ProgramRequest};
use crate::failure::Failure;
use crate::protocol::{FromAgent, Stream};
use plan::Plan;

enum Event {
    /// A message from the agent on the host with this index.
    Agent(usize, FromAgent),
    /// The line to that agent has closed, for this reason.
    Closed(usize, String),
    /// A chunk of standard input; an empty one at its end.
    Input(Vec<u8>),
    /// One piece of output has been written, and with it these bytes of ranks.
    Written(Stream, output::Credits),
    WriteFailed(Stream, io::Error),
    Signal(Signal),
    /// `rankwire status` asks what the ranks are doing.
    Status(std::sync::mpsc::Sender<Vec<crate::status::RankStatus>>),
}

pub fn launch(job: &JobArgs, programs: Vec<ProgramRequest>) -> Result<ExitCode, Failure> {
    let plan = Plan::new(job, programs)?;
    if !job.borrowed.mca.is_empty() {
        let _ = writeln!(io::stderr(), "rankwire: ignoring --mca, which is Open MPI's; see --ptl and --set");
    }
    if job.dry_run {
        let lines = (0..plan.size()).map(|rank| format!("{rank} {}\n", plan.host_of(rank).name));
        return crate::report::write(lines.collect::<String>());
    }
    supervisor::supervise(job, &plan).map(ExitCode::from)
}

fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(256 << 10).spawn(work).map(drop)
}

/// Repeats a read or a write on a standard stream that another process has made non-blocking.
fn blocking<T>(fd: BorrowedFd, ready: PollFlags, mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EAGAIN) => _ = poll(&mut [PollFd::new(fd, ready)], PollTimeout::NONE),
            Err(Errno::EINTR) => {}
            outcome => return outcome,
        }
    }
}
