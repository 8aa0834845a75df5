//! This host's network interfaces, and the choice among them.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use rankwire_ptl::{Error, Kind, Parameter, Resource, Values};
use socket2::Domain;

use crate::socket;

const LIST: Kind = Kind::Checked(|list| patterns(list).map(drop));

/// A parameter that [`Selection::of`] reads.
pub const IF_INCLUDE: Parameter = Parameter::new(
    "if_include",
    LIST,
    "",
    "The only interfaces to use between hosts, by name or subnet: eth0,ib*,10.1.0.0/16.",
);
/// The other parameter that [`Selection::of`] reads.
pub const IF_EXCLUDE: Parameter =
    Parameter::new("if_exclude", LIST, "", "Interfaces not to use between hosts, by name or subnet.");

/// Bridges and tunnels seldom lead to a peer, so a limit on modules drops them first.
const UNLIKELY: &[&str] =
    &["docker", "br-", "virbr", "lxc", "lxd", "podman", "cni", "flannel", "cali", "tun", "tap", "wg"];

/// A network interface that has an IP address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Interface {
    pub name: String,
    /// Its addresses with their prefixes, IPv4 first. Unless it is rejected, only the chosen ones.
    pub addresses: Vec<IpNet>,
    pub loopback: bool,
    /// Why it is not to be used, if so.
    pub rejected: Option<String>,
}

impl Interface {
    /// The interface as `rankwire info` shows it.
    fn resource(&self) -> Resource {
        let addresses: Vec<_> = self.addresses.iter().map(IpNet::to_string).collect();
        let resource = Resource::new(&self.name, addresses.join(", "));
        match &self.rejected {
            Some(reason) => resource.reject(reason),
            None => resource,
        }
    }

    fn is_outward(&self) -> bool {
        !self.loopback && self.rejected.is_none()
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

/// Which interfaces a transport uses.
pub struct Selection<'a> {
    /// The transport.
    pub component: &'static str,
    /// Its parameter for `include`.
    pub parameter: &'static str,
    /// A list of names (`eth0`, `ib*`), addresses and subnets (`10.1.0.0/16`). If empty, it includes all.
    pub include: &'a str,
    /// Another such list.
    pub exclude: &'a str,
    /// The most interfaces, loopback aside.
    pub limit: usize,
    /// Whether one module serves them all. It then uses no link-local address, which names no interface.
    pub joined: bool,
}

impl<'a> Selection<'a> {
    /// What a transport's [`IF_INCLUDE`] and [`IF_EXCLUDE`] choose, for one module.
    pub fn of(values: &'a Values) -> Self {
        let [include, exclude] = [IF_INCLUDE, IF_EXCLUDE].map(|parameter| values.text(parameter.name));
        let (component, parameter) = (values.component(), IF_INCLUDE.name);
        Self { component, parameter, include, exclude, limit: usize::MAX, joined: true }
    }

    /// This host's interfaces, as `rankwire info` shows them.
    pub fn resources(&self) -> Result<Vec<Resource>, Error> {
        Ok(self.judge(all()?)?.iter().map(Interface::resource).collect())
    }

    /// The chosen ones among `found`. It is an error if there is none.
    pub(crate) fn usable(&self, found: Vec<Interface>) -> Result<Vec<Interface>, Error> {
        let (usable, rejected): (Vec<_>, Vec<_>) =
            self.judge(found)?.into_iter().partition(|interface| interface.rejected.is_none());
        if !usable.is_empty() {
            return Ok(usable);
        }
        let mut message = "no network interface is usable".to_owned();
        for (name, list) in [(self.parameter, self.include), (IF_EXCLUDE.name, self.exclude)] {
            if !list.is_empty() {
                message += &format!(", with {}.{name}={list}", self.component);
            }
        }
        for Resource { name, detail, rejected, .. } in rejected.iter().map(Interface::resource) {
            message += &format!("; {name} ({detail}): {}", rejected.unwrap_or_default());
        }
        Err(Error::new(message))
    }

    /// Rejects what is not chosen, and puts the likeliest to reach another host first and loopback last.
    fn judge(&self, mut found: Vec<Interface>) -> Result<Vec<Interface>, Error> {
        let include = patterns(self.include).map_err(Error::new)?;
        let exclude = patterns(self.exclude).map_err(Error::new)?;
        let listed =
            |list: &[Pattern], name: &str, address| list.iter().any(|entry| entry.matches(name, address));
        let left_out = format!("{} leaves it out", self.parameter);
        for interface in &mut found {
            interface.addresses.sort_by_key(|net| net.addr().is_ipv6());
            if !include.is_empty() {
                interface.narrow(&left_out, |name, address| listed(&include, name, address));
            }
            interface.narrow("if_exclude names it", |name, address| !listed(&exclude, name, address));
        }
        // Link-local addresses are the last resort.
        let mut outward = found.iter().filter(|it| it.is_outward()).flat_map(|it| &it.addresses);
        if self.joined || outward.any(|net| !is_link_local(net.addr())) {
            for interface in &mut found {
                interface.narrow("it has only a link-local address", |_, address| !is_link_local(address));
            }
        }
        found.sort_by_key(|it| (it.loopback, UNLIKELY.iter().any(|prefix| it.name.starts_with(prefix))));
        for interface in found.iter_mut().filter(|it| it.is_outward()).skip(self.limit) {
            interface.rejected = Some("max_modules is reached".to_owned());
        }
        Ok(found)
    }
}

/// Whether `address` means something only together with an interface.
pub(crate) fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// Every interface with the addresses that this process can use. Those that are down are rejected.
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
    for (family, name) in [(Domain::IPV4, "IPv4"), (Domain::IPV6, "IPv6")] {
        if !socket::supports(family) {
            let reason = format!("it has only {name}, which this process may not use");
            let is_other = |_: &str, address: IpAddr| address.is_ipv6() != (family == Domain::IPV6);
            found.iter_mut().for_each(|interface| interface.narrow(&reason, is_other));
        }
    }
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
        let selection = Selection { component: "", parameter: "", include, exclude, limit: 8, joined: false };
        let found = selection.judge(host.collect()).unwrap();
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
            assert!(patterns(list).is_err(), "{list}");
        }
    }

    #[test]
    fn a_link_local_address_is_the_last_resort() {
        assert_eq!(chosen(HOST, "veth7", ""), ["veth7 fe80::7/64"]);
    }
}
