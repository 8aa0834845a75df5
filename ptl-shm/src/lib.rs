//! The shared-memory transport of rankwire.

use rankwire_ptl::{Component, Error, Module, Parameter, Resource, Site, Values};

/// The `shm` component.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shm;

impl Component for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn about(&self) -> &'static str {
        "Shared memory between ranks on one host"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[]
    }

    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        Err(Error::new("this build has no shared-memory module"))
    }

    fn open(&self, _: &Values, _: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        Ok(Vec::new())
    }
}
