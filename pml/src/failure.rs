//! Why a request failed.

use std::any::Any;
use std::sync::Arc;

use rankwire_datatype::TypeCode;
use rankwire_ptl::{Error, PeerId};

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The message had `len` bytes. Those that fit in `capacity` were received.
    #[allow(missing_docs)]
    Truncated { len: usize, capacity: usize },
    /// The message's `len` bytes hold another type than the receive's. Those that fit were received.
    #[allow(missing_docs)]
    Mistyped { len: usize, sent: TypeCode, expected: TypeCode },
    /// The peer cannot be reached, died, or broke the protocol.
    #[allow(missing_docs)]
    Lost { peer: PeerId, cause: Error },
    /// The peer, or this end, said goodbye.
    Closed(PeerId),
    /// The maker of a promise failed it, for a reason of its own.
    Own(Reason),
}

/// A value that the layer only carries. It runs no user code when it is dropped.
#[derive(Clone, Debug)]
pub struct Reason(pub Arc<dyn Any + Send + Sync>);

impl PartialEq for Reason {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Reason {}
