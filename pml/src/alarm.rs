//! Word that receives on a context may wait in vain.

use rankwire_ptl::PeerId;

use crate::envelope::{Context, Envelope};
use crate::failure::Failure;
use crate::request::NOBODY;

/// Which receives on a context a lost peer makes hopeless, beside those that name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Those from any source that wait now, or else the next that would have to wait.
    NextWildcard,
    /// All from any source that would have to wait.
    Wildcards,
    /// All. Messages are dropped, so that their senders do not wait either.
    Everything,
}

pub(crate) struct Alarm {
    pub context: Context,
    pub reach: Reach,
    pub failure: Failure,
}

impl Alarm {
    pub fn covers(&self, peer: PeerId, pattern: &Envelope) -> bool {
        self.context == pattern.context && (self.reach == Reach::Everything || peer == NOBODY)
    }
}
