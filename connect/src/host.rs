//! The addresses that a transport's modules listen at.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use rankwire_ptl::{Error, Site};
use socket2::{Domain, Socket, Type};

use crate::failure::{Failure, descriptor_advice, is_out_of_descriptors, plain};
use crate::interface::{self, Interface, Selection, is_link_local};
use crate::options::Options;
use crate::range::PortRange;
use crate::siblings::Siblings;
use crate::socket::{self, is_absent};

/// The most addresses of one interface that a module listens at, and the most of all its interfaces.
const INTERFACE_ADDRESSES: usize = 4;
pub(crate) const MAX_ADDRESSES: usize = 8;

/// The interfaces of one module.
#[derive(Clone, Debug, Default)]
pub struct Rail {
    /// Such as `eth0`, or `eth0+ib0`.
    pub name: String,
    pub(crate) addresses: Vec<IpNet>,
    /// The interface's index, which a link-local address needs.
    pub(crate) scope: u32,
}

impl Rail {
    /// The rail of an interface that may lead to other hosts.
    fn new(Interface { name, mut addresses, loopback, .. }: Interface) -> Option<Self> {
        addresses.truncate(INTERFACE_ADDRESSES);
        let scoped = addresses.iter().any(|net| is_link_local(net.addr()));
        let scope = if scoped { nix::net::if_::if_nametoindex(name.as_str()).ok()? } else { 0 };
        (!loopback).then_some(Self { name, addresses, scope })
    }

    fn join(mut self, other: Self) -> Self {
        self.name = format!("{}+{}", self.name, other.name);
        self.addresses.extend(other.addresses);
        self.addresses.truncate(MAX_ADDRESSES);
        self
    }

    pub(crate) fn scoped(&self, mut address: SocketAddr) -> SocketAddr {
        if let (true, SocketAddr::V6(address)) = (is_link_local(address.ip()), &mut address) {
            address.set_scope_id(self.scope);
        }
        address
    }
}

/// What all modules of a transport know of their host.
#[derive(Debug)]
pub struct Host {
    /// One for each module. The first also listens on loopback.
    pub rails: Vec<Rail>,
    /// Every address of this host, in use or not.
    pub(crate) addresses: Vec<IpAddr>,
    /// Whether one module serves all interfaces.
    pub(crate) joined: bool,
    pub(crate) ports: PortRange,
    pub(crate) job_size: u32,
    /// What to try when a peer's addresses lead nowhere.
    pub(crate) advice: String,
    pub(crate) siblings: Siblings,
}

impl Host {
    /// Finds the interfaces to listen on. A job on one host gets loopback alone.
    pub fn survey(selection: &Selection, ports: PortRange, site: &Site) -> Result<Self, Error> {
        let (mut rails, mut addresses) = (Vec::new(), Vec::new());
        // A job on one host needs no list, but a name that matches nothing is a mistake there too.
        if !site.one_host || !selection.include.is_empty() {
            let found = interface::all()?;
            addresses.extend(found.iter().flat_map(|interface| &interface.addresses).map(IpNet::addr));
            rails.extend(
                selection.usable(found)?.into_iter().filter(|_| !site.one_host).filter_map(Rail::new),
            );
        }
        if selection.joined {
            rails = rails.into_iter().reduce(Rail::join).into_iter().collect();
        }
        if rails.is_empty() {
            rails.push(Rail { name: "lo".to_owned(), ..Rail::default() });
        }
        let Selection { component, parameter, .. } = selection;
        let advice = format!(
            "check the firewall ({component}.port_range fixes the ports), or choose an interface with \
             --set {component}.{parameter}=NAME"
        );
        let (joined, job_size, siblings) = (selection.joined, site.job_size, Siblings::default());
        Ok(Self { rails, addresses, joined, ports, job_size, advice, siblings })
    }

    /// Binds a UDP socket that does not block at each of a module's addresses.
    pub fn bind_datagrams(&self, module: usize) -> Result<Vec<(Socket, SocketAddr)>, Error> {
        let open = |address| Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None);
        self.bind(module, &open, &|_| Ok(())).map_err(|error| self.cannot_listen(module, &error))
    }

    pub(crate) fn listen(&self, module: usize, options: &Options) -> io::Result<Vec<(Socket, SocketAddr)>> {
        let open = |address: SocketAddr| {
            let socket = socket::open(&address.into(), options)?;
            socket.set_reuse_address(address.port() != 0).map(|()| socket)
        };
        self.bind(module, &open, &|socket| socket.listen(i32::MAX))
    }

    pub(crate) fn cannot_listen(&self, module: usize, error: &io::Error) -> Error {
        let cause = if is_out_of_descriptors(error) {
            format!("{}: {}", Failure::OutOfDescriptors, descriptor_advice(self.job_size))
        } else {
            plain(error)
        };
        Error::during(format_args!("cannot listen on {}", self.rails[module].name), cause)
    }

    fn bind(
        &self,
        module: usize,
        open: &dyn Fn(SocketAddr) -> io::Result<Socket>,
        bound: &dyn Fn(&Socket) -> io::Result<()>,
    ) -> io::Result<Vec<(Socket, SocketAddr)>> {
        let rail = &self.rails[module];
        let at = |ip: IpAddr| self.ports.bind(rail.scoped(SocketAddr::new(ip, 0)), open, bound);
        let mut sockets = rail.addresses.iter().map(|net| at(net.addr())).collect::<io::Result<Vec<_>>>()?;
        if module == 0 {
            match at(Ipv4Addr::LOCALHOST.into())
                .or_else(|error| if is_absent(&error) { at(Ipv6Addr::LOCALHOST.into()) } else { Err(error) })
            {
                Ok(socket) => sockets.push(socket),
                Err(error) if is_absent(&error) && !sockets.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(sockets)
    }
}
