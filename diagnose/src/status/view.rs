//! A job's status. The fields are those of `--json`, which scripts rely on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hang::{self, Kind, Label, Snapshot, Standing};

/// Jobs, without their ranks.
#[derive(Serialize)]
pub struct JobList {
    pub(super) jobs: Vec<JobStatus>,
}

/// One job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobStatus {
    /// The launcher's process id.
    pub job: u32,
    /// Whether the launcher answered. If not, the rest is empty.
    pub answers: bool,
    /// The first program and its arguments.
    pub command: Vec<String>,
    /// The number of ranks.
    pub size: u32,
    /// The hosts that have ranks.
    pub hosts: Vec<String>,
    /// How long it has run.
    pub seconds: f64,
    /// Empty in a summary.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<RankStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not all ranks have called init.
    Starting,
    Waiting,
    Computing,
    /// It makes calls, none of which lasts.
    Running,
    NoAnswer,
    Finalized,
    Dead,
}

/// One rank of a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct RankStatus {
    pub(super) rank: u32,
    pub(super) host: String,
    state: State,
    /// How long it has been waiting or computing.
    seconds: Option<f64>,
    /// The state in words.
    pub(super) doing: String,
    #[serde(flatten)]
    pub(super) answer: Option<Answer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub pid: u32,
    pub waits: Vec<Wait>,
    pub posted: hang::Queue,
    pub unexpected: hang::Queue,
    pub links: Vec<Links>,
    pub modules: Vec<Module>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Wait {
    call: String,
    location: Option<String>,
    seconds: f64,
    operations: Vec<Operation>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Operation {
    kind: Kind,
    /// None for a wildcard.
    peer: Option<u32>,
    tag: Option<i32>,
    communicator: String,
    bytes: u64,
}

/// The peers that one module reaches in one way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Links {
    pub transport: String,
    pub resource: String,
    pub detail: Option<String>,
    pub peers: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Module {
    pub transport: String,
    pub resource: String,
    pub counters: BTreeMap<String, u64>,
}

impl RankStatus {
    /// `initialized` says that all ranks have called init.
    pub fn new(rank: u32, host: &str, standing: &Standing, initialized: bool) -> Self {
        let (state, seconds, doing) = match standing {
            Standing::Silent if initialized => (State::NoAnswer, None, "no answer".into()),
            Standing::Silent => (State::Starting, None, "starting; not all ranks have called init".into()),
            Standing::Finalized => (State::Finalized, None, "finalized".into()),
            Standing::Dead => (State::Dead, None, "ended without finalize".into()),
            Standing::Seen(it) => match (it.waits.first(), it.away) {
                (Some(wait), _) => (State::Waiting, Some(wait.seconds), hang::doing(it)),
                (None, Some(seconds)) => (State::Computing, Some(seconds), hang::doing(it)),
                (None, None) => (State::Running, None, hang::doing(it)),
            },
        };
        Self {
            rank,
            host: host.into(),
            state,
            seconds,
            doing,
            answer: standing.snapshot().and_then(Answer::new),
        }
    }
}

impl Answer {
    fn new(snapshot: &Snapshot) -> Option<Self> {
        let figures = snapshot.figures.as_ref()?;
        let operation = |it: &hang::Operation| Operation {
            kind: it.kind,
            peer: it.peers.only(),
            tag: if let Label::Tag(tag) = it.label { Some(tag) } else { None },
            communicator: it.communicator.clone(),
            bytes: it.bytes,
        };
        let wait = |it: &hang::Wait| Wait {
            call: it.call.clone(),
            location: it.location.clone(),
            seconds: it.seconds,
            operations: it.operations.iter().map(operation).collect(),
        };
        let links = |it: &hang::Transport| {
            let hang::ModuleFigures { transport, resource, .. } = figures.modules.get(it.module)?;
            let (transport, resource) = (transport.clone(), resource.clone());
            Some(Links { transport, resource, detail: it.detail.clone(), peers: it.peers.iter().collect() })
        };
        let module =
            |hang::ModuleFigures { transport, resource, counters }| Module { transport, resource, counters };
        Some(Self {
            pid: figures.pid,
            waits: snapshot.waits.iter().map(wait).collect(),
            posted: figures.posted,
            unexpected: figures.unexpected,
            links: figures.transports.iter().filter_map(links).collect(),
            modules: figures.modules.iter().cloned().map(module).collect(),
        })
    }
}
