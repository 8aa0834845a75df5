//! A TCP connection beside each link, for what datagrams cannot do.
//!
//! It carries the handshake, and the last datagrams of an end that leaves. Its end is the end of the
//! link, and the peer's kernel keeps it alive however long the peer itself is silent. Where links heal, a
//! lifeline that breaks is dialled again first, and the datagrams then take the new one's way and keys.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use rankwire_connect::{self as connect, Channel, Connection, Connector, Datagrams, Need, is_hang_up, plain};
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Error, Peer, PeerId, PeerMap};

use crate::medium::{IpPath, Parts};

/// The first byte of a record.
const PING: u8 = 1;
const PONG: u8 = 2;
const DATAGRAM: u8 = 3;
/// The sender drops the link, so the peer need not dial again.
const LAST: u8 = 4;

/// How many retransmissions a ping may stay without the other kernel's acknowledgement, before another way is tried.
const SUSPICIONS: u32 = 3;
/// The same time for an idle lifeline. All that a failed network carried then move at once, and not each when it is next used.
const BEFORE_DETOUR: Duration = Duration::from_secs(3);

/// A peer that has proved itself.
pub(crate) struct Proven {
    pub peer: Arc<Peer>,
    pub role: Role,
    /// Whether we were asked to connect.
    pub wanted: bool,
    pub key: [u8; 32],
    pub introduction: Vec<u8>,
    pub path: IpPath,
    /// Present if the datagrams are to be encrypted.
    pub cipher: Option<Datagrams>,
}

pub(crate) enum Event {
    Up(Proven),
    /// The link has a new lifeline. The flag says that the last one had failed.
    Again(Proven, bool),
    Unreachable(PeerId, Error),
    /// The peer has run since [`Lifelines::ping`].
    Pong(PeerId),
    /// A datagram that the peer sent as it left.
    Datagram(Vec<u8>),
    /// The lifeline is gone, and the caller is to hang up.
    Ended(PeerId, Error),
}

struct Lifeline {
    /// Its connection, or why that has ended while another is dialled.
    channel: Result<Channel, Error>,
    heals: bool,
    suspicions: u32,
}

pub(crate) struct Lifelines {
    pub connector: Connector,
    timeout: Duration,
    channels: PeerMap<Lifeline>,
    /// The peer whose records are being taken.
    reading: Option<PeerId>,
}

impl Lifelines {
    pub fn new(connector: Connector, timeout: Duration) -> Self {
        Self { connector, timeout, channels: PeerMap::default(), reading: None }
    }

    /// Asks the peer to say when it next runs.
    pub fn ping(&mut self, peer: PeerId) {
        if let Some(Lifeline { channel: Ok(channel), .. }) = self.channels.get_mut(peer) {
            channel.send(&[PING]);
        }
    }

    /// Notes another retransmission with no pong. A peer may be slow, but its kernel is not.
    pub fn suspect(&mut self, peer: PeerId) {
        let Some(Lifeline { channel: Ok(channel), heals: true, suspicions }) = self.channels.get_mut(peer)
        else {
            return;
        };
        *suspicions = if channel.is_acknowledged() { 0 } else { *suspicions + 1 };
        if *suspicions < SUSPICIONS {
            self.connector.heard(peer);
        } else if self.connector.has_detour(peer) {
            self.connector.mend(peer, Need::Silent);
        }
    }

    /// Ends the peer's lifeline, with `datagrams` as its last records.
    pub fn hang_up<'a>(&mut self, peer: PeerId, datagrams: impl Iterator<Item = Parts<'a>>) {
        self.connector.release(peer);
        if let Some(Lifeline { channel: Ok(channel), heals, .. }) = self.channels.remove(peer) {
            let datagrams = datagrams.map(|[a, b, c]| [&[DATAGRAM], a, b, c].concat());
            channel.close(datagrams.chain(heals.then(|| vec![LAST])));
        }
    }

    /// The next of the events that the connector's `poll` led to.
    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.reading.and_then(|peer| self.read(peer)) {
                return Some(event);
            }
            self.reading = None;
            match self.connector.next_event()? {
                connect::Event::Up(connection) => {
                    let (peer, wanted) = (connection.peer.id, connection.wanted);
                    match self.adopt(*connection) {
                        Ok(proven) => return Some(Event::Up(proven)),
                        Err(cause) if wanted => return Some(Event::Ended(peer, ending(&cause))),
                        Err(_) => self.connector.release(peer),
                    }
                }
                connect::Event::Again(connection, has_healed) => {
                    let peer = connection.peer.id;
                    if self.channels.get(peer).is_some() {
                        match self.adopt(*connection) {
                            Ok(proven) => return Some(Event::Again(proven, has_healed)),
                            Err(cause) => return self.mend(peer, &cause).or_else(|| self.next_event()),
                        }
                    }
                }
                connect::Event::Lost(peer, _) => {
                    if let Some(Lifeline { channel: Err(cause), .. }) = self.channels.get(peer) {
                        return Some(Event::Ended(peer, cause.clone()));
                    }
                }
                connect::Event::Failed(peer, cause) => {
                    return Some(Event::Unreachable(peer, (*cause).into()));
                }
                connect::Event::Link(peer, _) => self.reading = Some(peer),
                connect::Event::Other(_) => {}
            }
        }
    }

    fn adopt(
        &mut self,
        Connection { socket, peer, remote, role, wanted, key, records, datagrams, heals, introduction }: Connection,
    ) -> io::Result<Proven> {
        let local = socket.local_addr()?.as_socket().unwrap_or(remote).ip();
        let path = IpPath { local, remote: remote.ip(), mss: socket.tcp_mss()? };
        let channel = Channel::new(socket, peer.id, self.patience(peer.id), &self.connector.reactor)?;
        self.channels.insert(peer.id, Lifeline { channel: Ok(channel.with(records)), heals, suspicions: 0 });
        Ok(Proven { peer, role, wanted, key, introduction, path, cipher: datagrams })
    }

    /// How long the peer's kernel may be silent. Where there is another way to it, most of the time is left for that.
    fn patience(&self, peer: PeerId) -> Duration {
        if self.connector.has_detour(peer) {
            BEFORE_DETOUR.min(self.timeout - Duration::from_secs(1))
        } else {
            self.timeout
        }
    }

    /// Dials again for a lifeline that has ended, or else gives the event of its end.
    fn mend(&mut self, peer: PeerId, cause: &io::Error) -> Option<Event> {
        use ErrorKind::{HostUnreachable, NetworkUnreachable, TimedOut};
        let is_timeout = matches!(cause.kind(), TimedOut | HostUnreachable | NetworkUnreachable);
        let silence = if is_timeout { self.patience(peer) } else { Duration::ZERO };
        let lifeline = self.channels.get_mut(peer)?;
        if silence == self.timeout || !self.connector.mend_after(peer, silence) {
            return Some(Event::Ended(peer, ending(cause)));
        }
        lifeline.channel = Err(ending(cause));
        None
    }

    fn read(&mut self, peer: PeerId) -> Option<Event> {
        let channel = self.channels.get_mut(peer)?.channel.as_mut().ok()?;
        loop {
            match channel.receive().transpose()? {
                Ok([PING]) => channel.send(&[PONG]),
                Ok([PONG]) => {
                    self.connector.heard(peer);
                    return Some(Event::Pong(peer));
                }
                Ok([LAST]) => return Some(Event::Ended(peer, ending(&ErrorKind::UnexpectedEof.into()))),
                Ok([DATAGRAM, datagram @ ..]) => return Some(Event::Datagram(datagram.to_vec())),
                Ok(_) => return Some(Event::Ended(peer, Error::new("it sent a record of an unknown kind"))),
                Err(cause) => return self.mend(peer, &cause),
            }
        }
    }
}

fn ending(cause: &io::Error) -> Error {
    if is_hang_up(cause) {
        return Error::new("it closed the link");
    }
    Error::during("the TCP connection that watches over it failed", plain(cause))
}
