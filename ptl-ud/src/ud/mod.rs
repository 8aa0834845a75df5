//! The component `ud`.

#[cfg(any(feature = "verbs", test))]
mod clock;
mod partition;
#[cfg(feature = "verbs")]
mod verbs;

use rankwire_connect::{IF_EXCLUDE, IF_INCLUDE, PORT_RANGE};
use rankwire_ptl::{Component, Error, Kind, Module, Parameter, Resource, Site, Values};

use crate::parameters;

const PARAMETERS: &[Parameter] = &[
    Parameter::new("device", Kind::Text, "", "The RDMA device. By default, the fastest nearest to the rank."),
    Parameter::new("port", Kind::Count(0, 255), "0", "The device's port. 0 takes the best that is active."),
    Parameter::new(
        "gid_index",
        Kind::Checked(check_gid_index),
        "auto",
        "The port's GID. On RoCE, auto prefers a routable RoCE v2 GID, and IPv4 to IPv6.",
    ),
    Parameter::new(
        "pkey",
        Kind::Checked(|text| partition::Pkey::parse(text).map(drop)),
        "auto",
        "The InfiniBand partition, such as 0x8001. auto takes the first that the port is a full member of.",
    ),
    Parameter::new(
        "rx_depth",
        Kind::Count(16, 16384),
        "1024",
        "The receive buffers that all peers share. A low memlock limit gives fewer.",
    ),
    Parameter::new("tx_depth", Kind::Count(16, 8192), "256", "The send buffers that all peers share."),
    Parameter::new(
        "traffic_class",
        Kind::Count(0, 255),
        "0",
        "The traffic class of routed packets. On RoCE v2 it is the DSCP value times four.",
    ),
    Parameter::new("service_level", Kind::Count(0, 15), "0", "The InfiniBand service level."),
    IF_INCLUDE,
    IF_EXCLUDE,
    PORT_RANGE,
    parameters::WINDOW,
    parameters::EAGER_LIMIT,
    parameters::FRAG_SIZE,
    parameters::PEER_TIMEOUT,
    parameters::RETRIES,
    parameters::TIMESTAMPS,
];

fn check_gid_index(text: &str) -> Result<(), String> {
    let known = text == "auto" || text.parse::<u8>().is_ok();
    if known { Ok(()) } else { Err("expected auto or a whole number from 0 to 255".into()) }
}

/// Reliable links over one verbs queue pair for unreliable datagrams. It needs the feature `verbs`.
///
/// Unless it is named, it opens only in a job between hosts, and only on hardware.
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
        PARAMETERS
    }

    #[cfg(feature = "verbs")]
    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error> {
        verbs::resources(values)
    }

    #[cfg(feature = "verbs")]
    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if site.one_host && !site.named { Ok(Vec::new()) } else { verbs::open(values, site) }
    }

    #[cfg(not(feature = "verbs"))]
    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        Err(Error::new("this build has no verbs; build rankwire with `--features verbs`"))
    }

    #[cfg(not(feature = "verbs"))]
    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if site.named {
            self.query(values)?;
        }
        Ok(Vec::new())
    }
}
