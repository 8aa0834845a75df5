//! What a connector is for, and how long it waits.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rankwire_ptl::{Directory, LinkPolicy, Site};
use socket2::Socket;

/// How many unauthenticated peers may wait, beyond one for each rank of the job.
const SPARE_PENDING: usize = 64;

type Prepare = dyn Fn(&Socket, IpAddr) -> io::Result<()> + Send;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// One connection for each peer. The acceptor proves itself first, which saves a round trip.
    Link,
    /// Any number of clients, each of which proves itself first. The secret may be a phrase that a
    /// person chose, and a server that spoke first would give anyone a hash to test guesses against.
    Port { same_user: bool },
}

/// The settings of a [`Connector`](crate::Connector).
pub struct Options {
    pub(crate) directory: Arc<dyn Directory>,
    pub(crate) purpose: Purpose,
    /// The module's place among those of its transport.
    pub(crate) module: u16,
    pub(crate) pending_limit: usize,
    pub(crate) connect_timeout: Duration,
    pub(crate) dead_timeout: Duration,
    pub(crate) introduction: Vec<u8>,
    /// Where the module listens, for a peer that has to dial again.
    pub(crate) listening: Vec<u8>,
    /// With none, connections are in clear text, and links end with them.
    pub(crate) policy: Option<LinkPolicy>,
    pub(crate) prepare: Option<Box<Prepare>>,
}

impl Options {
    /// An address has `connect_timeout` to answer, and a dialler as long to prove itself. After that the
    /// other end may take any time, unless its kernel is silent for `dead_timeout`.
    pub fn new(site: &Site, connect_timeout: Duration, dead_timeout: Duration) -> Self {
        Self {
            directory: site.directory.clone(),
            purpose: Purpose::Link,
            module: 0,
            pending_limit: SPARE_PENDING + site.job_size as usize,
            connect_timeout,
            dead_timeout,
            introduction: Vec::new(),
            listening: Vec::new(),
            policy: None,
            prepare: None,
        }
    }

    /// Has `prepare` see each socket before it listens at an address or dials one. Accepted sockets
    /// inherit what it sets.
    pub fn preparing(self, prepare: impl Fn(&Socket, IpAddr) -> io::Result<()> + Send + 'static) -> Self {
        Self { prepare: Some(Box::new(prepare)), ..self }
    }

    /// Has connections encrypted, and links healed, where `policy` says so.
    pub fn following(self, policy: LinkPolicy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Has up to 255 bytes told to each peer that has proved itself, as an acceptor knows nothing else of a dialler.
    pub fn introducing(self, introduction: Vec<u8>) -> Self {
        assert!(introduction.len() <= u8::MAX.into(), "an introduction has {} bytes", introduction.len());
        Self { introduction, ..self }
    }

    /// The seconds between keepalive probes that suit a time-out.
    pub fn probe_seconds(dead_timeout: Duration) -> u16 {
        (dead_timeout.as_secs() / 5).clamp(1, 3600) as u16
    }
}
