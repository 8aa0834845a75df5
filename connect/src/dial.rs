//! When to try which of a peer's addresses, and what to say when none works.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_ptl::{Error, Peer};
use socket2::SockAddr;

use crate::failure::{Failure, descriptor_advice};
use crate::terms::Claim;

/// The head start of an address over the next, and so the cost of one that swallows packets.
const STAGGER: Duration = Duration::from_millis(100);
/// The first pause after an address hung up. It doubles up to a second.
const PAUSE: Duration = Duration::from_millis(5);

/// One way to dial a peer.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub target: SockAddr,
    /// Set where the target alone would not tell the kernel which interface is meant.
    pub source: Option<IpAddr>,
}

/// A module's share of a peer's addresses.
#[derive(Debug, Default)]
pub struct Plan {
    /// The best first.
    pub(crate) routes: Vec<Route>,
    /// The addresses that are not worth dialling, each with the reason.
    pub(crate) skipped: Vec<String>,
    /// How often an address that hangs up is tried.
    pub(crate) tries: u32,
    /// The rest is for the error.
    pub(crate) interface: String,
    pub(crate) job_size: u32,
    pub(crate) network_advice: Option<String>,
}

/// A plan that failed, with the fate of each of its routes.
#[derive(Debug)]
pub struct Unreachable {
    pub(crate) plan: Plan,
    pub(crate) failures: Vec<Failure>,
}

impl From<Unreachable> for Error {
    fn from(Unreachable { plan, failures }: Unreachable) -> Self {
        let tried = plan.routes.iter().zip(&failures).filter_map(|(route, failure)| {
            Some(format!("{} from {}: {failure}", route.target.as_socket()?, plan.interface))
        });
        // The address that came nearest to the peer tells the cause.
        let advice = match failures.iter().min() {
            Some(Failure::OutOfDescriptors | Failure::PeerOutOfDescriptors) => {
                Some(descriptor_advice(plan.job_size))
            }
            Some(Failure::NobodyListens) if plan.network_advice.is_some() => {
                Some("the peer has ended, or a firewall rejects the port".to_owned())
            }
            Some(Failure::NobodyListens) => Some("the peer has ended".to_owned()),
            Some(Failure::Stranger | Failure::Network(_)) | None => plan.network_advice,
            Some(_) => None,
        };
        Self::new(tried.chain(plan.skipped).chain(advice).collect::<Vec<_>>().join("; "))
    }
}

enum State {
    Due(Instant),
    Trying,
    Failed(Failure),
}

struct Attempt {
    state: State,
    tries: u32,
}

/// The wish for a connection to one peer.
pub(crate) struct Dial {
    pub peer: Arc<Peer>,
    /// Present if it is for a link that exists.
    pub claim: Option<Claim>,
    plan: Plan,
    /// One for each route.
    attempts: Vec<Attempt>,
}

impl Dial {
    pub fn new(peer: Arc<Peer>, plan: Plan, claim: Option<Claim>, now: Instant) -> Self {
        let attempt = |place| Attempt { state: State::Due(now + STAGGER * place), tries: 0 };
        Self { peer, claim, attempts: (0..plan.routes.len() as u32).map(attempt).collect(), plan }
    }

    /// A route whose time has come, and its number. It counts as being tried until `failed` names it.
    pub fn take_due(&mut self, now: Instant) -> Option<(usize, Route)> {
        let route =
            self.attempts.iter().position(|attempt| matches!(attempt.state, State::Due(at) if at <= now))?;
        self.attempts[route].state = State::Trying;
        Some((route, self.plan.routes[route].clone()))
    }

    pub fn next_due(&self) -> Option<Instant> {
        let due = |attempt: &Attempt| if let State::Due(at) = attempt.state { Some(at) } else { None };
        self.attempts.iter().filter_map(due).min()
    }

    pub fn failed(&mut self, route: usize, failure: Failure, now: Instant) {
        let attempt = &mut self.attempts[route];
        attempt.tries += 1;
        attempt.state = match failure {
            Failure::Busy => State::Due(now + STAGGER),
            Failure::HungUp if attempt.tries < self.plan.tries => {
                State::Due(now + (PAUSE * (1 << attempt.tries)).min(Duration::from_secs(1)))
            }
            failure => State::Failed(failure),
        };
        let untried = |attempt: &&mut Attempt| attempt.tries == 0 && matches!(attempt.state, State::Due(_));
        if let Some(next) = self.attempts.iter_mut().find(untried) {
            next.state = State::Due(now);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.attempts.iter().all(|attempt| matches!(attempt.state, State::Failed(_)))
    }

    /// Those of the routes that are given up.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.attempts
            .iter()
            .filter_map(|it| if let State::Failed(failure) = &it.state { Some(failure) } else { None })
    }

    pub fn give_up(self) -> Unreachable {
        Unreachable { failures: self.failures().cloned().collect(), plan: self.plan }
    }
}
