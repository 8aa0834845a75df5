//! What the users of active messages provide.

use rankwire_ptl::{PeerId, Token};

use crate::buffer::Buffer;
use crate::failure::Failure;

/// A message that is never matched, but given to the handler that it names. It takes the same credit as other
/// messages, keeps its place among them, and goes by rendezvous if it is long.
pub struct ActiveMessage<'a> {
    /// Its receiver, which may be this rank.
    pub peer: PeerId,
    /// The number of the handler there. A number that has none breaks the protocol.
    pub handler: u32,
    /// At most [`ActiveMessage::MAX_HEADER`] bytes, which are copied.
    pub header: &'a [u8],
    /// Any number of bytes.
    pub payload: Buffer,
}

impl ActiveMessage<'_> {
    /// The longest header.
    pub const MAX_HEADER: usize = 64;
}

/// Takes the active messages for one number. It runs inside the engine, on any thread, so it must not block
/// or call user code.
///
/// # Safety
/// A buffer from `place` is writable until `landed` has its token. The payload of a reply is readable and
/// unchanged until the owner that goes with it is dropped.
pub unsafe trait Handler: Send {
    /// A header has come, in the order of sending. Names where its `len` bytes of payload land. Those that do
    /// not fit are dropped, and `landed` hears of it. Neither argument is to be trusted.
    fn place(&mut self, peer: PeerId, header: &[u8], len: usize) -> (Buffer, Token);

    /// A payload is there, or will never be. A long one may land after later short ones. `reply` sends a message
    /// that nobody waits for.
    fn landed(&mut self, token: Token, outcome: Result<(), Failure>, reply: &mut Reply<'_>);
}

/// Sends an active message for a [`Handler`], and keeps what owns its payload until that has left.
pub type Reply<'a> = dyn FnMut(ActiveMessage<'_>, Option<Box<dyn Send>>) + 'a;
