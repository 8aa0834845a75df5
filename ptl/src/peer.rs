//! Who is at the other end of a link.

use std::fmt;
use std::sync::Arc;

use crate::Error;

/// A slot in this process's table of peers. It means nothing to another process, and is used again
/// once its peer has been disconnected and every loan to it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u32);

impl PeerId {
    /// The slot as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What one end of a link calls itself. The order breaks the tie when both ends dial at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// A random number that names a job, or one side of a connection between programs.
    pub job: u64,
    /// The rank within it.
    pub rank: u32,
}

/// The key that two peers prove to each other. It never travels on a link.
#[derive(Clone, Default)]
pub struct Secret(pub [u8; 32]);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// All that is known of a peer before a link to it exists.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Peer {
    /// Its slot in this process.
    pub id: PeerId,
    /// What it calls itself.
    pub identity: Identity,
    /// What we call ourselves towards it.
    pub local: Identity,
    /// The key that we share.
    pub secret: Secret,
    /// For messages: "rank 3 on node2".
    pub name: String,
    /// Whether it shares our kernel and network namespace. It may be a thread of this process.
    pub same_host: bool,
    /// Whether it was started with us, so that we may touch each other's memory.
    pub same_job: bool,
    /// The component and the address of each of its modules. The bytes are not to be trusted.
    pub addresses: Vec<(String, Vec<u8>)>,
    /// A bit for each of our own modules that may dial it, in the order they were opened.
    pub modules: u64,
}

impl Peer {
    /// A peer of our job on our host, with no address yet.
    pub fn new(id: PeerId, identity: Identity, local: Identity, secret: Secret) -> Self {
        let name = format!("rank {}", identity.rank);
        Self {
            id,
            identity,
            local,
            secret,
            name,
            same_host: true,
            same_job: true,
            addresses: Vec::new(),
            modules: u64::MAX,
        }
    }

    /// The addresses of the peer's modules of one component, in the order they were opened.
    pub fn addresses_of<'a>(&'a self, component: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.addresses.iter().filter(move |(name, _)| name == component).map(|(_, address)| &address[..])
    }
}

/// Finds peers on demand, so that a rank pays only for those it talks to. A first look-up may ask
/// the launcher.
pub trait Directory: Send + Sync {
    /// The peer in a slot.
    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error>;

    /// Whether [`Directory::peer`] would return at once.
    fn knows(&self, id: PeerId) -> bool {
        let _ = id;
        true
    }

    /// The peer that a dialler claims to be. The claim is proved afterwards, by the handshake. This never
    /// waits, so the peer's addresses may be missing.
    fn identify(&self, identity: Identity) -> Option<Arc<Peer>>;
}

/// State for each peer in use, at the cost of one pointer for each that is not.
#[derive(Debug)]
pub struct PeerMap<T>(Vec<Option<Box<T>>>);

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PeerMap<T> {
    /// The peer's state, if it has any.
    #[inline]
    pub fn get(&self, peer: PeerId) -> Option<&T> {
        self.0.get(peer.index())?.as_deref()
    }

    /// The peer's state, if it has any.
    #[inline]
    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut T> {
        self.0.get_mut(peer.index())?.as_deref_mut()
    }

    /// The peer's state, made by `make` if it has none.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, peer: PeerId, make: impl FnOnce() -> T) -> &mut T {
        if self.get(peer).is_none() {
            self.insert_with(peer, make);
        }
        self.get_mut(peer).expect("the peer has state")
    }

    #[cold]
    #[inline(never)]
    fn insert_with(&mut self, peer: PeerId, make: impl FnOnce() -> T) {
        self.insert(peer, make());
    }

    /// Sets the peer's state, in place of any that it had.
    pub fn insert(&mut self, peer: PeerId, value: T) -> &mut T {
        self.slot(peer).insert(Box::new(value))
    }

    /// Takes the peer's state out.
    pub fn remove(&mut self, peer: PeerId) -> Option<T> {
        self.0.get_mut(peer.index())?.take().map(|state| *state)
    }

    /// Every peer that has state. This walks the whole table.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &T)> {
        (0..).map(PeerId).zip(&self.0).filter_map(|(peer, slot)| Some((peer, slot.as_deref()?)))
    }

    /// Every peer that has state. This walks the whole table.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (PeerId, &mut T)> {
        (0..).map(PeerId).zip(&mut self.0).filter_map(|(peer, slot)| Some((peer, slot.as_deref_mut()?)))
    }

    #[inline]
    fn slot(&mut self, peer: PeerId) -> &mut Option<Box<T>> {
        if peer.index() >= self.0.len() {
            self.0.resize_with(peer.index() + 1, || None);
        }
        &mut self.0[peer.index()]
    }
}
