//! The component `udp`.

mod socket;

use rankwire_connect::{Host, IF_EXCLUDE, IF_INCLUDE, PORT_RANGE, PortRange, Selection};
use rankwire_ptl::{Component, Error, Kind, Module, Parameter, Profile, Resource, Site, Values};

use crate::endpoint::Endpoint;
use crate::parameters;
use crate::protocol::MIN_MTU;
use socket::MAX_MTU;
pub(crate) use socket::UdpSockets;

const PRIORITY: u32 = 20;

const PARAMETERS: &[Parameter] = &[
    IF_INCLUDE,
    IF_EXCLUDE,
    PORT_RANGE,
    Parameter::new(
        "mtu",
        Kind::Size(MIN_MTU as u64, MAX_MTU as u64),
        "65507",
        "The longest datagram. The path's MTU and the peer's value lower it.",
    ),
    Parameter::new(
        "rcvbuf",
        Kind::Size(4 << 10, 512 << 20),
        "4MiB",
        "The socket's receive buffer, up to net.core.rmem_max. The window is no larger.",
    ),
    Parameter::new(
        "sndbuf",
        Kind::Size(4 << 10, 512 << 20),
        "4MiB",
        "The socket's send buffer, up to net.core.wmem_max.",
    ),
    parameters::WINDOW,
    parameters::EAGER_LIMIT,
    parameters::FRAG_SIZE,
    parameters::PEER_TIMEOUT,
    parameters::RETRIES,
    parameters::TIMESTAMPS,
];

/// Reliable links over one UDP socket for each address. It opens only when named.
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
        PARAMETERS
    }

    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error> {
        Selection::of(values).resources()
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if !site.named {
            return Ok(Vec::new());
        }
        let host = Host::survey(&Selection::of(values), PortRange::of(values), site)?;
        let sockets = UdpSockets::open(&host, values)?;
        let profile = Profile::new(self.name(), &host.rails[0].name, PRIORITY);
        Ok(vec![Box::new(Endpoint::open(profile, sockets, host, values, site)?)])
    }
}
