//! The headers of a window's active messages. They are coded with `postcard`, so that most fit into a frame's header.

use rankwire_pml::{ActiveMessage, Breach};
use rankwire_ptl::PeerId;
use serde::{Deserialize, Serialize};

use crate::lock::LockKind;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Header {
    pub window: u32,
    /// A message that has one is answered with it, once it has been acted on. So has all that came before it, but
    /// for puts that were too long to arrive whole.
    pub ticket: Option<u32>,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Body {
    /// The payload has the data.
    Put(Place),
    /// Asks for so many bytes.
    Get(Place, u64),
    /// The code of an update. The payload has its operands.
    Accumulate(Place, u16),
    /// The same, and the answer has the old values.
    GetAccumulate(Place, u16),
    /// Asks for so many bytes, with the code of an update that keeps them.
    AtomicGet(Place, u32, u16),
    /// The payload has the new value and the expected one, and the answer the old one.
    CompareAndSwap(Place),
    /// Asks only for its answer.
    Flush,
    /// The answer comes when the lock is granted.
    Lock(LockKind),
    Unlock,
    /// The sender has left the lock's word free, and others wait for it.
    Vacated,
    Signal(Signal),
    /// Asks for a [`Grant`].
    Key,
    Answer,
    /// Takes the place of an answer. It also comes for a message that has no ticket.
    Refusal(Refusal),
}

/// Where an access goes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Place {
    pub displacement: i64,
    /// Bytes past the displacement.
    pub offset: i64,
    /// So many bytes at the payload's start are stretches, which say how the data is spread. With none, it is a run.
    pub table: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Signal {
    /// The sender is open to the receiver's accesses.
    Post,
    /// The sender's accesses to the receiver are done.
    Complete,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Refusal {
    /// The window is freed, or the asker is no member.
    NoWindow,
    /// The access leaves the target's part, of this length. A dynamic window has none.
    Outside { displacement: i64, len: Option<u64> },
    /// The rank with this number is lost, and holds the lock or may do so.
    HolderLost(i32),
}

/// What a peer needs in order to read and write a part by its transport's own means.
#[derive(Serialize, Deserialize)]
pub struct Grant<'a> {
    pub len: u64,
    pub unit: u64,
    pub key: &'a [u8],
}

impl Header {
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, Breach> {
        postcard::from_bytes(bytes).map_err(|_| "a window's message has a malformed header")
    }

    /// Lets `send` have the message with this header.
    #[inline]
    pub fn address<R>(&self, peer: PeerId, hold: bool, send: impl FnOnce(ActiveMessage<'_>) -> R) -> R {
        let mut room = [0; ActiveMessage::MAX_HEADER];
        let header = postcard::to_slice(self, &mut room).expect("every header fits");
        send(ActiveMessage { peer, header, hold })
    }
}

/// Whose loan a token names.
#[derive(Clone, Copy)]
pub enum Side {
    Origin,
    Target,
}

/// The token for an entry of one side of a window.
pub fn token(window: u32, side: Side, index: usize) -> rankwire_ptl::Token {
    rankwire_ptl::Token(u64::from(window) << 32 | (index as u64) << 1 | side as u64)
}

/// The inverse of [`token`].
pub fn read_token(token: rankwire_ptl::Token) -> (u32, Side, usize) {
    let side = if token.0 & 1 == 0 { Side::Origin } else { Side::Target };
    ((token.0 >> 32) as u32, side, token.0 as u32 as usize >> 1)
}

/// The most data in one message of an accumulate, or of a put that has a table. It fits a second-level cache.
pub const LONGEST_PIECE: usize = 256 << 10;
