//! What a module publishes, and which module dials which of a peer's addresses.
//!
//! Each address is dialled by one module: the one on its subnet, or else the one whose interface
//! the kernel routes it through. So a link runs over the interface that its module is named for.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use rankwire_ptl::Peer;

use crate::interface::is_link_local;
use crate::socket;

/// The most addresses of one interface that a module listens on.
pub(crate) const MAX_ADDRESSES: usize = 4;

pub(crate) fn encode(addresses: impl Iterator<Item = SocketAddr>) -> Vec<u8> {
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
fn decode(mut bytes: &[u8]) -> impl Iterator<Item = SocketAddr> {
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

/// One way to dial a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub target: SocketAddr,
    /// Set where the target alone would not tell the kernel which interface is meant.
    pub source: Option<IpAddr>,
}

/// A module's share of a peer's addresses.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// The best first.
    pub routes: Vec<Route>,
    /// The addresses that are not worth dialling, each with the reason.
    pub skipped: Vec<String>,
}

/// The interface of one module.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rail {
    pub name: String,
    pub addresses: Vec<IpNet>,
    /// The interface's index, which a link-local address needs.
    pub scope: u32,
}

impl Rail {
    pub fn scoped(&self, mut address: SocketAddr) -> SocketAddr {
        if let (true, SocketAddr::V6(address)) = (is_link_local(address.ip()), &mut address) {
            address.set_scope_id(self.scope);
        }
        address
    }

    fn address_beside(&self, target: IpAddr) -> Option<IpAddr> {
        self.addresses.iter().find(|net| net.contains(&target)).map(IpNet::addr)
    }
}

/// What all modules of a process know of its host.
#[derive(Debug, Default)]
pub(crate) struct Host {
    /// One for each module.
    pub rails: Vec<Rail>,
    /// Every address of this host, in use or not.
    pub addresses: Vec<IpAddr>,
}

impl Host {
    pub fn plan(&self, module: usize, peer: &Peer) -> Plan {
        let published = peer.addresses_of(crate::NAME).enumerate();
        let theirs: Vec<_> =
            published.flat_map(|(rail, bytes)| decode(bytes).map(move |at| (rail, at))).collect();
        if peer.same_host {
            return self.plan_within_host(module, theirs.into_iter().map(|(_, target)| target).collect());
        }
        let (mut plan, mut routed) = (Plan::default(), Vec::new());
        for &(rail, target) in &theirs {
            let ip = target.ip();
            if ip.is_loopback() || self.addresses.contains(&ip) {
                if module == 0 && !ip.is_loopback() {
                    plan.skipped.push(format!("{target} was not tried, as this host has the same address"));
                }
                continue;
            }
            let beside: Vec<_> =
                (0..self.rails.len()).filter(|&m| self.rails[m].address_beside(ip).is_some()).collect();
            let ours = &self.rails[module];
            if is_link_local(ip) {
                // Nothing tells which of our interfaces shares its wire, so each tries.
                if beside.contains(&module) {
                    plan.routes.push(Route { target: ours.scoped(target), source: None });
                }
            } else if beside.is_empty() {
                if self.module_towards(target) == module {
                    routed.push(Route { target, source: None });
                }
            } else {
                // Several interfaces on one subnet pair off in order.
                let on_subnet = |at: &SocketAddr| {
                    self.rails[beside[0]]
                        .addresses
                        .iter()
                        .any(|net| net.contains(&ip) && net.contains(&at.ip()))
                };
                let earlier = (0..rail).filter(|&r| theirs.iter().any(|(of, at)| *of == r && on_subnet(at)));
                if beside[earlier.count() % beside.len()] == module {
                    plan.routes
                        .push(Route { target, source: ours.address_beside(ip).filter(|_| beside.len() > 1) });
                }
            }
        }
        plan.routes.append(&mut routed);
        if module == 0 && theirs.iter().all(|(_, target)| target.ip().is_loopback()) {
            plan.skipped.extend(theirs.iter().map(|(_, at)| format!("{at} is on another host's loopback")));
        }
        plan
    }

    /// One link, from the first module to the first, over loopback unless the peer has none.
    fn plan_within_host(&self, module: usize, mut targets: Vec<SocketAddr>) -> Plan {
        targets.sort_by_key(|target| !target.ip().is_loopback());
        let best = targets.first().filter(|_| module == 0);
        let routes = best.map(|&target| Route { target: self.rails[0].scoped(target), source: None });
        Plan { routes: routes.into_iter().collect(), skipped: Vec::new() }
    }

    /// The first module stands in when there is no route, so that the dial's error is reported.
    fn module_towards(&self, target: SocketAddr) -> usize {
        let source = if self.rails.len() > 1 { socket::source_for(target) } else { None };
        self.rails
            .iter()
            .position(|rail| rail.addresses.iter().any(|net| Some(net.addr()) == source))
            .unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use rankwire_ptl::{Identity, PeerId, Secret};

    use super::*;

    fn host(nets: &[&str]) -> Host {
        let nets = nets.iter().map(|net| net.parse::<IpNet>().unwrap());
        Host {
            rails: nets.clone().map(|net| Rail { addresses: vec![net], ..Rail::default() }).collect(),
            addresses: nets.map(|net| net.addr()).collect(),
        }
    }

    fn peer(modules: &[&str]) -> Peer {
        let mut peer = Peer::new(PeerId(0), Identity::default(), Identity::default(), Secret::default());
        peer.same_host = false;
        let published = |list: &str| encode(list.split(' ').map(|address| address.parse().unwrap()));
        peer.addresses = modules.iter().map(|list| ("tcp".to_owned(), published(list))).collect();
        peer
    }

    fn targets(host: &Host, peer: &Peer) -> Vec<String> {
        let list = |plan: Plan| plan.routes.iter().map(|route| route.target.to_string()).collect::<Vec<_>>();
        (0..host.rails.len()).map(|module| list(host.plan(module, peer)).join(" ")).collect()
    }

    #[test]
    fn modules_pair_by_subnet_and_skip_an_address_that_both_hosts_have() {
        let host = host(&["10.1.0.1/24", "fd00::1/64", "172.17.0.1/16"]);
        let peer = peer(&["[fd00::2]:1 127.0.0.1:2", "172.17.0.1:3", "10.1.0.2:4"]);
        assert_eq!(targets(&host, &peer), ["10.1.0.2:4", "[fd00::2]:1", ""]);
        assert!(host.plan(0, &peer).skipped[0].starts_with("172.17.0.1:3 was not tried"));
    }

    #[test]
    fn interfaces_on_one_subnet_pair_off_in_order() {
        let (host, peer) = (host(&["10.1.0.1/24", "10.1.0.2/24"]), peer(&["10.1.0.3:1", "10.1.0.4:1"]));
        assert_eq!(targets(&host, &peer), ["10.1.0.3:1", "10.1.0.4:1"]);
        assert_eq!(host.plan(1, &peer).routes[0].source, "10.1.0.2".parse().ok());
    }

    #[test]
    fn the_same_subnet_comes_before_a_routed_one() {
        let peer = peer(&["10.9.0.2:1", "10.1.0.2:1"]);
        assert_eq!(targets(&host(&["10.1.0.1/24"]), &peer), ["10.1.0.2:1 10.9.0.2:1"]);
    }

    #[test]
    fn a_peer_on_this_host_gets_one_link_over_loopback() {
        let mut peer = peer(&["10.1.0.1:1 127.0.0.1:2", "10.2.0.1:3"]);
        peer.same_host = true;
        assert_eq!(targets(&host(&["10.1.0.1/24", "10.2.0.1/24"]), &peer), ["127.0.0.1:2", ""]);
    }

    #[test]
    fn a_cut_address_gives_the_whole_entries_before_the_cut() {
        let bytes = &peer(&["10.1.0.1:1 [::1]:2"]).addresses[0].1;
        for len in 0..bytes.len() {
            assert_eq!(decode(&bytes[..len]).count(), usize::from(len >= 7));
        }
    }
}
