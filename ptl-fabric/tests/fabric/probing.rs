//! Finding and choosing providers.

use rankwire_ptl::Component;
use rankwire_ptl_fabric::Fabric;

use crate::{open, values};

#[test]
#[ignore = "needs libfabric"]
fn each_provider_is_listed_with_its_limits_or_a_reason() {
    let find = |settings, name: &str| {
        let resources = Fabric.query(&values(settings)).unwrap();
        resources.iter().find(|resource| resource.name.starts_with(name)).unwrap().clone()
    };
    let shm = find(&[], "shm");
    assert!(
        shm.rejected.is_none() && shm.detail.contains("inject") && shm.detail.contains("software"),
        "{shm:?}"
    );
    assert!(find(&[("endpoint", "msg")], "shm").rejected.unwrap().contains("no msg endpoints"));
    assert!(find(&[("provider", "shm")], "tcp").rejected.unwrap().contains("fabric.provider is shm"));
    assert_eq!(find(&[("provider", "udp")], "udp;ofi_rxd").rejected, None);
}

#[test]
#[ignore = "needs libfabric"]
fn what_was_named_and_cannot_be_used_is_an_error() {
    for (settings, expected) in [
        (&[("provider", "smh")][..], "no provider \"smh\" with a device here; the nearest is shm"),
        (&[("provider", "shm"), ("endpoint", "msg")], "shm cannot be used: it has no msg endpoints"),
        (&[("provider", "shm;ofi_rxm")], "shm;ofi_rxm cannot be used"),
        (&[("provider", "tcp"), ("domain", "nowhere0")], "no usable domain \"nowhere0\""),
        (&[("provider", "t\0cp")], "fabric.provider"),
    ] {
        let error = open(settings, true).err().unwrap_or_else(|| panic!("{settings:?} opened"));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs libfabric"]
fn a_software_provider_stays_on_loopback_and_ranks_last() {
    for provider in ["tcp", "udp"] {
        let modules = open(&[("provider", provider)], true).unwrap();
        let profile = modules[0].profile();
        assert!(
            profile.resource.starts_with(provider) && profile.resource.ends_with(" on lo"),
            "{profile:?}"
        );
        assert_eq!(profile.priority, 10);
    }
}
