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

    /// Tells the user why an RDMA adapter goes unused. Only a job's first reason is shown.
    fn mention_idle_adapter(&self, reason: &str) {
        let _ = reason;
    }

    /// The peer that a dialler claims to be. The claim is proved afterwards, by the handshake. This never
    /// waits, so the peer's addresses may be missing.
    fn identify(&self, identity: Identity) -> Option<Arc<Peer>>;
}

/// Peers below this are found with one load. The others take three more, and no room for those in between.
const NEAR: usize = 256;
/// How many entries the two lower levels of the other peers' table have.
const WIDTH: usize = 64;

/// A table as long as its highest index in use.
#[derive(Debug)]
struct Row<T>(Vec<Option<Box<T>>>);

impl<T> Default for Row<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Row<T> {
    #[inline]
    fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index)?.as_deref()
    }

    #[inline]
    fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        self.0.get_mut(index)?.as_deref_mut()
    }

    fn slot(&mut self, index: usize) -> &mut Option<Box<T>> {
        if index >= self.0.len() {
            self.0.resize_with(index + 1, || None);
        }
        &mut self.0[index]
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.0.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.as_deref()?)))
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        self.0.iter_mut().enumerate().filter_map(|(index, slot)| Some((index, slot.as_deref_mut()?)))
    }
}

/// State for each peer in use. Its size follows their number, and not that of the job's ranks.
#[derive(Debug)]
pub struct PeerMap<T> {
    near: Row<T>,
    far: Row<Row<Row<T>>>,
}

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self { near: Row::default(), far: Row::default() }
    }
}

/// A far peer's index at each level.
#[inline]
fn path(peer: PeerId) -> [usize; 3] {
    [peer.index() / WIDTH / WIDTH, peer.index() / WIDTH % WIDTH, peer.index() % WIDTH]
}

impl<T> PeerMap<T> {
    /// The peer's state, if it has any.
    #[inline]
    pub fn get(&self, peer: PeerId) -> Option<&T> {
        if let Some(slot) = self.near.0.get(peer.index()) {
            return slot.as_deref();
        }
        let [top, middle, low] = path(peer);
        self.far.get(top)?.get(middle)?.get(low)
    }

    /// The peer's state, if it has any.
    #[inline]
    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut T> {
        self.find(peer)?.as_deref_mut()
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
        self.find(peer)?.take().map(|state| *state)
    }

    /// Every peer that has state, in order. This walks the whole table.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &T)> {
        let rows = self.far.iter().flat_map(|(top, rows)| rows.iter().map(within(top)));
        let far = rows.flat_map(|(number, row)| row.iter().map(within(number)));
        self.near.iter().chain(far).map(|(index, state)| (PeerId(index as u32), state))
    }

    /// Every peer that has state, in order. This walks the whole table.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (PeerId, &mut T)> {
        let rows = self.far.iter_mut().flat_map(|(top, rows)| rows.iter_mut().map(within(top)));
        let far = rows.flat_map(|(number, row)| row.iter_mut().map(within(number)));
        self.near.iter_mut().chain(far).map(|(index, state)| (PeerId(index as u32), state))
    }

    #[inline]
    fn find(&mut self, peer: PeerId) -> Option<&mut Option<Box<T>>> {
        if let Some(slot) = self.near.0.get_mut(peer.index()) {
            return Some(slot);
        }
        let [top, middle, low] = path(peer);
        self.far.get_mut(top)?.get_mut(middle)?.0.get_mut(low)
    }

    fn slot(&mut self, peer: PeerId) -> &mut Option<Box<T>> {
        if peer.index() < NEAR {
            return self.near.slot(peer.index());
        }
        let [top, middle, low] = path(peer);
        self.far.slot(top).get_or_insert_default().slot(middle).get_or_insert_default().slot(low)
    }
}

/// Turns an index in the row with this `number` into one among all rows of its level.
fn within<T>(number: usize) -> impl Fn((usize, T)) -> (usize, T) {
    move |(index, entry)| (number * WIDTH + index, entry)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_peer_map_agrees_with_a_sorted_one() {
        let (mut map, mut model) = (PeerMap::default(), BTreeMap::new());
        let ids = [4096, 0, 255, 256, 257, 4095, 63, 9999, 1 << 20, 320, 64].map(PeerId);
        for step in 0..200 {
            let id = ids[step * step % 23 % ids.len()];
            if step % 3 == 0 {
                assert_eq!(map.remove(id), model.remove(&id));
            } else {
                model.insert(id, *map.insert(id, step));
            }
            assert!(ids.iter().all(|id| map.get(*id) == model.get(id)));
            assert!(map.iter().eq(model.iter().map(|(&id, state)| (id, state))));
            assert!(map.iter_mut().eq(model.iter_mut().map(|(&id, state)| (id, state))));
        }
    }
}
