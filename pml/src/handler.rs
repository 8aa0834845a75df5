//! What the users of active messages provide.

use std::any::Any;
use std::collections::BTreeMap;

use rankwire_ptl::{PeerId, Token};

use crate::buffer::Buffer;
use crate::failure::Failure;
use crate::frame::Breach;
use crate::handle::RequestId;
use crate::port::Port;

/// Takes the active messages for one number: those that are never matched. They need no credit, as none waits at its
/// receiver. Those within [`Port::longest_whole`] arrive whole and in order, also among other messages. The payload
/// of a longer one goes by rendezvous, and may land after later ones.
///
/// A handler runs inside the engine, on any thread, so it must not wait for a peer or call user code. Nothing that
/// comes from a peer is to be trusted, and a [`Breach`] ends the link.
///
/// # Safety
/// A buffer from `place` is writable until `ended` has its token.
pub unsafe trait Handler: Any + Send {
    /// A whole message has come.
    fn receive(
        &mut self,
        peer: PeerId,
        header: &[u8],
        bytes: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Breach>;

    /// A header has come ahead of its `len` bytes of payload. Names where they land. Those that do not fit are
    /// dropped, and `ended` hears of it.
    ///
    /// If the message `is_whole`, only contiguous room for all of it will do, and with `None` it goes to `receive`.
    /// For a longer one, `None` is a breach.
    fn place(&mut self, peer: PeerId, header: &[u8], len: usize, is_whole: bool) -> Option<(Buffer, Token)>;

    /// The loan of a buffer, from `place` or to a [`Port`], has ended.
    fn ended(&mut self, token: Token, outcome: Result<(), Failure>, port: &mut Port<'_>);

    /// No new message will come from a peer, or reach it. This may be said twice.
    fn gone(&mut self, peer: PeerId, failure: &Failure, port: &mut Port<'_>);

    /// Whether a peer may be waiting for it, so that the progress thread should not linger.
    fn is_listening(&self) -> bool;

    /// Adds what it has under way to a report.
    fn report(&self, _affairs: &mut Affairs) {}
}

/// What the handlers have under way, for status and deadlock reports.
#[derive(Default)]
pub struct Affairs {
    /// Their promises.
    pub promises: BTreeMap<RequestId, Promised>,
    /// What they hold open, such as locks, each in a few words.
    pub epochs: Vec<String>,
    /// Whether a message is on its way that nobody waits for, and that may let another rank go on.
    pub is_moving: bool,
}

impl Affairs {
    /// The promise that is this request, if one is.
    pub fn promise(&self, id: RequestId) -> Option<&Promised> {
        self.promises.get(&id)
    }
}

/// A promise that a handler has made.
pub struct Promised {
    /// What it waits for, in a few words.
    pub what: String,
    /// The peers whose programs could end it. With none, it ends by itself.
    pub needs: Vec<PeerId>,
}
