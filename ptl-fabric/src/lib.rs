//! The libfabric transport of rankwire.
//!
//! Frames travel on a provider's endpoints. Beside them each link has a TCP connection, its *side
//! channel*, for what providers do not agree on: it carries the handshake and acknowledgements, and
//! its end tells that the peer is dead.

mod constants;
#[cfg(feature = "fabric")]
mod ofi;
#[cfg(feature = "fabric")]
mod provider;
#[cfg(feature = "fabric")]
mod transport;

use rankwire_connect::PORT_RANGE;
use rankwire_ptl::{Component, Error, Kind, Module, Parameter, Resource, Site, Values};

use crate::constants::{MAX_PAYLOAD, NAME};

const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "provider",
        Kind::Text,
        "",
        "The provider, such as verbs, efa, tcp or udp;ofi_rxd. By default the best that is usable.",
    ),
    Parameter::new(
        "endpoint",
        Kind::Choice(&["rdm", "msg"]),
        "rdm",
        "One endpoint for all peers (rdm), or a connected endpoint for each (msg).",
    ),
    Parameter::new(
        "domain",
        Kind::Text,
        "",
        "The provider's domain, which is a device or an interface. By default the fastest nearest to the rank.",
    ),
    Parameter::new(
        "interface",
        Kind::Text,
        "",
        "The IP interface for side channels between hosts. By default the domain's, or all that are up.",
    ),
    PORT_RANGE,
    Parameter::new(
        "lanes",
        Kind::Count(1, 4096),
        "64",
        "The sends in flight, with a 64 KiB buffer each, and four times the receives. The provider's limits may lower it.",
    ),
    Parameter::new(
        "eager_limit",
        Kind::Size(0, MAX_PAYLOAD as u64),
        "64KiB",
        "The longest message that is sent without asking the receiver.",
    ),
    Parameter::new("rma", Kind::Flag, "true", "Move large messages by remote reads, where the provider can."),
    Parameter::new(
        "rma_threshold",
        Kind::Size(0, 1 << 40),
        "64KiB",
        "The shortest message that moves by a remote read. Unless set, it is the eager limit.",
    ),
    Parameter::new(
        "timeout",
        Kind::Duration,
        "20s",
        "How long a host may be unreachable, or the fabric may carry nothing to a peer that is running.",
    ),
];

/// The component `fabric`. Without the feature `fabric` it has its parameters, and no resources.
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

    #[cfg(feature = "fabric")]
    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error> {
        provider::survey(values)
    }

    #[cfg(feature = "fabric")]
    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if !site.named && (site.one_host || rankwire_connect::adapter::active().is_empty()) {
            return Ok(Vec::new());
        }
        ofi::library::get_for(site.job_size as usize)?;
        let (mut providers, mut causes) = (provider::Provider::ranked(values, site.one_host)?, Vec::new());
        providers.retain(|provider| site.named || provider.hardware);
        let wanted_hardware = providers.first().is_some_and(|best| best.hardware);
        for provider in providers {
            let action =
                format!("cannot open the libfabric provider {} on {}", provider.name, provider.domain);
            let is_second_best = !provider.hardware && wanted_hardware;
            if causes.iter().all(|(tried, _)| *tried != action) {
                match transport::Transport::open(provider, values, site) {
                    Ok(module) => {
                        if let Some((action, cause)) = causes.first().filter(|_| is_second_best) {
                            site.directory.mention_idle_adapter(&format!("{action}: {cause}"));
                        }
                        return Ok(vec![Box::new(module)]);
                    }
                    Err(cause) => causes.push((action, cause)),
                }
            }
        }
        let causes: Vec<_> = causes.iter().map(|(action, cause)| format!("{action}: {cause}")).collect();
        match (&causes[..], values.text("provider")) {
            ([], "") => {
                Err(Error::new("libfabric has no usable provider for the adapter; see `rankwire info`"))
            }
            ([], _) => Ok(Vec::new()),
            _ => Err(Error::new(causes.join("; "))),
        }
    }

    #[cfg(not(feature = "fabric"))]
    fn query(&self, _: &Values) -> Result<Vec<Resource>, Error> {
        Err(Error::new("this build has no libfabric support; build with `--features fabric`"))
    }

    #[cfg(not(feature = "fabric"))]
    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if site.named {
            self.query(values)?;
        }
        Ok(Vec::new())
    }
}
