//! What peers send to, or dial.

use rankwire_ptl::Error;

use crate::ofi::{Endpoint, Listener};

pub enum Port {
    Shared(Endpoint),
    Listener(Listener),
}

impl Port {
    #[inline]
    pub fn shared(&self) -> Option<&Endpoint> {
        match self {
            Self::Shared(endpoint) => Some(endpoint),
            Self::Listener(_) => None,
        }
    }

    pub fn name(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Shared(endpoint) => endpoint.name(),
            Self::Listener(listener) => listener.name(),
        }
    }
}
