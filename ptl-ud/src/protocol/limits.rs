//! What the two ends of a link can take.

use serde::{Deserialize, Serialize};

use super::wire::SACK_LEN;

/// The most segments that are unacknowledged on a link.
pub(crate) const MAX_SEGMENTS: u32 = 8 * SACK_LEN as u32;
/// The smallest datagram that the protocol works with, which is also InfiniBand's smallest MTU.
pub(crate) const MIN_MTU: u32 = 256;

/// What one end can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits {
    /// The longest datagram.
    pub mtu: u32,
    /// The most unacknowledged segments from one peer.
    pub segments: u32,
    /// The most unacknowledged bytes from one peer, give or take a segment.
    pub bytes: u32,
}

impl Limits {
    /// What both ends can take. The other end's figures may be anything.
    pub fn shared_with(self, theirs: Self) -> Self {
        Self {
            mtu: self.mtu.min(theirs.mtu).max(MIN_MTU),
            segments: self.segments.min(theirs.segments).clamp(1, MAX_SEGMENTS),
            bytes: self.bytes.min(theirs.bytes).max(1),
        }
    }
}
