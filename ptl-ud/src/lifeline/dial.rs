//! The attempts to reach one peer.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rankwire_ptl::{Error, Peer};

use super::line::Fault;

/// How often a dialler that is dropped during the handshake dials again.
const REDIALS: u32 = 8;

pub(super) struct Dial {
    pub peer: Arc<Peer>,
    /// The connection of the attempt that is under way.
    pub line: Option<usize>,
    /// When to make the next attempt, in place of any that is under way.
    pub deadline: Option<Instant>,
    addresses: VecDeque<SocketAddr>,
    redials: u32,
    causes: Vec<String>,
}

impl Dial {
    pub fn new(peer: Arc<Peer>, addresses: Vec<SocketAddr>) -> Self {
        Self { peer, line: None, deadline: None, addresses: addresses.into(), redials: 0, causes: Vec::new() }
    }

    /// The address to try, or why none is left.
    pub fn address(&self, component: &str) -> Result<SocketAddr, Error> {
        self.addresses.front().copied().ok_or_else(|| {
            let causes = self.causes.join("; ");
            Error::new(format!("{causes}; choose an interface with --set {component}.if_include=..."))
        })
    }

    pub fn has_alternative(&self) -> bool {
        self.addresses.len() > 1
    }

    /// Notes how an attempt ended, and moves on to the next address unless this one deserves another.
    pub fn failed(&mut self, fault: Fault) {
        let cause = match fault {
            Fault::Dropped if self.redials < REDIALS => return self.redials += 1,
            Fault::Dropped => Error::new("it closes the connection during the handshake"),
            Fault::Failed(cause) => cause,
        };
        self.causes.extend(self.addresses.pop_front().map(|address| format!("TCP to {address}: {cause}")));
    }
}
