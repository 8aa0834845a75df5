//! This host's network interfaces, and the choice among them.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use rankwire_ptl::{Error, Resource};

/// Bridges and tunnels seldom lead to a peer, so a limit on modules drops them first.
const UNLIKELY: &[&str] =
    &["docker", "br-", "virbr", "lxc", "lxd", "podman", "cni", "flannel", "cali", "tun", "tap", "wg"];

/// A network interface that has an IP address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// Its name.
    pub name: String,
    /// Its addresses with their prefixes, IPv4 first. Unless it is rejected, only the chosen ones.
    pub addresses: Vec<IpNet>,
    /// Whether it is the loopback interface.
    pub loopback: bool,
    /// Why it is not to be used, if so.
    pub rejected: Option<String>,
}

impl Interface {
    /// The interface as `rankwire info` shows it.
    pub fn resource(&self) -> Resource {
        let addresses: Vec<_> = self.addresses.iter().map(IpNet::to_string).collect();
        let resource = Resource::new(&self.name, addresses.join(", "));
        match &self.rejected {
            Some(reason) => resource.reject(reason),
            None => resource,
        }
    }

    /// Keeps the wanted addresses, or is rejected if there is none.
    fn narrow(&mut self, reason: &str, wanted: impl Fn(&str, IpAddr) -> bool) {
        let kept: Vec<_> =
            self.addresses.iter().copied().filter(|net| wanted(&self.name, net.addr())).collect();
        if kept.is_empty() {
            self.rejected.get_or_insert_with(|| reason.to_owned());
        } else if self.rejected.is_none() {
            self.addresses = kept;
        }
    }
}

/// Lists this host's interfaces, the likeliest to reach another host first and loopback last.
///
/// `include` and `exclude` are lists that [`check_interface_list`] accepts. An interface is rejected
/// when it is down, when `include` is not empty and leaves it out, or when `exclude` names it.
/// Link-local IPv6 addresses are chosen only on a host that has no others.
pub fn interfaces(include: &str, exclude: &str) -> Result<Vec<Interface>, Error> {
    choose(all()?, include, exclude)
}

/// Checks a comma-separated list of names (`eth0`, `ib*`), addresses and subnets (`10.1.0.0/16`).
/// It fits [`Kind::Checked`](rankwire_ptl::Kind::Checked).
pub fn check_interface_list(list: &str) -> Result<(), String> {
    patterns(list).map(drop)
}

/// Whether `address` means something only together with an interface.
pub(crate) fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// Every interface with all of its addresses. Those that are down are rejected.
pub(crate) fn all() -> Result<Vec<Interface>, Error> {
    let entries =
        nix::ifaddrs::getifaddrs().map_err(|cause| Error::during("cannot list network interfaces", cause))?;
    let mut found: Vec<Interface> = Vec::new();
    for entry in entries {
        let Some((address, mask)) = ip(entry.address).zip(ip(entry.netmask)) else { continue };
        let net = IpNet::with_netmask(address, mask).unwrap_or(address.into());
        // "eth0:1" labels a further address of eth0.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        if let Some(known) = found.iter_mut().find(|known| known.name == name) {
            known.addresses.push(net);
            continue;
        }
        let up = entry.flags.contains(InterfaceFlags::IFF_UP)
            && entry.flags.intersects(InterfaceFlags::IFF_RUNNING | InterfaceFlags::IFF_LOWER_UP);
        found.push(Interface {
            name: name.to_owned(),
            addresses: vec![net],
            loopback: entry.flags.contains(InterfaceFlags::IFF_LOOPBACK),
            rejected: (!up).then(|| "it is down".to_owned()),
        });
    }
    Ok(found)
}

pub(crate) fn choose(
    mut found: Vec<Interface>,
    include: &str,
    exclude: &str,
) -> Result<Vec<Interface>, Error> {
    let (include, exclude) = (patterns(include).map_err(Error::new)?, patterns(exclude).map_err(Error::new)?);
    let listed =
        |list: &[Pattern], name: &str, address| list.iter().any(|entry| entry.matches(name, address));
    for interface in &mut found {
        interface.addresses.sort_by_key(|net| net.addr().is_ipv6());
        if !include.is_empty() {
            interface.narrow("if_include leaves it out", |name, address| listed(&include, name, address));
        }
        interface.narrow("if_exclude names it", |name, address| !listed(&exclude, name, address));
    }
    let outward = found.iter().filter(|interface| !interface.loopback && interface.rejected.is_none());
    if outward.flat_map(|interface| &interface.addresses).any(|net| !is_link_local(net.addr())) {
        for interface in &mut found {
            interface.narrow("it has only a link-local address", |_, address| !is_link_local(address));
        }
    }
    found.sort_by_key(|interface| {
        (interface.loopback, UNLIKELY.iter().any(|prefix| interface.name.starts_with(prefix)))
    });
    Ok(found)
}

fn ip(address: Option<SockaddrStorage>) -> Option<IpAddr> {
    let address = address?;
    let v4 = address.as_sockaddr_in().map(|address| address.ip().into());
    v4.or_else(|| address.as_sockaddr_in6().map(|address| address.ip().into()))
}

enum Pattern<'a> {
    Name(&'a str),
    Prefix(&'a str),
    Subnet(IpNet),
}

impl Pattern<'_> {
    fn matches(&self, name: &str, address: IpAddr) -> bool {
        match self {
            Self::Name(wanted) => name == *wanted,
            Self::Prefix(prefix) => name.starts_with(prefix),
            Self::Subnet(net) => net.contains(&address),
        }
    }
}

fn patterns(list: &str) -> Result<Vec<Pattern<'_>>, String> {
    let words = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    words
        .map(|word| {
            if let Ok(net) = word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from)) {
                Ok(Pattern::Subnet(net))
            } else if word.contains(['/', ':']) || word.chars().all(|c| c.is_ascii_digit() || c == '.') {
                Err(format!("{word:?} is neither an interface such as eth0 nor a subnet such as 10.1.0.0/16"))
            } else {
                Ok(word.strip_suffix('*').map_or(Pattern::Name(word), Pattern::Prefix))
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(host: &[(&str, &str)], include: &str, exclude: &str) -> Vec<String> {
        let host = host.iter().map(|(name, addresses)| Interface {
            name: name.to_string(),
            addresses: addresses.split(' ').map(|net| net.parse().unwrap()).collect(),
            loopback: *name == "lo",
            rejected: None,
        });
        let found = choose(host.collect(), include, exclude).unwrap();
        let usable = found.iter().map(Interface::resource).filter(|resource| resource.rejected.is_none());
        usable.map(|resource| format!("{} {}", resource.name, resource.detail)).collect()
    }

    const HOST: &[(&str, &str)] = &[
        ("lo", "127.0.0.1/8"),
        ("docker0", "172.17.0.1/16"),
        ("veth7", "fe80::7/64"),
        ("ib0", "fd00::1/64 10.1.0.1/16 fe80::1/64"),
    ];

    #[test]
    fn real_networks_come_before_bridges_and_loopback() {
        let expected = ["ib0 10.1.0.1/16, fd00::1/64", "docker0 172.17.0.1/16", "lo 127.0.0.1/8"];
        assert_eq!(chosen(HOST, "", ""), expected);
    }

    #[test]
    fn lists_take_names_prefixes_addresses_and_subnets() {
        assert_eq!(chosen(HOST, " ib* , eth9", "10.0.0.0/8"), ["ib0 fd00::1/64"]);
        assert_eq!(chosen(HOST, "10.1.0.1", ""), ["ib0 10.1.0.1/16"]);
        assert_eq!(chosen(HOST, "", "lo,ib0"), ["docker0 172.17.0.1/16"]);
        for list in ["10.1.0.0/33", "10.1.0", "eth0,fd00:::/8"] {
            assert!(check_interface_list(list).is_err(), "{list}");
        }
    }

    #[test]
    fn a_link_local_address_is_the_last_resort() {
        assert_eq!(chosen(HOST, "veth7", ""), ["veth7 fe80::7/64"]);
    }
}
