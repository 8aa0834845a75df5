//! What outlives the connections of a link that heals, and when to dial the next one.
//!
//! Either end dials, as that is also how it tells a broken connection from a dead peer. Each dial has an
//! *order* above that of the last connection, odd at one end and even at the other, and both keep the greatest.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_ptl::Peer;

use crate::dial::{Plan, Route};
use crate::interface::is_link_local;
use crate::route::decode_addresses;
use crate::terms::Claim;

/// How often a link that needs a connection is looked after, and dials again if its last dial has failed.
pub(crate) const TICK: Duration = Duration::from_millis(250);
/// How long a dial may go unanswered before it starts anew, as the kernel's own tries grow far apart.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
/// How long the other routes have to answer once one is refused: enough for one lost packet.
pub(crate) const GRACE: Duration = Duration::from_millis(1500);
/// How often a route that hangs up is tried in one dial.
const TRIES: u32 = 4;

/// Why a link needs another connection, the least urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Its connection works, but on another rail than its own.
    Away,
    /// Its connection works, but the keys have been used enough.
    Worn,
    /// Its connection has not been heard for a while.
    Silent,
    /// Its connection has ended.
    Broken,
}

pub(crate) struct Bond {
    pub peer: Arc<Peer>,
    pub name: u64,
    /// That of the present connection.
    pub order: u64,
    /// The peer's listener on the link's own rail, and the same module's other listeners.
    pub home: Vec<Route>,
    others: Vec<Route>,
    /// Whether we dialled the present connection, and not at home.
    is_away: bool,
    pub need: Option<Need>,
    /// When the last dial began.
    pub dialled: Instant,
    /// Since when one of its routes has been refused, and all have been started.
    pub refused: Option<Instant>,
    /// How long it has been broken, and when that was last brought up to date.
    pub broken_for: Duration,
    tended: Instant,
    /// Whether its connection ended in silence, which the peer's exit does not cause.
    pub timed_out: bool,
}

impl Bond {
    /// A bond for a first connection between two `ends`, ours first, to a module that is `listening` at some
    /// addresses. Those that this host has too, `ours`, lead nowhere.
    pub fn new(
        peer: Arc<Peer>,
        name: u64,
        (local, remote): (Option<IpAddr>, SocketAddr),
        listening: &[u8],
        ours: &[IpAddr],
    ) -> Self {
        let (mut home, mut others) = (Vec::new(), Vec::new());
        for listener in decode_addresses(listening) {
            let ip = listener.ip();
            if ip == remote.ip() {
                // This keeps the scope of a link-local address.
                let mut target = remote;
                target.set_port(listener.port());
                home.push(Route { target: target.into(), source: local.filter(|&ip| !is_link_local(ip)) });
            } else if !(ip.is_loopback()
                || remote.ip().is_loopback()
                || is_link_local(ip)
                || ours.contains(&ip))
            {
                others.push(Route { target: listener.into(), source: None });
            }
        }
        if home.is_empty() {
            home = std::mem::take(&mut others);
        }
        let (now, broken_for) = (Instant::now(), Duration::ZERO);
        Self {
            peer,
            name,
            order: 0,
            home,
            others,
            is_away: false,
            need: None,
            dialled: now,
            refused: None,
            broken_for,
            tended: now,
            timed_out: false,
        }
    }

    pub fn has_other_routes(&self) -> bool {
        !self.others.is_empty()
    }

    /// The claim and the plan of the next dial.
    pub fn next_dial(&self, detours: Vec<Route>) -> (Claim, Plan) {
        let order = (self.order | 1).saturating_add(1 + u64::from(self.peer.local < self.peer.identity));
        let mut routes = self.home.clone();
        if self.need != Some(Need::Away) {
            routes.extend(detours.into_iter().chain(self.others.iter().cloned()));
        }
        let claim = Claim { link: self.name, order, heals: self.need >= Some(Need::Silent) };
        (claim, Plan { routes, tries: TRIES, ..Plan::default() })
    }

    /// Notes a new connection. If we dialled it, `route` is its number in the plan.
    pub fn renew(&mut self, order: u64, route: Option<usize>) {
        (self.order, self.broken_for, self.timed_out) = (order, Duration::ZERO, false);
        self.is_away = route.is_some_and(|route| route >= self.home.len());
        self.rest();
    }

    /// Notes that the present connection works.
    pub fn rest(&mut self) {
        self.need = self.is_away.then_some(Need::Away);
    }

    /// Notes a need, and says whether it is more urgent than any before it.
    pub fn worsen(&mut self, need: Need, now: Instant) -> bool {
        let is_worse = self.need < Some(need);
        if is_worse {
            (self.need, self.tended) = (Some(need), now);
        }
        is_worse
    }

    /// Counts the time that it has been broken, but not that for which this process did not run.
    pub fn age(&mut self, now: Instant) {
        if self.need == Some(Need::Broken) {
            self.broken_for += (now - std::mem::replace(&mut self.tended, now)).min(4 * TICK);
        }
    }
}
