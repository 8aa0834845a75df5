//! What a rank says about itself. Ranks are those of the job throughout: spawned ones follow the first world's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ranks::Ranks;

/// A rank's state at one instant. Lists of operations may be cut short; the rest is complete.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The rank's monotonic clock, in nanoseconds.
    pub clock: u64,
    /// One for each thread that is blocked in the library.
    pub waits: Vec<Wait>,
    /// For how many seconds the program has made no call, if it has stopped making any.
    pub away: Option<f64>,
    /// Every rank that could end one of the waits, or advance a future.
    pub needs: Ranks,
    /// Why the rank may go on without any of those.
    pub doubt: Option<Doubt>,
    /// What futures and non-blocking collectives wait for.
    pub background: Vec<Operation>,
    /// Other requests that are not done.
    pub pending: Vec<Operation>,
    /// Messages that no receive has matched.
    pub held: Vec<Operation>,
    /// The epochs that it has open on windows, each in words that follow its name.
    pub epochs: Vec<String>,
    /// In the order of their peers.
    pub links: Vec<Link>,
    /// The parameter `hang.warn_after` in seconds, unless it is 0.
    pub warn_after: Option<f64>,
    /// Present if they were asked for.
    pub figures: Option<Figures>,
}

/// A thread that is blocked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Tells it from every other wait of this rank.
    pub serial: u64,
    /// The kernel's id of the thread.
    pub thread: u32,
    /// The function, as the program knows it.
    pub call: String,
    /// The caller's file and line.
    pub location: Option<String>,
    /// How long it has lasted.
    pub seconds: f64,
    /// Any one of these ends it.
    pub operations: Vec<Operation>,
}

/// Why a rank that waits is no part of a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    /// Something that it waits for has been matched, or is on its way out.
    Moving,
    /// A wait has a deadline.
    Deadline,
    /// It listens for other programs, or waits for one.
    Outside,
    /// It has threads that are not blocked in the library, and may call it.
    Threads,
    /// It waits for any rank of a communicator that it has freed.
    Freed,
    /// The parameter `hang.detect` is off.
    Disabled,
}

/// A request, or a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// What it does.
    pub kind: Kind,
    /// The other end, or all that could be. Empty for another program.
    pub peers: Ranks,
    /// Its tag, or its collective.
    pub label: Label,
    /// A name on which all members agree.
    pub communicator: String,
    /// The length of the buffer or the message.
    pub bytes: u64,
    /// For a standard send, why it was not buffered.
    pub buffering: Option<Buffering>,
}

/// What an [`Operation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Sends.
    Send,
    /// Receives.
    Receive,
    /// Waits for a message, without a buffer.
    Probe,
    /// Is a message that has arrived.
    Message,
    /// Waits until peers have all that was sent to them.
    Goodbye,
    /// Stands for work in the background, such as a non-blocking collective.
    Task,
    /// Is described by its label alone, as a wait for a lock is.
    Described,
}

/// What a message is matched by, beside its sender and communicator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Label {
    /// The program's tag.
    Tag(i32),
    /// The wildcard.
    AnyTag,
    /// Nothing is matched. These say what it is.
    Words(String),
    /// A step of a collective.
    Collective {
        /// Such as "barrier".
        name: String,
        /// Its place among the communicator's collectives, from 1.
        number: Option<u32>,
    },
}

/// Why a standard send waits for its receive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Buffering {
    /// It is longer than a limit.
    Limit {
        /// The limit.
        bytes: u64,
        /// The parameter that sets it, if any does.
        parameter: Option<String>,
    },
    /// The receiver has no room for more messages.
    Budget,
    /// `--strict` is on.
    Strict,
}

/// A rank's dealings with one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The peer.
    pub peer: u32,
    /// The frames sent to it.
    pub sent: u64,
    /// The frames handled from it.
    pub handled: u64,
    /// A frame waits to leave, or a matched transfer is under way.
    pub busy: bool,
    /// The peer has said goodbye or is lost, so that no new message can come from it.
    pub closed: bool,
}

/// What `rankwire status` shows beside the waits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figures {
    /// The rank's process.
    pub pid: u32,
    /// Receives that wait for a message.
    pub posted: Queue,
    /// Messages that wait for a receive.
    pub unexpected: Queue,
    /// The links that are up, by what carries them.
    pub transports: Vec<Transport>,
    /// Each module that is open.
    pub modules: Vec<ModuleFigures>,
}

/// The length of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    /// Now.
    pub depth: u64,
    /// At its greatest.
    pub peak: u64,
}

/// The peers that one module reaches in one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transport {
    /// An index into [`Figures::modules`].
    pub module: usize,
    /// Such as "single copy".
    pub detail: Option<String>,
    /// Those from the job's size up are other programs.
    pub peers: Ranks,
}

/// One open resource of a transport.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleFigures {
    /// Such as "tcp".
    pub transport: String,
    /// Its interface, port or provider.
    pub resource: String,
    /// Its counters by name.
    pub counters: BTreeMap<String, u64>,
}

impl Snapshot {
    /// Its dealings with `peer`, which may be none.
    pub fn link(&self, peer: u32) -> Link {
        let found = self.links.binary_search_by_key(&peer, |link| link.peer);
        found.map_or(Link { peer, ..Link::default() }, |index| self.links[index])
    }

    /// Whether both show the very same waits, which have then lasted from one to the other.
    pub fn has_same_waits(&self, other: &Self) -> bool {
        self.waits.iter().map(|wait| wait.serial).eq(other.waits.iter().map(|wait| wait.serial))
    }

    /// Whether a proof could tell the two apart.
    pub fn differs(&self, other: &Self) -> bool {
        !self.has_same_waits(other)
            || (&self.needs, self.doubt, &self.links) != (&other.needs, other.doubt, &other.links)
    }

    /// What its waits and its background work wait for.
    pub(super) fn awaited(&self) -> impl Iterator<Item = &Operation> {
        self.waits.iter().flat_map(|wait| &wait.operations).chain(&self.background)
    }
}
