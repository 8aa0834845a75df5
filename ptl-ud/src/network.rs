//! The IP addresses at which a module can be dialled, and the order in which to try a peer's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use rankwire_ptl::{Error, Kind, Parameter, Resource, Site, Values};
use rankwire_ptl_tcp::{Interface, check_interface_list};
use socket2::{Domain, Socket, Type};

/// The most addresses that a module publishes, or tries of a peer's.
const MAX_ADDRESSES: usize = 8;

pub(crate) const IF_INCLUDE: Parameter = Parameter::new(
    "if_include",
    Kind::Checked(check_interface_list),
    "",
    "The interfaces or subnets at which other hosts may dial this one. By default, all.",
);
pub(crate) const IF_EXCLUDE: Parameter = Parameter::new(
    "if_exclude",
    Kind::Checked(check_interface_list),
    "",
    "The interfaces or subnets at which they may not.",
);

pub(crate) fn resources(values: &Values) -> Result<Vec<Resource>, Error> {
    Ok(interfaces(values)?.iter().map(Interface::resource).collect())
}

/// A socket that does not block. One for IPv6 serves IPv4 as well.
pub(crate) fn bind(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

/// The chosen interfaces that lead to other hosts. With none, a module keeps to loopback.
#[derive(Debug, Default)]
pub(crate) struct Network {
    names: Vec<String>,
    addresses: Vec<IpNet>,
}

impl Network {
    pub fn choose(values: &Values, site: &Site) -> Result<Self, Error> {
        let mut network = Self::default();
        // A job on one host needs no list, but a name that matches nothing is a mistake there too.
        if site.one_host && !values.is_set("if_include") {
            return Ok(network);
        }
        let found = interfaces(values)?;
        if found.iter().all(|interface| interface.rejected.is_some()) {
            let component = values.component();
            let causes =
                found.iter().map(Interface::resource).map(|Resource { name, detail, rejected, .. }| {
                    format!("; {name} ({detail}): {}", rejected.unwrap_or_default())
                });
            return Err(Error::new(format!(
                "no network interface is usable, with {component}.if_include={} and {component}.if_exclude={}{}",
                values.text("if_include"),
                values.text("if_exclude"),
                causes.collect::<String>()
            )));
        }
        for Interface { name, addresses, loopback, rejected, .. } in found {
            if !site.one_host && !loopback && rejected.is_none() {
                network.names.push(name);
                network.addresses.extend(addresses);
            }
        }
        network.addresses.truncate(MAX_ADDRESSES);
        Ok(network)
    }

    pub fn names(&self) -> String {
        if self.names.is_empty() { "lo".to_owned() } else { self.names.join("+") }
    }

    pub fn ips(&self) -> Vec<IpAddr> {
        self.addresses.iter().map(IpNet::addr).collect()
    }

    /// An address that covers the chosen ones and loopback, with any port.
    pub fn bind_address(&self) -> SocketAddr {
        let ip: IpAddr = if self.addresses.is_empty() {
            Ipv4Addr::LOCALHOST.into()
        } else if self.has_ipv6() {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        (ip, 0).into()
    }

    /// Those of a peer's addresses that we can send to: first the ones on our own subnets, and last
    /// the ones that we have too, as every host does that of a container bridge.
    pub fn rank(&self, theirs: &[IpAddr], same_host: bool) -> Vec<IpAddr> {
        if same_host {
            return vec![Ipv4Addr::LOCALHOST.into()];
        }
        let usable = |ip: &IpAddr| !self.addresses.is_empty() && (ip.is_ipv4() || self.has_ipv6());
        let mut ips: Vec<_> = theirs.iter().copied().filter(usable).take(MAX_ADDRESSES).collect();
        let ours = || self.addresses.iter();
        ips.sort_by_key(|ip| (ours().any(|net| net.addr() == *ip), !ours().any(|net| net.contains(ip))));
        ips
    }

    fn has_ipv6(&self) -> bool {
        self.addresses.iter().any(|net| net.addr().is_ipv6())
    }
}

fn interfaces(values: &Values) -> Result<Vec<Interface>, Error> {
    let mut found = rankwire_ptl_tcp::interfaces(values.text("if_include"), values.text("if_exclude"))?;
    let link_local = |net: &IpNet| matches!(net.addr(), IpAddr::V6(ip) if ip.is_unicast_link_local());
    for interface in found.iter_mut().filter(|interface| interface.addresses.iter().all(link_local)) {
        interface.rejected.get_or_insert_with(|| "it has only a link-local address".to_owned());
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_subnet_is_tried_first_and_our_own_address_last() {
        let addresses = ["172.17.0.1/16", "192.0.2.1/24"].map(|net| net.parse().unwrap()).into();
        let network = Network { names: Vec::new(), addresses };
        let theirs = ["172.17.0.1", "2001:db8::2", "198.51.100.2", "192.0.2.2"].map(|ip| ip.parse().unwrap());
        assert_eq!(network.rank(&theirs, false), [theirs[3], theirs[2], theirs[0]]);
        assert_eq!(network.rank(&theirs, true), [Ipv4Addr::LOCALHOST]);
        assert!(Network::default().rank(&theirs, false).is_empty());
    }
}
