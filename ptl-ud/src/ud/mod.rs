//! The component `ud`.

mod sysfs;

pub use sysfs::active_rdma_ports;

use rankwire_ptl::{Component, Error, Module, Parameter, Resource, Site, Values};

/// Reliable links over verbs unreliable datagrams.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ud;

impl Component for Ud {
    fn name(&self) -> &'static str {
        "ud"
    }

    fn about(&self) -> &'static str {
        "InfiniBand and RoCE through verbs unreliable datagrams"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[]
    }

    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        Err(Error::new("this build has no verbs; build rankwire with `--features verbs`"))
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if site.named {
            self.query(values)?;
        }
        Ok(Vec::new())
    }
}
