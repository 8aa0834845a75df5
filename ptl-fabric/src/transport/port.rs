//! What peers send to, or dial.

use rankwire_ptl::Error;

use crate::ofi::{Domain, Endpoint, Listener, Registration};

pub enum Port {
    Shared(Endpoint),
    Listener(Listener),
    /// The module has given up, and calls the provider no more.
    Closed(Error),
}

impl Port {
    #[inline]
    pub fn shared(&self) -> Option<&Endpoint> {
        match self {
            Self::Shared(endpoint) => Some(endpoint),
            Self::Listener(_) | Self::Closed(_) => None,
        }
    }

    pub fn name(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Shared(endpoint) => endpoint.name(),
            Self::Listener(listener) => listener.name(),
            Self::Closed(cause) => Err(cause.clone()),
        }
    }

    #[inline]
    pub fn check(&self) -> Result<(), &Error> {
        if let Self::Closed(cause) = self { Err(cause) } else { Ok(()) }
    }

    /// # Safety
    /// As for [`Domain::register`].
    pub unsafe fn register(
        &self,
        domain: &Domain,
        memory: (*mut u8, usize),
        access: u32,
    ) -> Result<Registration, Error> {
        self.check().map_err(Error::clone)?;
        // SAFETY: the caller's promise.
        unsafe { domain.register(self.shared().map(Endpoint::fid), memory, access) }
    }
}
