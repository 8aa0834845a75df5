//! What the supervisor knows of a job.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::signal::Signal;
use rankwire_bootstrap::{Identity, Names, frame};
use rankwire_diagnose::hang::Inquiry;
use rankwire_diagnose::joins::Joins;
use rankwire_diagnose::stack::Stacks;
use rankwire_diagnose::status::{JobStatus, RankStatus};
use rankwire_diagnose::trace::Trace;
use rankwire_diagnose::verdict::{Ending, Verdict};

use crate::cli::JobArgs;
use crate::protocol::{Pairs, Stream, ToAgent};
use crate::run::event::Event;
use crate::run::files::Files;
use crate::run::input::Input;
use crate::run::plan::Plan;
use crate::run::sink::Sinks;
use crate::run::tree::Tree;

/// Why the ranks are asked what they do.
pub enum Purpose {
    Status(Sender<Vec<RankStatus>>),
    /// The job ends with this signal, after the picture if one is to be shown.
    End {
        signal: Signal,
        shown: bool,
    },
}

#[derive(Default)]
pub struct Agent {
    /// What its hello said.
    pub cores: Option<([u8; 16], Vec<usize>)>,
    /// When it was started.
    pub contacted: Option<Instant>,
    pub silent_beats: u32,
}

#[derive(Default)]
pub struct Rank {
    pub control: frame::Decoder,
    pub ended: bool,
}

#[derive(Default)]
pub struct Barrier {
    pub begun: bool,
    pub agents_in: usize,
    pub pairs: Pairs,
}

/// A rank that waits for an answer, and its request's ticket.
#[derive(Clone, Copy)]
pub struct Asker {
    pub rank: u32,
    pub ticket: u64,
}

#[derive(Default)]
pub enum Stage {
    /// It was spawned, and has yet to meet its parents. One side may wait with bytes for the other.
    Meeting { waiting: Option<(Asker, Vec<u8>)> },
    #[default]
    Running,
    /// It was ended before it had met them. Nothing that its ranks do concerns the job.
    Abandoned { cause: String },
}

/// How far one of the plan's worlds has come.
#[derive(Default)]
pub struct World {
    /// The rank that spawned it.
    pub parent: Option<u32>,
    pub stage: Stage,
    /// How many of its agents have said hello.
    pub answered: usize,
    /// Whether its agents have their assignments.
    pub started: bool,
    /// Whether all of its ranks have called init.
    pub initialized: bool,
    pub barrier: Barrier,
    pub joins: Joins,
    /// The first rank to go, and how, unless it went with its host. No barrier can complete after that.
    pub first_ended: Option<(u32, Option<Ending>)>,
}

impl World {
    pub fn spawned_by(parent: u32) -> Self {
        Self { parent: Some(parent), stage: Stage::Meeting { waiting: None }, ..Self::default() }
    }

    pub fn is_abandoned(&self) -> bool {
        matches!(self.stage, Stage::Abandoned { .. })
    }
}

pub struct Supervisor<'a> {
    pub job: &'a JobArgs,
    pub plan: Plan,
    pub own_path: PathBuf,
    /// One for each of the plan's.
    pub worlds: Vec<World>,
    pub identity: Identity,
    pub events: Sender<Event>,
    pub sinks: Sinks,
    /// One for each of the plan's sites.
    pub agents: Vec<Agent>,
    /// The lines that lead to them.
    pub tree: Tree,
    pub ranks: Vec<Rank>,
    pub input: Option<Input>,
    pub files: Option<Files>,
    pub unreturned_credit: HashMap<(u32, Stream), usize>,
    pub names: Arc<Names>,
    /// What `rankwire status` shows with no question to the ranks.
    pub summary: Arc<Mutex<JobStatus>>,
    pub verdict: Verdict,
    pub inquiry: Inquiry<Purpose>,
    pub stacks: Stacks,
    /// Each rank that keeps the loss of a peer from its program, and that peer.
    pub witnesses: Vec<(u32, u32)>,
    pub mentioned_adapter: bool,
    pub trace: Option<Trace>,
    /// The exit code of the first failure.
    pub code: Option<u8>,
    /// Whether the agents have been told to end the job. What fails after that is a consequence.
    pub ending: bool,
    pub signalled: bool,
    /// Whether a rank has been found on the library of another MPI.
    pub saw_foreign_library: bool,
    /// Whether a branch has waited in vain for a host.
    pub saw_slow_branch: bool,
    /// Whether the user has been told that a link has healed.
    pub saw_healing: bool,
    pub next_beat: Instant,
    pub timeout_at: Option<Instant>,
    /// When to give up on output that nobody reads, after a signal or a time-out.
    pub leave_at: Option<Instant>,
}

impl Supervisor<'_> {
    pub fn send(&self, site: usize, message: &ToAgent) {
        self.tree.send(site, frame::encode(message));
    }

    /// Sends to each agent that has answered.
    pub fn broadcast(&self, message: &ToAgent) {
        self.tree.broadcast(.., frame::encode(message));
    }

    /// The same for the sites of whole worlds. No line leads to two worlds.
    pub fn send_to_all(&self, sites: Range<usize>, message: &ToAgent) {
        self.tree.broadcast(sites, frame::encode(message));
    }
}
