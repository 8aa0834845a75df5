//! What carries datagrams, with no promise that they arrive.

use std::net::IpAddr;
use std::os::fd::BorrowedFd;

use rankwire_ptl::{Clock, Counter, Error};

use crate::protocol::Limits;

/// The most datagrams that are sent or received in one call.
pub(crate) const BATCH: usize = 32;

/// A datagram, in pieces.
pub(crate) type Parts<'a> = [&'a [u8]; 3];

/// What the TCP connection to a peer has learned of the way there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IpPath {
    pub local: IpAddr,
    pub remote: IpAddr,
    /// The longest TCP segment, which both ends and any router that clamps it have had a say in.
    pub mss: u32,
}

/// When a completion happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub nanos: u64,
    pub clock: Clock,
}

impl Stamp {
    /// Now, on `CLOCK_MONOTONIC`.
    pub fn software() -> Self {
        let now = nix::time::ClockId::CLOCK_MONOTONIC.now().map(std::time::Duration::from);
        Self { nanos: now.unwrap_or_default().as_nanos() as u64, clock: Clock::Software }
    }
}

pub(crate) enum Completion<'a> {
    /// A datagram from anyone at all, with a stamp if the medium takes them.
    Received(&'a [u8], Option<Stamp>),
    /// A datagram has left. A medium that takes stamps reports each that it took, in order.
    Sent(Stamp),
}

pub(crate) trait Medium: Send {
    /// What it takes to send to one peer.
    type Route: Send;

    /// What this end can take.
    fn limits(&self) -> Limits;

    /// What a peer needs in order to make a route here.
    fn address(&self) -> Vec<u8>;

    /// Whether a route to another medium's address is worth trying.
    fn reaches(&self, address: &[u8]) -> Result<(), Error>;

    /// Whether its links are encrypted and heal, as the parameters `link.*` say. They may then be given new routes.
    fn follows_link_policy(&self) -> bool {
        false
    }

    /// A route to `address`, and the longest datagram that it carries.
    fn route(&mut self, address: &[u8], path: IpPath) -> Result<(Self::Route, u32), Error>;

    /// Gives back a route, which datagrams that are on their way out may still need.
    fn release(&mut self, route: Self::Route) {
        drop(route);
    }

    /// Sends as many of up to [`BATCH`] datagrams as there is room for, and gives their number.
    fn transmit(&mut self, route: &Self::Route, datagrams: &[Parts]) -> usize;

    /// Reports a batch of completions, and says whether there may be more. Unless `ready`, it
    /// may do nothing while the medium is idle. An error is the end of the medium.
    fn poll(&mut self, ready: bool, report: impl FnMut(Completion)) -> Result<bool, Error>;

    /// One is readable when there are completions, at least after `arm`.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;

    /// Prepares for a sleep. Says `false` if there is work that the descriptor would not show.
    fn arm(&mut self) -> bool;

    /// Whether a link is to be tried before it counts as up, as another transport may do better.
    fn needs_trial(&self) -> bool {
        false
    }

    /// What to check when datagrams do not get through.
    fn advice(&self) -> String;

    fn counters(&self) -> Vec<Counter>;
}
