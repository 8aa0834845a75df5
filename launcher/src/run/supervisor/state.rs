//! What the supervisor knows of a job.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use nix::sys::signal::Signal;
use rankwire_bootstrap::{Identity, frame};
use rankwire_diagnose::hang::Inquiry;
use rankwire_diagnose::joins::Joins;
use rankwire_diagnose::stack::Stacks;
use rankwire_diagnose::status::RankStatus;
use rankwire_diagnose::trace::Trace;
use rankwire_diagnose::verdict::{Ending, Verdict};

use crate::cli::JobArgs;
use crate::protocol::{Pairs, Stream, ToAgent};
use crate::run::event::Event;
use crate::run::line::Line;
use crate::run::plan::Plan;
use crate::run::sink::Sinks;

/// Why the ranks are asked what they do.
pub enum Purpose {
    Status(Sender<Vec<RankStatus>>),
    /// The job ends with this signal, after the picture if one is to be shown.
    End {
        signal: Signal,
        shown: bool,
    },
}

pub struct Agent {
    /// `None` once it has closed.
    pub line: Option<Line>,
    /// What its hello said.
    pub cores: Option<([u8; 16], Vec<usize>)>,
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

pub struct Supervisor<'a> {
    pub job: &'a JobArgs,
    pub plan: &'a Plan,
    pub identity: Identity,
    pub events: Sender<Event>,
    pub sinks: Sinks,
    /// One for each of the plan's sites.
    pub agents: Vec<Agent>,
    pub ranks: Vec<Rank>,
    pub input_credit: Option<Sender<()>>,
    pub unreturned_credit: HashMap<(u32, Stream), usize>,
    pub barrier: Barrier,
    pub verdict: Verdict,
    pub inquiry: Inquiry<Purpose>,
    pub stacks: Stacks,
    pub joins: Joins,
    /// Each rank that keeps the loss of a peer from its program, and that peer.
    pub witnesses: Vec<(u32, u32)>,
    pub trace: Option<Trace>,
    /// The first rank to go, and how, unless it went with its host. No barrier can complete after that.
    pub first_ended: Option<(u32, Option<Ending>)>,
    /// The exit code of the first failure.
    pub code: Option<u8>,
    /// Whether the agents have their assignments.
    pub started: bool,
    /// Whether they have been told to end the job. What fails after that is a consequence.
    pub ending: bool,
    pub signalled: bool,
    /// Whether a rank has been found on the library of another MPI.
    pub saw_foreign_library: bool,
    pub began: Instant,
    pub next_beat: Instant,
    pub timeout_at: Option<Instant>,
    /// When to give up on output that nobody reads, after a signal or a time-out.
    pub leave_at: Option<Instant>,
}

impl Supervisor<'_> {
    pub fn send(&self, site: usize, message: &ToAgent) {
        if let Some(line) = &self.agents[site].line {
            line.send(message);
        }
    }

    /// Sends to each agent that has said hello. Before that, a login script might read the bytes.
    pub fn broadcast(&self, message: &ToAgent) {
        let frame: Arc<[u8]> = frame::encode(message).into();
        let greeted = self.agents.iter().filter(|agent| agent.cores.is_some());
        greeted.filter_map(|agent| agent.line.as_ref()).for_each(|line| line.send_frame(frame.clone()));
    }
}
