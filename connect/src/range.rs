//! The ports that a firewall leaves open.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use rankwire_ptl::{Kind, Parameter, Values};
use socket2::Socket;

/// The parameter that [`PortRange::of`] reads.
pub const PORT_RANGE: Parameter = Parameter::new(
    "port_range",
    Kind::Checked(|text| parse(text).map(drop)),
    "",
    "The ports to listen on, such as 20000-20255: one for each rank on a host. Empty is any.",
);

/// The ports that a transport may bind.
#[derive(Clone, Debug)]
pub struct PortRange {
    component: &'static str,
    /// Port 0 alone leaves the choice to the kernel.
    ports: RangeInclusive<u16>,
}

impl PortRange {
    /// The range that a transport's [`PORT_RANGE`] gives.
    pub fn of(values: &Values) -> Self {
        let ports = parse(values.text(PORT_RANGE.name)).expect("the value was checked when it was set");
        Self { component: values.component(), ports }
    }

    /// Binds a socket from `open` at `address`, on the first port for which that and `bound` succeed.
    pub(crate) fn bind(
        &self,
        mut address: SocketAddr,
        open: &dyn Fn(SocketAddr) -> io::Result<Socket>,
        bound: &dyn Fn(&Socket) -> io::Result<()>,
    ) -> io::Result<(Socket, SocketAddr)> {
        // Ranks start at different ports, so that each does not try all that the others took.
        let (count, start) = (self.ports.len(), std::process::id() as usize);
        for port in self.ports.clone().cycle().skip(start % count).take(count) {
            address.set_port(port);
            let socket = open(address)?;
            if address.is_ipv6() && !address.ip().is_loopback() {
                // A new address cannot be bound otherwise until duplicate detection has ended.
                let _ = socket.set_freebind_v6(true);
            }
            match socket.bind(&address.into()).and_then(|()| bound(&socket)) {
                Ok(()) => {
                    return socket.local_addr().map(|local| (socket, local.as_socket().unwrap_or(address)));
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse && port != 0 => {}
                Err(error) => return Err(error),
            }
        }
        let (component, (first, last)) = (self.component, self.ports.clone().into_inner());
        Err(io::Error::other(format!(
            "every port of {component}.port_range {first}-{last} is taken; it needs one for each rank on this host"
        )))
    }
}

fn parse(text: &str) -> Result<RangeInclusive<u16>, String> {
    if text.is_empty() {
        return Ok(0..=0);
    }
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected ports from 1 to 65535, the lower first, such as 20000-20255".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn port_ranges() {
        assert_eq!(parse("4000 - 4010"), Ok(4000..=4010));
        assert_eq!(parse("4000"), Ok(4000..=4000));
        for text in ["0-5", "9-8", "1-65536", "-", "http"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
