//! The libfabric transport of rankwire.

use rankwire_ptl::{Component, Error, Kind, Module, Parameter, Resource, Site, Values};

const NAME: &str = "fabric";

const PARAMETERS: &[Parameter] = &[
    Parameter::new("provider", Kind::Text, "", "The provider. By default, the first usable one."),
    Parameter::new("endpoint", Kind::Choice(&["rdm", "msg"]), "rdm", "The type of endpoint."),
];

/// The component `fabric`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fabric;

impl Component for Fabric {
    fn name(&self) -> &'static str {
        NAME
    }

    fn about(&self) -> &'static str {
        "Any network that libfabric has a provider for"
    }

    fn parameters(&self) -> &'static [Parameter] {
        PARAMETERS
    }

    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        Err(Error::new("this build has no libfabric support; build with `--features fabric`"))
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if site.named {
            self.query(values)?;
        }
        Ok(Vec::new())
    }
}
