//! Ending a connection, and giving its peers' slots back.

use std::future::poll_fn;
use std::sync::Arc;

use rankwire_p2p::{Call, Error, Request, Threads, Worker};
use rankwire_pml::Pml;
use rankwire_ptl::PeerId;

use crate::comm::Comm;

/// An intercommunicator with another program, and what keeps its peers.
pub type Connection = (Comm, Tie);

/// The peers of a connection. Dropping it says goodbye to them in the background.
///
/// Their slots are used again only when no communicator names them, so drop those first.
pub struct Tie {
    worker: Arc<Worker>,
    peers: Vec<PeerId>,
}

impl Tie {
    pub(crate) fn new(worker: &Arc<Worker>) -> Self {
        worker.with(|pml| sweep(worker, pml));
        Self { worker: Arc::clone(worker), peers: Vec::new() }
    }

    pub(crate) fn add(&mut self, peer: PeerId) {
        self.peers.push(peer);
    }

    /// Whether a communicator names any of the peers.
    pub fn is_used(&self) -> bool {
        self.peers.iter().any(|&peer| self.worker.is_named(peer))
    }

    /// Says goodbye, and waits until the peers have all that we sent, or are lost. If the deadline
    /// passes first, that goes on in the background.
    pub fn close(mut self, call: &Call) -> Result<(), Error> {
        let closing = self.start_close();
        self.worker.wait(closing, call).map(drop).inspect_err(|_| self.worker.detach(closing, None))
    }

    /// Gives the peers up with no goodbye.
    pub(crate) fn sever(self) {
        let cause = rankwire_ptl::Error::new("the connection was never completed");
        self.worker.with(|pml| self.peers.iter().for_each(|&peer| pml.lose(peer, cause.clone())));
    }

    fn start_close(&mut self) -> Request {
        let (worker, peers) = (Arc::clone(&self.worker), std::mem::take(&mut self.peers));
        let goodbyes: Vec<_> = worker.with(|pml| peers.iter().map(|&peer| pml.close(Some(peer))).collect());
        self.worker.spawn(Threads::Any, async move {
            for goodbye in goodbyes {
                // However it ends, the peer's links are gone.
                let _ = poll_fn(|context| worker.poll_step(Request::from_id(goodbye), context)).await;
            }
            worker.with(|pml| {
                worker.roster.retire(&peers);
                sweep(&worker, pml);
            });
            Ok(())
        })
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        if !self.peers.is_empty() {
            let closing = self.start_close();
            self.worker.detach(closing, None);
        }
    }
}

/// Frees the slots of closed peers. One that a communicator still names is kept, or a send on that
/// communicator would reach the slot's next peer.
fn sweep(worker: &Worker, pml: &mut Pml) {
    for peer in worker.roster.retired() {
        if !worker.is_named(peer) && pml.forget(peer) {
            worker.relate(peer, None);
            worker.roster.vacate(peer);
        }
    }
}
