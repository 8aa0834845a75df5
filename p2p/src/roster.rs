//! Who the peers are. Between processes, a peer is named by its job and its rank in that. Within one, it has a slot:
//! a rank of our job has its rank, and a process of another program one past those, for as long as it is connected.
//! A rank's address is fetched when it is first needed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_bootstrap::{Facts, FromRank, host_key};
use rankwire_ptl::{Directory, Error, Identity, Peer, PeerId, Secret};

use crate::address::Address;
use crate::membership::Membership;

/// A rank's peers.
pub struct Roster {
    /// Its place in its job.
    pub membership: Box<dyn Membership>,
    host_key: [u8; 24],
    /// The peers looked up so far, each with its host's name.
    known: Mutex<BTreeMap<PeerId, (Arc<Peer>, String)>>,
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
    open: BTreeMap<Identity, Arc<Peer>>,
}

impl Roster {
    /// One that has looked nobody up.
    pub fn new(membership: Box<dyn Membership>) -> Self {
        let (known, job_modules, outsiders) = Default::default();
        Self { membership, host_key: host_key(), known, job_modules, outsiders }
    }

    /// Keeps the job's ranks to this set of modules. Later ones serve other programs.
    pub(crate) fn set_job_modules(&self, set: u64) {
        self.job_modules.store(set, Relaxed);
    }

    /// A bit for each module that the job started with.
    pub fn job_modules(&self) -> u64 {
        self.job_modules.load(Relaxed)
    }

    /// The rank of this world that has this identity.
    fn find(&self, Identity { job, rank }: Identity) -> Option<PeerId> {
        (job == self.facts().id && rank < self.facts().size).then_some(PeerId(rank))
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

    /// The outsiders that are closed, and still have their slots.
    pub fn retired(&self) -> Vec<PeerId> {
        self.outsiders().retired.clone()
    }

    /// Frees the slot of one of those.
    pub fn vacate(&self, id: PeerId) {
        let mut outsiders = self.outsiders();
        self.known().remove(&id);
        outsiders.retired.retain(|&other| other != id);
        outsiders.vacant.push(id);
    }

    fn outsiders(&self) -> MutexGuard<'_, Outsiders> {
        self.outsiders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the rank knows of its job.
    pub fn facts(&self) -> &Facts {
        self.membership.facts()
    }

    /// Its own slot.
    pub fn me(&self) -> PeerId {
        PeerId(self.facts().rank)
    }

    /// "rank 3 on node2", or as much of it as can be found out.
    pub fn name(&self, id: PeerId) -> String {
        match self.peer(id) {
            _ if id == self.me() => self.facts().name(),
            Ok(peer) => peer.name.clone(),
            Err(_) if id.0 < self.facts().size => format!("rank {}", self.facts().first + id.0),
            Err(_) => "a program that has disconnected".into(),
        }
    }

    /// The number of a peer's host, on which all of our job agree. Other programs' processes have none.
    pub fn host_number(&self, id: PeerId) -> Option<u32> {
        self.facts().placement.host(id.0)
    }

    /// The name of a peer's host.
    pub fn host(&self, id: PeerId) -> Result<String, Error> {
        self.look_up(id).map(|(_, host)| host)
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<PeerId, (Arc<Peer>, String)>> {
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
        let address = self.membership.address(id.0).map_err(|cause| Error::new(cause.to_string()))?;
        let (Address { host_key, host, modules }, mut peer) = (Address::decode(&address)?, self.fellow(id));
        peer.name = format!("rank {} on {host}", facts.first + id.0);
        (peer.same_host, peer.addresses) = (host_key == self.host_key, modules);
        Ok(self.known().entry(id).or_insert((Arc::new(peer), host)).clone())
    }

    /// A rank of our job, as far as it is known with no look-up.
    fn fellow(&self, id: PeerId) -> Peer {
        let facts = self.facts();
        let identity = |rank| Identity { job: facts.id, rank };
        let mut peer = Peer::new(id, identity(id.0), identity(facts.rank), Secret(facts.secret));
        (peer.same_host, peer.modules) = (facts.one_host, self.job_modules());
        peer
    }
}

impl Directory for Roster {
    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error> {
        self.look_up(id).map(|(peer, _)| peer)
    }

    fn knows(&self, id: PeerId) -> bool {
        id.0 >= self.facts().size || self.known().contains_key(&id)
    }

    fn mention_idle_adapter(&self, reason: &str) {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            let line =
                format!("{} leaves RDMA unused: {reason} (--ptl shm,tcp silences this)", self.facts().name());
            match self.membership.take_control() {
                Some(control) => drop(control.send(&FromRank::IdleAdapter(line))),
                // Under another launcher nobody could leave out the repeats.
                None if self.facts().rank == 0 => eprintln!("rankwire: {line}"),
                None => {}
            }
        });
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        let Some(id) = self.find(identity).filter(|&id| id != self.me()) else {
            return self.outsiders().open.get(&identity).cloned();
        };
        Some(self.known().get(&id).map_or_else(|| Arc::new(self.fellow(id)), |(peer, _)| Arc::clone(peer)))
    }
}
