//! A job's status. The fields are those of `--json`, which scripts rely on.

use std::collections::BTreeMap;

use rankwire_bootstrap::explain::{self, Kind, Label, Snapshot, Standing};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobStatus {
    /// The launcher's process id.
    pub job: u32,
    /// Whether the launcher answered. If not, the rest is empty.
    pub answers: bool,
    pub command: Vec<String>,
    pub size: u32,
    pub hosts: Vec<String>,
    pub seconds: f64,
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

#[derive(Clone, Serialize, Deserialize)]
pub struct RankStatus {
    pub rank: u32,
    pub host: String,
    pub state: State,
    /// How long it has been waiting or computing.
    pub seconds: Option<f64>,
    /// The state in words.
    pub doing: String,
    #[serde(flatten)]
    pub answer: Option<Answer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub pid: u32,
    pub waits: Vec<Wait>,
    pub posted: explain::Queue,
    pub unexpected: explain::Queue,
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
    pub fn new(rank: u32, host: &str, standing: &Standing, initialized: bool) -> Self {
        let (state, seconds, doing) = match standing {
            Standing::Silent if initialized => (State::NoAnswer, None, "no answer".into()),
            Standing::Silent => (State::Starting, None, "starting; not all ranks have called init".into()),
            Standing::Finalized => (State::Finalized, None, "finalized".into()),
            Standing::Dead => (State::Dead, None, "ended without finalize".into()),
            Standing::Seen(it) => match (it.waits.first(), it.away) {
                (Some(wait), _) => (State::Waiting, Some(wait.seconds), explain::doing(it)),
                (None, Some(seconds)) => (State::Computing, Some(seconds), explain::doing(it)),
                (None, None) => (State::Running, None, explain::doing(it)),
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
        let operation = |it: &explain::Operation| Operation {
            kind: it.kind,
            peer: it.peers.only(),
            tag: if let Label::Tag(tag) = it.label { Some(tag) } else { None },
            communicator: it.communicator.clone(),
            bytes: it.bytes,
        };
        let wait = |it: &explain::Wait| Wait {
            call: it.call.clone(),
            location: it.location.clone(),
            seconds: it.seconds,
            operations: it.operations.iter().map(operation).collect(),
        };
        let links = |it: &explain::Transport| {
            let explain::ModuleFigures { transport, resource, .. } = figures.modules.get(it.module)?;
            let (transport, resource) = (transport.clone(), resource.clone());
            Some(Links { transport, resource, detail: it.detail.clone(), peers: it.peers.iter().collect() })
        };
        let module = |explain::ModuleFigures { transport, resource, counters }| Module {
            transport,
            resource,
            counters,
        };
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
