//! Dials and accepts side channels, and runs the handshake on them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use nix::net::if_::InterfaceFlags;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollFlags};
use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Directory, Error, Peer, PeerId, Site};
use socket2::{Domain, Socket, Type};

use super::{Channel, Source};

/// The dialler's half of the handshake.
pub struct Greeting {
    ours: Hello,
    challenge: Option<Challenge>,
}

impl Greeting {
    /// Takes what the acceptor has said, and tells whether it has proved itself.
    pub fn advance(&mut self, channel: &mut Channel, peer: &Peer) -> Result<bool, Error> {
        if self.challenge.is_none()
            && let Some(theirs) = channel.take()
        {
            self.challenge = Some(Challenge::new(peer, Role::Dialler, &self.ours, &Hello::parse(&theirs)?)?);
        }
        let Some(challenge) = &self.challenge else { return Ok(false) };
        let Some(proof) = channel.take() else { return Ok(false) };
        challenge.verify(&proof)?;
        channel.write(&challenge.proof());
        Ok(true)
    }
}

/// A channel that was accepted, and belongs to no link yet.
struct Caller {
    channel: Channel,
    claim: Option<(Arc<Peer>, Challenge)>,
    proved: bool,
}

impl Caller {
    fn advance(&mut self, directory: &dyn Directory) -> Result<(), Error> {
        self.channel.fill().map_err(|cause| Error::during("the caller left", cause))?;
        if self.claim.is_none()
            && let Some(theirs) = self.channel.take::<HELLO_LEN>()
        {
            let answer = self.answer(&theirs, directory);
            self.claim = Some(answer.inspect_err(|_| self.channel.write(Hello::anonymous().as_bytes()))?);
        }
        if let Some((_, challenge)) = self.claim.as_ref().filter(|_| !self.proved)
            && let Some(proof) = self.channel.take::<PROOF_LEN>()
        {
            challenge.verify(&proof)?;
            self.proved = true;
        }
        Ok(())
    }

    fn answer(
        &mut self,
        theirs: &[u8; HELLO_LEN],
        directory: &dyn Directory,
    ) -> Result<(Arc<Peer>, Challenge), Error> {
        let theirs = Hello::parse(theirs)?;
        let peer = directory.identify(theirs.from()).ok_or_else(|| Error::new("the caller is unknown"))?;
        let ours = Hello::new(&peer)?;
        let challenge = Challenge::new(&peer, Role::Acceptor, &ours, &theirs)?;
        self.channel.write(&[&ours.as_bytes()[..], &challenge.proof()].concat());
        Ok((peer, challenge))
    }

    fn peer(&self) -> Option<&Arc<Peer>> {
        self.claim.as_ref().filter(|_| self.proved).map(|(peer, _)| peer)
    }
}

/// The listener, and the callers that wait: for their handshake, or for an older link to end.
pub struct Lobby {
    /// Holds the listener and every channel.
    pub epoll: Arc<Epoll>,
    /// Where it listens.
    pub address: SocketAddr,
    listener: Socket,
    /// A descriptor to give up when the process has run out.
    spare: Option<Socket>,
    directory: Arc<dyn Directory>,
    timeout: Duration,
    /// In the order that they came.
    callers: BTreeMap<u32, Caller>,
    calls: u32,
    capacity: usize,
}

impl Lobby {
    pub fn open(ip: IpAddr, site: &Site, timeout: Duration) -> io::Result<Self> {
        let epoll = Arc::new(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?);
        let address = SocketAddr::new(ip, 0);
        let listener = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        listener.bind(&address.into())?;
        listener.listen(i32::MAX)?;
        epoll.add(&listener, Source::Listener.event(EpollFlags::EPOLLIN))?;
        let address = listener.local_addr()?.as_socket().ok_or(ErrorKind::InvalidData)?;
        let (directory, capacity) = (site.directory.clone(), site.job_size as usize + 64);
        Ok(Self {
            spare: Some(listener.try_clone()?),
            epoll,
            address,
            listener,
            directory,
            timeout,
            callers: BTreeMap::new(),
            calls: 0,
            capacity,
        })
    }

    /// The address of the interface with this name, or of the first that reaches other hosts.
    pub fn interface(name: &str) -> Result<IpAddr, Error> {
        let all =
            nix::ifaddrs::getifaddrs().map_err(|cause| Error::during("cannot list interfaces", cause))?;
        let ips = all.filter(|entry| entry.flags.contains(InterfaceFlags::IFF_UP)).filter_map(|entry| {
            let address = entry.address?;
            let v6 = address.as_sockaddr_in6().map(|v6| v6.ip()).filter(|ip| !ip.is_unicast_link_local());
            let ip = address.as_sockaddr_in().map(|v4| IpAddr::V4(v4.ip())).or(v6.map(IpAddr::V6))?;
            (name.is_empty() || entry.interface_name == name).then_some(ip)
        });
        let best = ips.min_by_key(|ip| (ip.is_loopback(), ip.is_ipv6()));
        best.or(name.is_empty().then_some(Ipv4Addr::LOCALHOST.into())).ok_or_else(|| {
            Error::new(format!("no interface {name:?} is up with an IP address; check fabric.interface"))
        })
    }

    /// Starts a channel to `peer`.
    pub fn dial(&self, peer: &Peer, address: SocketAddr) -> Result<(Channel, Greeting), Error> {
        let open = || {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
            match socket.connect(&address.into()) {
                Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
                _ => Channel::new(socket, self.epoll.clone(), Source::Link(peer.id), self.timeout),
            }
        };
        let mut channel =
            open().map_err(|cause| Error::during(format_args!("cannot dial {address}"), cause))?;
        let ours = Hello::new(peer)?;
        channel.write(ours.as_bytes());
        Ok((channel, Greeting { ours, challenge: None }))
    }

    /// Accepts a caller. When too many wait, the oldest that has proved nothing makes room.
    pub fn accept(&mut self) {
        let accepted = self.listener.accept();
        let exhausted = matches!(&accepted, Err(error) if error.raw_os_error() == Some(libc::EMFILE));
        if exhausted || self.callers.len() >= self.capacity {
            match self.callers.iter().find(|(_, caller)| !caller.proved) {
                Some((&oldest, _)) => drop(self.callers.remove(&oldest)),
                None if exhausted => self.turn_away(),
                None => {}
            }
        }
        self.calls = self.calls.wrapping_add(1);
        let watch =
            |(socket, _)| Channel::new(socket, self.epoll.clone(), Source::Caller(self.calls), self.timeout);
        if let Ok(channel) = accepted.and_then(watch) {
            self.callers.insert(self.calls, Caller { channel, claim: None, proved: false });
        }
    }

    /// Hangs up on a caller that there is no descriptor for, so that it fails and does not wait.
    fn turn_away(&mut self) {
        self.spare = None;
        drop(self.listener.accept());
        self.spare = self.listener.try_clone().ok();
    }

    /// Listens to a caller, and names it if it has proved itself.
    pub fn hear(&mut self, index: u32) -> Option<Arc<Peer>> {
        if self.callers.get_mut(&index)?.advance(&*self.directory).is_err() {
            self.callers.remove(&index);
        }
        self.callers.get(&index)?.peer().cloned()
    }

    /// Takes the newest channel on which `peer` has proved itself and still waits.
    pub fn admit(&mut self, peer: PeerId) -> Option<(Arc<Peer>, Channel)> {
        loop {
            let is_peer = |caller: &Caller| caller.peer().is_some_and(|proved| proved.id == peer);
            let (&index, _) = self.callers.iter().rfind(|(_, caller)| is_peer(caller))?;
            if let Some(proved) = self.hear(index) {
                let mut channel = self.callers.remove(&index)?.channel;
                channel.assign(peer);
                return Some((proved, channel));
            }
        }
    }

    /// Drops the callers that claim to be the peer in this slot.
    pub fn forget(&mut self, peer: PeerId) {
        self.callers.retain(|_, caller| caller.claim.as_ref().is_none_or(|(claimed, _)| claimed.id != peer));
    }
}
