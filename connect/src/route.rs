//! What a module publishes, and which module dials which of a peer's addresses.
//!
//! Each address is dialled by one module: the one on its subnet, or else the one whose interface
//! the kernel routes it through. So a link runs over the interface that its module is named for.

use std::net::{IpAddr, SocketAddr, UdpSocket};

use ipnet::IpNet;
use rankwire_ptl::Error;
use socket2::{Domain, Socket, Type};

use crate::dial::{Plan, Route, Unreachable};
use crate::host::{Host, MAX_ADDRESSES, Rail};
use crate::interface::is_link_local;

/// How often an address that hangs up is tried, over about five seconds.
const TRIES: u32 = 12;

/// Addresses in the short form that goes through the launcher.
pub fn encode_addresses(addresses: impl IntoIterator<Item = SocketAddr>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for address in addresses {
        match address.ip() {
            IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
            IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
        }
        bytes.extend(address.port().to_le_bytes());
    }
    bytes
}

/// The addresses in `bytes`, up to the first that is malformed.
pub fn decode_addresses(mut bytes: &[u8]) -> impl Iterator<Item = SocketAddr> {
    let next = move || {
        let (ip, rest) = match bytes.split_first()? {
            (4, rest) => rest.split_first_chunk::<4>().map(|(ip, rest)| (IpAddr::from(*ip), rest))?,
            (6, rest) => rest.split_first_chunk::<16>().map(|(ip, rest)| (IpAddr::from(*ip), rest))?,
            _ => return None,
        };
        let (port, rest) = rest.split_first_chunk()?;
        bytes = rest;
        Some(SocketAddr::new(ip, u16::from_le_bytes(*port)))
    };
    // The first module also listens on loopback.
    std::iter::from_fn(next).take(MAX_ADDRESSES + 1)
}

impl Host {
    /// A module's routes to a peer whose modules have `published` these addresses, or why it has none.
    pub fn plan<'a>(
        &self,
        module: usize,
        published: impl IntoIterator<Item = &'a [u8]>,
        same_host: bool,
    ) -> Result<Plan, Error> {
        let of_rail = |(rail, bytes)| decode_addresses(bytes).map(move |at| (rail, at));
        let theirs: Vec<_> = published.into_iter().enumerate().flat_map(of_rail).collect();
        let mut plan = Plan {
            tries: TRIES,
            interface: self.rails[module].name.clone(),
            job_size: self.job_size,
            network_advice: (!same_host).then(|| self.advice.clone()),
            ..Plan::default()
        };
        if same_host {
            // One link, from the first module to the first, over loopback unless the peer has none.
            let best = theirs.iter().min_by_key(|(_, at)| !at.ip().is_loopback()).filter(|_| module == 0);
            plan.routes.extend(best.map(|&(_, target)| route(self.rails[0].scoped(target), None)));
        } else {
            self.plan_between_hosts(module, &theirs, &mut plan);
        }
        match (&plan.routes[..], &plan.skipped[..]) {
            ([], []) => Err(Error::new("the peer has no TCP address for this interface")),
            ([], _) => Err(Unreachable { plan, failures: Vec::new() }.into()),
            _ => Ok(plan),
        }
    }

    fn plan_between_hosts(&self, module: usize, theirs: &[(usize, SocketAddr)], plan: &mut Plan) {
        let (ours, mut routed) = (&self.rails[module], Vec::new());
        for &(rail, target) in theirs {
            let ip = target.ip();
            if ip.is_loopback() || self.addresses.contains(&ip) {
                if module == 0 && !ip.is_loopback() {
                    plan.skipped.push(format!("{target} was not tried, as this host has the same address"));
                }
                continue;
            }
            let beside: Vec<_> =
                (0..self.rails.len()).filter(|&m| subnet(&self.rails[m], ip).is_some()).collect();
            if is_link_local(ip) {
                // Nothing tells which of our interfaces shares its wire, so each tries.
                plan.routes.extend(beside.contains(&module).then(|| route(ours.scoped(target), None)));
            } else if let Some(net) = beside.first().and_then(|&first| subnet(&self.rails[first], ip)) {
                // Several interfaces on one subnet pair off in order.
                let is_on_it = |r| theirs.iter().any(|(of, at)| *of == r && net.contains(&at.ip()));
                if beside[(0..rail).filter(|&r| is_on_it(r)).count() % beside.len()] == module {
                    plan.routes
                        .push(route(target, subnet(ours, ip).map(IpNet::addr).filter(|_| beside.len() > 1)));
                }
            } else if self.module_towards(target) == module {
                routed.push(route(target, None));
            }
        }
        plan.routes.append(&mut routed);
        if self.joined && plan.routes.is_empty() {
            // No other module can do better, so an address that we have too is worth a try after all.
            let ours_too = theirs
                .iter()
                .map(|&(_, at)| at)
                .filter(|at| !at.ip().is_loopback() && !is_link_local(at.ip()));
            plan.routes.extend(ours_too.map(|at| route(at, None)));
            plan.skipped.clear();
        }
        if module == 0 && theirs.iter().all(|(_, target)| target.ip().is_loopback()) {
            plan.skipped.extend(theirs.iter().map(|(_, at)| format!("{at} is on another host's loopback")));
        }
    }

    /// The first module stands in when there is no route, so that the dial's error is reported.
    fn module_towards(&self, target: SocketAddr) -> usize {
        let source = if self.rails.len() > 1 { source_for(target) } else { None };
        self.rails
            .iter()
            .position(|rail| rail.addresses.iter().any(|net| Some(net.addr()) == source))
            .unwrap_or(0)
    }
}

fn route(target: SocketAddr, source: Option<IpAddr>) -> Route {
    Route { target: target.into(), source }
}

/// The rail's address on the subnet of `target`.
fn subnet(rail: &Rail, target: IpAddr) -> Option<&IpNet> {
    rail.addresses.iter().find(|net| net.contains(&target))
}

/// The address that the kernel would send to `target` from. Nothing is sent.
fn source_for(target: SocketAddr) -> Option<IpAddr> {
    let socket = Socket::new(Domain::for_address(target), Type::DGRAM, None).ok()?;
    socket.connect(&target.into()).ok()?;
    Some(UdpSocket::from(socket).local_addr().ok()?.ip())
}

#[cfg(test)]
mod tests {
    use rankwire_ptl::Values;

    use super::*;
    use crate::range::{PORT_RANGE, PortRange};

    fn host(nets: &[&str]) -> Host {
        let nets = nets.iter().map(|net| net.parse::<IpNet>().unwrap());
        Host {
            rails: nets.clone().map(|net| Rail { addresses: vec![net], ..Rail::default() }).collect(),
            addresses: nets.map(|net| net.addr()).collect(),
            ports: PortRange::of(&Values::new("tcp", &[PORT_RANGE])),
            joined: false,
            job_size: 2,
            advice: String::new(),
            siblings: Default::default(),
        }
    }

    fn peer(modules: &[&str]) -> Vec<Vec<u8>> {
        modules.iter().map(|list| encode_addresses(list.split(' ').map(|at| at.parse().unwrap()))).collect()
    }

    fn plan(host: &Host, module: usize, peer: &[Vec<u8>], same_host: bool) -> Plan {
        host.plan(module, peer.iter().map(Vec::as_slice), same_host).unwrap_or_default()
    }

    fn targets(host: &Host, peer: &[Vec<u8>], same_host: bool) -> Vec<String> {
        let name = |route: &Route| route.target.as_socket().unwrap().to_string();
        let list = |module| {
            plan(host, module, peer, same_host).routes.iter().map(name).collect::<Vec<_>>().join(" ")
        };
        (0..host.rails.len()).map(list).collect()
    }

    #[test]
    fn modules_pair_by_subnet_and_skip_an_address_that_both_hosts_have() {
        let host = host(&["10.1.0.1/24", "fd00::1/64", "172.17.0.1/16"]);
        let peer = peer(&["[fd00::2]:1 127.0.0.1:2", "172.17.0.1:3", "10.1.0.2:4"]);
        assert_eq!(targets(&host, &peer, false), ["10.1.0.2:4", "[fd00::2]:1", ""]);
        assert!(plan(&host, 0, &peer, false).skipped[0].starts_with("172.17.0.1:3 was not tried"));
    }

    #[test]
    fn a_module_for_all_interfaces_tries_our_own_address_only_if_the_peer_has_no_other() {
        let host = Host { joined: true, ..host(&["172.17.0.1/16"]) };
        assert_eq!(targets(&host, &peer(&["172.17.0.1:1 10.1.0.2:2"]), false), ["10.1.0.2:2"]);
        assert_eq!(targets(&host, &peer(&["172.17.0.1:1 127.0.0.1:2"]), false), ["172.17.0.1:1"]);
    }

    #[test]
    fn interfaces_on_one_subnet_pair_off_in_order() {
        let (host, peer) = (host(&["10.1.0.1/24", "10.1.0.2/24"]), peer(&["10.1.0.3:1", "10.1.0.4:1"]));
        assert_eq!(targets(&host, &peer, false), ["10.1.0.3:1", "10.1.0.4:1"]);
        assert_eq!(plan(&host, 1, &peer, false).routes[0].source, "10.1.0.2".parse().ok());
    }

    #[test]
    fn the_same_subnet_comes_before_a_routed_one() {
        let peer = peer(&["10.9.0.2:1", "10.1.0.2:1"]);
        assert_eq!(targets(&host(&["10.1.0.1/24"]), &peer, false), ["10.1.0.2:1 10.9.0.2:1"]);
    }

    #[test]
    fn a_peer_on_this_host_gets_one_link_over_loopback() {
        let peer = peer(&["10.1.0.1:1 127.0.0.1:2", "10.2.0.1:3"]);
        assert_eq!(targets(&host(&["10.1.0.1/24", "10.2.0.1/24"]), &peer, true), ["127.0.0.1:2", ""]);
    }

    #[test]
    fn a_cut_address_gives_the_whole_entries_before_the_cut() {
        let bytes = &peer(&["10.1.0.1:1 [::1]:2"])[0];
        for len in 0..bytes.len() {
            assert_eq!(decode_addresses(&bytes[..len]).count(), usize::from(len >= 7));
        }
    }
}
