//! What the connectors of one transport share, so that a link can use another module's rail.
//!
//! A module dials the routes of its siblings' links as well as its own. The module that such a dial reaches
//! finds here which of its own siblings has the link, and passes the connection on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mio::Waker;
use rankwire_ptl::PeerId;

use crate::dial::Route;
use crate::greeting::Greeting;

#[derive(Clone, Default)]
pub(crate) struct Siblings(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    /// The name and the routes of each link that heals, by its peer and its module.
    links: BTreeMap<(PeerId, u16), (u64, Vec<Route>)>,
    /// For each module, what wakes it, and the connections that wait for it.
    mail: BTreeMap<u16, (Waker, Vec<Greeting>)>,
}

impl Shared {
    fn links_to(&self, peer: PeerId) -> impl Iterator<Item = (u16, &(u64, Vec<Route>))> {
        self.links.range((peer, 0)..=(peer, u16::MAX)).map(|(&(_, module), link)| (module, link))
    }
}

impl Siblings {
    pub fn join(&self, module: u16, waker: Waker) {
        self.lock().mail.insert(module, (waker, Vec::new()));
    }

    pub fn add(&self, peer: PeerId, module: u16, link: u64, routes: Vec<Route>) {
        self.lock().links.insert((peer, module), (link, routes));
    }

    pub fn remove(&self, peer: PeerId, module: u16) {
        self.lock().links.remove(&(peer, module));
    }

    /// The module that has the link of this name.
    pub fn owner(&self, peer: PeerId, link: u64) -> Option<u16> {
        self.lock().links_to(peer).find(|(_, (name, _))| *name == link).map(|(module, _)| module)
    }

    /// The routes of the other modules' links to a peer.
    pub fn detours(&self, peer: PeerId, module: u16) -> Vec<Route> {
        let shared = self.lock();
        let others = shared.links_to(peer).filter(|&(other, _)| other != module);
        others.flat_map(|(_, (_, routes))| routes.iter().cloned()).collect()
    }

    pub fn pass(&self, module: u16, greeting: Greeting) {
        if let Some((waker, waiting)) = self.lock().mail.get_mut(&module) {
            waiting.push(greeting);
            // It fails only if the module has not looked since very many others.
            let _ = waker.wake();
        }
    }

    pub fn collect(&self, module: u16) -> Vec<Greeting> {
        self.lock().mail.get_mut(&module).map(|(_, waiting)| std::mem::take(waiting)).unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Siblings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Siblings(..)")
    }
}
