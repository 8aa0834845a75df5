//! The component `udp`.

mod socket;

use rankwire_ptl::{Component, Error, Kind, Module, Parameter, Profile, Resource, Site, Values};

use crate::endpoint::Endpoint;
use crate::network::{self, Network};
use crate::parameters;
use crate::protocol::MIN_MTU;
use socket::MAX_MTU;
pub(crate) use socket::UdpSocket;

const PRIORITY: u32 = 20;

const PARAMETERS: &[Parameter] = &[
    network::IF_INCLUDE,
    network::IF_EXCLUDE,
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

/// Reliable links over one UDP socket. It opens only when named.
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
        network::resources(values)
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        if !site.named {
            return Ok(Vec::new());
        }
        let network = Network::choose(values, site)?;
        let address = network.bind_address();
        let socket = UdpSocket::open(address, values)
            .map_err(|cause| Error::during(format_args!("cannot open a UDP socket on {address}"), cause))?;
        let profile = Profile::new(self.name(), network.names(), PRIORITY);
        Ok(vec![Box::new(Endpoint::open(profile, socket, network, values, site)?)])
    }
}
