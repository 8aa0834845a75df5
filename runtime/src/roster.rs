//! Who the peers are. A rank's card is fetched when it is first needed, and a process of
//! another program has a slot past the job's ranks for as long as it is connected.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_bootstrap::{Facts, host_key};
use rankwire_ptl::{Directory, Error, Identity, Peer, PeerId, Secret};

use crate::Membership;
use crate::card::Card;

pub(crate) struct Roster {
    pub membership: Box<dyn Membership>,
    host_key: [u8; 24],
    /// The peers looked up so far, each with its host's name.
    known: Mutex<HashMap<PeerId, (Arc<Peer>, String)>>,
    /// A bit for each module that the job started with.
    job_modules: AtomicU64,
    outsiders: Mutex<Outsiders>,
}

/// The slots of other programs' processes.
#[derive(Default)]
struct Outsiders {
    /// How many slots have ever been used.
    count: u32,
    vacant: Vec<PeerId>,
    /// Those whose peers are closed, but may still be named by a communicator.
    retired: Vec<PeerId>,
    /// Those whose peers may dial us.
    open: HashMap<Identity, Arc<Peer>>,
}

impl Roster {
    pub fn new(membership: Box<dyn Membership>) -> Self {
        let (known, job_modules, outsiders) = Default::default();
        Self { membership, host_key: host_key(), known, job_modules, outsiders }
    }

    /// Keeps the job's ranks to the first `count` modules. Later ones serve other programs.
    pub fn set_job_modules(&self, count: usize) {
        self.job_modules.store(!u64::MAX.unbounded_shl(count as u32), Relaxed);
    }

    pub fn job_modules(&self) -> u64 {
        self.job_modules.load(Relaxed)
    }

    /// Gives a slot to a process of another program.
    pub fn enrol(&self, host: &str, describe: impl FnOnce(PeerId) -> Peer) -> PeerId {
        let mut outsiders = self.outsiders();
        let id = outsiders.vacant.pop().unwrap_or_else(|| {
            outsiders.count += 1;
            PeerId(self.facts().size + outsiders.count - 1)
        });
        let peer = Arc::new(describe(id));
        self.known().insert(id, (Arc::clone(&peer), host.into()));
        outsiders.open.insert(peer.identity, peer);
        id
    }

    /// Notes that these outsiders are closed. They keep their slots until [`Roster::vacate`].
    pub fn retire(&self, peers: &[PeerId]) {
        let mut outsiders = self.outsiders();
        for peer in peers.iter().filter_map(|&id| self.peer(id).ok()) {
            outsiders.open.remove(&peer.identity);
            outsiders.retired.push(peer.id);
        }
    }

    pub fn retired(&self) -> Vec<PeerId> {
        self.outsiders().retired.clone()
    }

    pub fn vacate(&self, id: PeerId) {
        let mut outsiders = self.outsiders();
        self.known().remove(&id);
        outsiders.retired.retain(|&other| other != id);
        outsiders.vacant.push(id);
    }

    fn outsiders(&self) -> MutexGuard<'_, Outsiders> {
        self.outsiders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn facts(&self) -> &Facts {
        self.membership.facts()
    }

    pub fn me(&self) -> PeerId {
        PeerId(self.facts().rank)
    }

    /// "rank 3 on node2", or as much of it as can be found out.
    pub fn name(&self, id: PeerId) -> String {
        match self.peer(id) {
            _ if id == self.me() => format!("rank {} on {}", id.0, self.facts().host),
            Ok(peer) => peer.name.clone(),
            Err(_) if id.0 < self.facts().size => format!("rank {}", id.0),
            Err(_) => "a program that has disconnected".into(),
        }
    }

    pub fn host(&self, id: PeerId) -> Result<String, Error> {
        self.look_up(id).map(|(_, host)| host)
    }

    fn known(&self) -> MutexGuard<'_, HashMap<PeerId, (Arc<Peer>, String)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn look_up(&self, id: PeerId) -> Result<(Arc<Peer>, String), Error> {
        if let Some(found) = self.known().get(&id) {
            return Ok(found.clone());
        }
        let facts = self.facts();
        if id.0 >= facts.size {
            return Err(Error::new("it has disconnected"));
        }
        let card = Card::decode(&self.membership.card(id.0).map_err(|cause| Error::new(cause.to_string()))?)?;
        let identity = |rank| Identity { job: facts.id, rank };
        let mut peer = Peer::new(id, identity(id.0), identity(facts.rank), Secret(facts.secret));
        peer.name = format!("rank {} on {}", id.0, card.host);
        peer.same_host = card.host_key == self.host_key;
        peer.addresses = card.addresses;
        peer.modules = self.job_modules();
        Ok(self.known().entry(id).or_insert((Arc::new(peer), card.host)).clone())
    }
}

impl Directory for Roster {
    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error> {
        self.look_up(id).map(|(peer, _)| peer)
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        let facts = self.facts();
        let is_fellow = identity.job == facts.id && identity.rank < facts.size && identity.rank != facts.rank;
        if is_fellow {
            self.peer(PeerId(identity.rank)).ok()
        } else {
            self.outsiders().open.get(&identity).cloned()
        }
    }
}
