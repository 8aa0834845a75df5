//! Tests of the component `fabric`. Those with a provider send only on loopback.

#[cfg(feature = "fabric")]
mod faults;
#[cfg(feature = "fabric")]
mod links;
#[cfg(feature = "fabric")]
mod probing;
#[cfg(feature = "fabric")]
mod providers;

use std::sync::Arc;

use rankwire_ptl::{Component, Directory, Error, Identity, Module, Peer, PeerId, Site, Values};
use rankwire_ptl_fabric::Fabric;

struct Nobody;

impl Directory for Nobody {
    fn peer(&self, _: PeerId) -> Result<Arc<Peer>, Error> {
        Err(Error::new("there are no peers"))
    }

    fn identify(&self, _: Identity) -> Option<Arc<Peer>> {
        None
    }
}

fn values(settings: &[(&str, &str)]) -> Values {
    let mut values = Values::new("fabric", Fabric.parameters());
    settings.iter().for_each(|(name, value)| values.set(name, value).unwrap());
    values
}

fn open(settings: &[(&str, &str)], named: bool) -> Result<Vec<Box<dyn Module>>, String> {
    let mut site = Site::new(Arc::new(Nobody), 2);
    site.named = named;
    Fabric.open(&values(settings), &site).map_err(|error| error.to_string())
}

#[test]
fn it_opens_nothing_on_one_host_unless_named() {
    assert!(open(&[("provider", "tcp")], false).unwrap().is_empty());
}

#[test]
fn every_default_is_a_legal_value() {
    let defaults: Vec<_> = Fabric.parameters().iter().map(|row| (row.name, row.default)).collect();
    assert_eq!(values(&defaults).number("eager_limit"), 64 << 10);
}

#[test]
#[cfg(not(feature = "fabric"))]
fn a_build_without_the_feature_says_which_to_add() {
    assert!(Fabric.query(&values(&[])).unwrap_err().to_string().contains("--features fabric"));
    assert!(open(&[], true).err().unwrap().contains("--features fabric"));
}
