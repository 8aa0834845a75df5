//! The headers of partitioned messages. A receive is named by its number at its own rank.

use rankwire_pml::{ActiveMessage, Breach, Failure, Port};
use rankwire_ptl::PeerId;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

/// What pairs a send with a receive: the peer, the context and the tag.
pub type Key = (PeerId, u32, i32);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Header {
    Offer {
        receive: u64,
        context: u32,
        tag: i32,
        len: u64,
    },
    /// The receive has started a round.
    Clear {
        receive: u64,
    },
    /// It was freed.
    Withdrawal {
        receive: u64,
    },
    /// The payload has `count` of the sender's `partitions`.
    Data {
        receive: u64,
        first: u32,
        count: u32,
        partitions: u32,
    },
    /// In place of a round's data: the send has another length.
    Mismatch {
        receive: u64,
        len: u64,
    },
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self, Breach> {
        postcard::from_bytes(bytes).map_err(|_| "a partitioned message has a malformed header")
    }

    /// Lets `send` have the message with this header.
    pub fn address<R>(&self, peer: PeerId, send: impl FnOnce(ActiveMessage<'_>) -> R) -> R {
        let mut room = [0; ActiveMessage::MAX_HEADER];
        send(ActiveMessage {
            peer,
            header: postcard::to_slice(self, &mut room).expect("all fit"),
            hold: false,
        })
    }

    pub fn send(&self, peer: PeerId, port: &mut Port<'_>) {
        self.address(peer, |message| port.send(message, &[]));
    }
}

pub fn mismatch(sent: u64, expected: u64) -> Failure {
    let message = format!("a partitioned send of {sent} bytes met a receive of {expected}");
    Error::new(ErrorKind::Truncated, message).into_failure()
}
