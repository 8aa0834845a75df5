//! What the launcher and an agent say to each other.
//!
//! The agent starts with its [`greeting`] on a line of its own, so that a login banner before it can be
//! skipped. Frames follow in both directions. Credit bounds input and output, so each end always reads,
//! and a blocked terminal never holds back the news of a failure.
//!
//! In a job of many hosts, *branches* stand between them. A branch greets like an agent, takes [`ToBranch`] and
//! gives [`Report`]s.

use std::ffi::OsString;
use std::ops::Range;
use std::time::Duration;

use rankwire_bootstrap::{Identity, frame};
use rankwire_diagnose::verdict::Ending;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::placement::Binding;

pub const GREETING_PREFIX: &str = "rankwire-agent ";

/// The argument that makes the command a branch.
pub const BRANCH_FLAG: &str = "--branch";

/// How often each end says that it lives. Silence is counted in beats, not by the clock, so that a
/// job survives being suspended as a whole.
pub const BEAT: Duration = Duration::from_secs(1);

/// After this many beats without a word, the launcher usually takes another host for dead. Agents wait twice as long.
pub const HOST_TIMEOUT: u32 = 15;

/// How many bytes of one rank's stream may be on their way to the launcher's own.
pub const OUTPUT_WINDOW: usize = 256 << 10;

pub fn greeting() -> String {
    format!("{GREETING_PREFIX}{}", env!("CARGO_PKG_VERSION"))
}

/// Entries of PMI's key-value store.
pub type Pairs = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
pub enum ToAgent {
    Start(Box<Assignment>),
    /// Bytes for rank 0. None at all mean the end of the input.
    Input(Vec<u8>),
    /// This many bytes of a stream have been written.
    OutputCredit {
        rank: u32,
        stream: Stream,
        bytes: usize,
    },
    Pairs(Pairs),
    /// Every rank is in the barrier, and all their pairs have been sent.
    BarrierOut,
    /// A frame for the control channel of one rank, or of all.
    Control {
        rank: Option<u32>,
        frame: Vec<u8>,
    },
    Signal(i32),
    /// Pass this signal on, and kill what is left after the grace period.
    End(i32),
    Beat,
}

#[derive(Serialize, Deserialize)]
pub enum FromAgent {
    /// The first message. Agents with equal values share their cores.
    Hello {
        cores: ([u8; 16], Vec<usize>),
    },
    Output {
        rank: u32,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// Rank 0 has read this many more bytes of the last [`ToAgent::Input`].
    InputRead(usize),
    Pairs(Pairs),
    /// The first rank on this host has entered the barrier.
    BarrierBegun,
    /// The last one has, and their pairs have been sent.
    BarrierIn,
    /// Bytes from a rank's control channel.
    Control {
        rank: u32,
        bytes: Vec<u8>,
    },
    /// Sent once for each rank, after all that the rank wrote.
    Ended {
        rank: u32,
        ending: Ending,
    },
    /// The agent cannot go on, and ends its ranks.
    Failed(Failure),
    /// The agent got this signal, and ends its ranks.
    Signalled(i32),
    /// These ranks have outlasted the grace period after this signal, and are killed.
    Overdue {
        ranks: Vec<u32>,
        signal: i32,
    },
    /// Other jobs have ranks bound to these CPUs too.
    SharedCpus(Vec<u32>),
    /// For `--report-bindings`: a rank's CPUs, or none if it is not bound.
    Bound {
        rank: u32,
        cpus: Vec<usize>,
    },
    /// This rank runs on the library of another MPI.
    ForeignLibrary(u32),
    Beat,
}

/// A message from an agent as it travels. The newline after it flushes `srun`, which forwards whole lines.
pub type Terminated<Message = FromAgent> = (Message, u8);

#[derive(Serialize, Deserialize)]
pub enum ToBranch {
    /// The first message: start the agent of `site` on this host, and those `below` on theirs.
    Grow { site: usize, below: Vec<Target>, growth: Growth },
    /// A [`ToAgent`] for the agent of one site, or for all that have answered.
    Pass { site: Option<usize>, frame: Vec<u8> },
    /// Close the line to this site's agent.
    Close(usize),
}

/// News of the agent of a site.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Said(usize, FromAgent),
    /// Its line has closed, for this reason.
    Closed(usize, String),
}

/// A site that is reached by a login.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub site: usize,
    pub host: String,
    /// The command that logs in.
    pub shell: Vec<String>,
}

/// How agents are started from each host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Growth {
    /// The most logins that one host makes, or 0 for no limit.
    pub fan_out: usize,
    pub agent_path: OsString,
    /// How long a branch waits for a host, before it leaves that to the launcher.
    pub patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// One host's share of a world: of the ranks that the job starts with, or of those of one spawn.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub identity: Identity,
    /// The world's ranks in the job, by which all messages name them.
    pub world: Range<u32>,
    /// How many ranks the job has room for.
    pub slots: u32,
    pub host: String,
    /// Whether the line to the launcher can fail without closing.
    pub remote: bool,
    /// The job's [`HOST_TIMEOUT`].
    pub host_timeout: u32,
    /// Each rank in order, with the index of its program.
    pub ranks: Vec<(u32, usize)>,
    pub programs: Vec<Program>,
    /// Variables to set over the agent's own.
    pub environment: Vec<(OsString, OsString)>,
    /// How long ranks have between the signal that ends the job and SIGKILL.
    pub grace: Duration,
    pub hardware: Hardware,
    /// Whether programs get our libraries in place of their own.
    pub swap: bool,
    /// Whether each rank leads a session, and not only a process group.
    pub own_sessions: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub executable: Executable,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    /// Where to look for the executable before `PATH`.
    pub path: Option<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Executable {
    Named(OsString),
    /// The `rankwire` command, wherever it is on that host.
    Rankwire,
}

/// How a host's CPUs and devices go to its ranks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hardware {
    pub binding: Option<Binding>,
    /// How many ranks of other agents come before this one's on the same cores.
    pub ranks_before: usize,
    pub report_bindings: bool,
    /// A hostfile's `ifhn=`.
    pub interface: Option<String>,
    /// The GPUs of each of Slurm's tasks there, which the ranks take in turn.
    pub gpus: Vec<String>,
}

/// Splits pairs into few messages, which stay far below the limit on a frame.
pub fn batches(pairs: &Pairs) -> impl Iterator<Item = Pairs> {
    let longest = pairs.iter().map(|(key, value)| key.len() + value.len()).max().unwrap_or(0);
    pairs.chunks(frame::MAX_LEN / 4 / (longest + 4)).map(<[_]>::to_vec)
}
