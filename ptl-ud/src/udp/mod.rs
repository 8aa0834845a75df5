//! The component `udp`.

use rankwire_ptl::{Component, Error, Module, Parameter, Resource, Site, Values};

/// Reliable links over UDP sockets. It opens only when named.
#[derive(Clone, Copy, Debug, Default)]
pub struct Udp;

impl Component for Udp {
    fn name(&self) -> &'static str {
        "udp"
    }

    fn about(&self) -> &'static str {
        "UDP sockets with our own reliability; used only when named"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[]
    }

    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        Err(Error::new("this build has no udp"))
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if site.named {
            self.query(values)?;
        }
        Ok(Vec::new())
    }
}
