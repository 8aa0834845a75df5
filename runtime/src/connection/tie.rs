//! Ending a connection, and giving its peers' slots back.

use std::future::poll_fn;
use std::sync::Arc;

use rankwire_ptl::PeerId;

use crate::engine::State;
use crate::{Call, Engine, Error, Request};

/// The peers of a connection. Dropping it says goodbye to them in the background.
///
/// Their slots are used again only when no communicator names them, so drop those first.
pub struct Tie {
    engine: Arc<Engine>,
    peers: Vec<PeerId>,
}

impl Tie {
    pub(super) fn new(engine: &Arc<Engine>) -> Self {
        engine.with(|state| sweep(engine, state));
        Self { engine: Arc::clone(engine), peers: Vec::new() }
    }

    pub(super) fn add(&mut self, peer: PeerId) {
        self.peers.push(peer);
    }

    /// Whether a communicator names any of the peers.
    pub fn is_used(&self) -> bool {
        self.engine.with(|state| self.peers.iter().any(|&peer| is_named(state, peer)))
    }

    /// Says goodbye, and waits until the peers have all that we sent, or are lost. If the deadline
    /// passes first, that goes on in the background.
    pub fn close(mut self, call: &Call) -> Result<(), Error> {
        let closing = self.start_close();
        self.engine.wait(closing, call).map(drop).inspect_err(|_| self.engine.detach(closing, None))
    }

    /// Gives the peers up with no goodbye.
    pub(super) fn sever(self) {
        let cause = rankwire_ptl::Error::new("the connection was never completed");
        self.engine.with(|state| self.peers.iter().for_each(|&peer| state.pml.lose(peer, cause.clone())));
    }

    fn start_close(&mut self) -> Request {
        let (engine, peers) = (Arc::clone(&self.engine), std::mem::take(&mut self.peers));
        let goodbyes: Vec<_> =
            engine.with(|state| peers.iter().map(|&peer| state.pml.close(Some(peer))).collect());
        self.engine.spawn(async move {
            for goodbye in goodbyes {
                // However it ends, the peer's links are gone.
                let _ = poll_fn(|context| engine.poll_step(Request::from_id(goodbye), context)).await;
            }
            engine.with(|state| {
                engine.roster.retire(&peers);
                sweep(&engine, state);
            });
            Ok(())
        })
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        if !self.peers.is_empty() {
            let closing = self.start_close();
            self.engine.detach(closing, None);
        }
    }
}

fn is_named(state: &State, peer: PeerId) -> bool {
    state.channels.values().any(|(routes, _)| routes.iter().any(|route| route.peer == peer))
}

/// Frees the slots of closed peers. One that a communicator still names is kept, or a send on that
/// communicator would reach the slot's next peer.
fn sweep(engine: &Engine, state: &mut State) {
    for peer in engine.roster.retired() {
        if !is_named(state, peer) && state.pml.forget(peer) {
            engine.roster.vacate(peer);
        }
    }
}
