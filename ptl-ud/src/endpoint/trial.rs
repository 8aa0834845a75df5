//! The trial of a new link, on a medium that may fail where the lifeline works.
//!
//! Each end's first frame is a *probe*, which fills a datagram. The link is up once the peer's has come and ours is
//! acknowledged. If it fails before then, nothing is lost, and the next transport can take over.

use rankwire_ptl::{Error, Header, PeerId, Placement, Sink, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trial {
    /// The peer's probe has yet to come.
    Begun,
    Heard,
    Passed,
}

/// Keeps the probe from the sink, and tells it that the link is up before any other frame.
pub(super) struct Trying<'a> {
    pub sink: &'a mut dyn Sink,
    pub trial: &'a mut Trial,
}

impl Trying<'_> {
    /// The peer has our probe: it has acknowledged that, or sends more than its own. Says whether the link is up.
    pub fn pass(&mut self, peer: PeerId) -> bool {
        if *self.trial == Trial::Heard {
            *self.trial = Trial::Passed;
            self.sink.up(peer);
        }
        *self.trial == Trial::Passed
    }
}

// SAFETY: it gives no placement.
unsafe impl Sink for Trying<'_> {
    fn frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        if self.pass(peer) {
            return self.sink.frame(peer, header, payload);
        }
        *self.trial = Trial::Heard;
        true
    }

    fn place(&mut self, _: PeerId, _: &Header, _: usize) -> Option<Placement> {
        None
    }

    fn landed(&mut self, _: Token, _: bool) {}

    fn returned(&mut self, _: Token, _: Result<(), Error>) {}

    fn up(&mut self, _: PeerId) {}

    fn failed(&mut self, _: PeerId, _: Error) {}
}
