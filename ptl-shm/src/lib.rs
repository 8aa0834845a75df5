//! The shared-memory transport of rankwire.
//!
//! Each module owns a *segment*, a `memfd` that its peers map. It holds the module's sleep word, its
//! *inbox* for all senders, and its tables for long copies. A peer that sends often gets a *ring* of its
//! own. Segments and rings are passed over a Unix socket, one for each link, whose end of file also tells
//! that the peer will not touch our memory again.
//!
//! Long messages are copied once, from one process to the other, by both ranks at the same time.

mod area;
mod claim;
mod connection;
mod domain;
mod inbox;
mod inlet;
mod limits;
mod link;
mod module;
mod offer;
mod partner;
mod reach;
mod record;
mod region;
mod ring;
mod segment;
mod sleep;
mod socket;
#[cfg(test)]
mod tests;
mod transfer;

use rankwire_ptl::{Component, Error, Module, Parameter, Resource, Site, Values};

use self::limits::{NAME, RESOURCE};

/// The `shm` component.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shm;

impl Component for Shm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn about(&self) -> &'static str {
        "Shared memory between ranks on one host"
    }

    fn parameters(&self) -> &'static [Parameter] {
        limits::PARAMETERS
    }

    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        area::create(0).map_err(|cause| Error::during("cannot create shared memory", cause))?;
        Ok(vec![Resource::new(RESOURCE, "ranks that share this kernel and network namespace")])
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        let module = module::ShmModule::open(limits::Limits::new(values, site), site)
            .map_err(|cause| Error::during("cannot set up shared memory", cause))?;
        Ok(vec![Box::new(module)])
    }
}
