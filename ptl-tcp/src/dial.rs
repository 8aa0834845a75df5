//! When to try which of a peer's addresses, and what to say when none works.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_ptl::{Error, Peer};

use crate::greeting::Failure;
use crate::route::{Plan, Route};

/// The head start of an address over the next, and so the cost of one that swallows packets.
const STAGGER: Duration = Duration::from_millis(100);
/// How often an address that hangs up is tried, and the first pause, which doubles up to a second.
const TRIES: u32 = 12;
const PAUSE: Duration = Duration::from_millis(5);

enum State {
    Due(Instant),
    Trying,
    Failed(String),
}

struct Attempt {
    route: Route,
    state: State,
    drops: u32,
}

/// A module's wish for a link to one peer.
pub(crate) struct Dial {
    pub peer: Arc<Peer>,
    attempts: Vec<Attempt>,
    skipped: Vec<String>,
}

impl Dial {
    pub fn new(peer: Arc<Peer>, plan: Plan, now: Instant) -> Self {
        let attempt = |(place, route)| Attempt { route, state: State::Due(now + STAGGER * place), drops: 0 };
        Self { peer, attempts: (0..).zip(plan.routes).map(attempt).collect(), skipped: plan.skipped }
    }

    /// A route whose time has come. It counts as being tried until `failed` names it.
    pub fn take_due(&mut self, now: Instant) -> Option<Route> {
        let attempt =
            self.attempts.iter_mut().find(|attempt| matches!(attempt.state, State::Due(at) if at <= now))?;
        attempt.state = State::Trying;
        Some(attempt.route)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.attempts
            .iter()
            .filter_map(|attempt| if let State::Due(at) = attempt.state { Some(at) } else { None })
            .min()
    }

    pub fn failed(&mut self, target: SocketAddr, failure: Failure, now: Instant) {
        let tried =
            |attempt: &&mut Attempt| attempt.route.target == target && matches!(attempt.state, State::Trying);
        let Some(attempt) = self.attempts.iter_mut().find(tried) else { return };
        attempt.drops += 1;
        attempt.state = match failure {
            Failure::Dropped if attempt.drops < TRIES => {
                State::Due(now + (PAUSE * (1 << attempt.drops)).min(Duration::from_secs(1)))
            }
            Failure::Dropped => State::Failed("it hung up during each handshake".to_owned()),
            Failure::Final(cause) => State::Failed(cause),
        };
        let untried = |attempt: &&mut Attempt| attempt.drops == 0 && matches!(attempt.state, State::Due(_));
        if let Some(next) = self.attempts.iter_mut().find(untried) {
            next.state = State::Due(now);
        }
    }

    /// What happened at each address, once all have failed.
    pub fn outcome(&self, interface: &str) -> Option<Error> {
        let failure = |attempt: &Attempt| match &attempt.state {
            State::Failed(cause) => Some(format!("{} from {interface}: {cause}", attempt.route.target)),
            _ => None,
        };
        let mut causes = self.attempts.iter().map(failure).collect::<Option<Vec<_>>>()?;
        causes.extend_from_slice(&self.skipped);
        Some(unreachable(&causes, &self.peer))
    }
}

/// The error for a peer none of whose addresses works.
pub(crate) fn unreachable(causes: &[String], peer: &Peer) -> Error {
    if causes.is_empty() {
        return Error::new("the peer has no TCP address for this interface");
    }
    let advice = "; check the firewall (tcp.port_range fixes the ports), or choose an interface with \
                  --set tcp.if_include=NAME";
    Error::new(causes.join("; ") + if peer.same_host { "" } else { advice })
}
