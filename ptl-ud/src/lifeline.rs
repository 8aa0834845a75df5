//! A TCP connection beside each link, for what datagrams cannot do.
//!
//! It carries the handshake, and the last datagrams of an end that leaves. Its end is the end of the
//! link, and the peer's kernel keeps it alive however long the peer itself is silent.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rankwire_connect::{self as connect, Channel, Connection, Connector, is_hang_up, plain};
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Error, Peer, PeerId, PeerMap};

use crate::medium::{IpPath, Parts};

/// The first byte of a record.
const PING: u8 = 1;
const PONG: u8 = 2;
const DATAGRAM: u8 = 3;

/// A peer that has proved itself.
pub(crate) struct Proven {
    pub peer: Arc<Peer>,
    pub role: Role,
    /// Whether we were asked to connect.
    pub wanted: bool,
    pub key: [u8; 32],
    pub introduction: Vec<u8>,
    pub path: IpPath,
}

pub(crate) enum Event {
    Up(Proven),
    Unreachable(PeerId, Error),
    /// The peer has run since [`Lifelines::ping`].
    Pong(PeerId),
    /// A datagram that the peer sent as it left.
    Datagram(Vec<u8>),
    /// The lifeline is gone, and the caller is to hang up.
    Ended(PeerId, Error),
}

pub(crate) struct Lifelines {
    pub connector: Connector,
    timeout: Duration,
    channels: PeerMap<Channel>,
    /// The peer whose records are being taken.
    reading: Option<PeerId>,
}

impl Lifelines {
    pub fn new(connector: Connector, timeout: Duration) -> Self {
        Self { connector, timeout, channels: PeerMap::default(), reading: None }
    }

    /// Asks the peer to say when it next runs.
    pub fn ping(&mut self, peer: PeerId) {
        if let Some(channel) = self.channels.get_mut(peer) {
            channel.send(&[PING]);
        }
    }

    /// Ends the peer's lifeline, with `datagrams` as its last records.
    pub fn hang_up<'a>(&mut self, peer: PeerId, datagrams: impl Iterator<Item = Parts<'a>>) {
        self.connector.release(peer);
        if let Some(channel) = self.channels.remove(peer) {
            channel.close(datagrams.map(|[a, b, c]| [&[DATAGRAM], a, b, c].concat()));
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
        Connection { socket, peer, remote, role, wanted, key, introduction, .. }: Connection,
    ) -> io::Result<Proven> {
        let local = socket.local_addr()?.as_socket().unwrap_or(remote).ip();
        let path = IpPath { local, remote: remote.ip(), mss: socket.tcp_mss()? };
        self.channels.insert(peer.id, Channel::new(socket, peer.id, self.timeout, &self.connector.reactor)?);
        Ok(Proven { peer, role, wanted, key, introduction, path })
    }

    fn read(&mut self, peer: PeerId) -> Option<Event> {
        let channel = self.channels.get_mut(peer)?;
        loop {
            match channel.receive().transpose()? {
                Ok([PING]) => channel.send(&[PONG]),
                Ok([PONG]) => return Some(Event::Pong(peer)),
                Ok([DATAGRAM, datagram @ ..]) => return Some(Event::Datagram(datagram.to_vec())),
                Ok(_) => return Some(Event::Ended(peer, Error::new("it sent a record of an unknown kind"))),
                Err(cause) => return Some(Event::Ended(peer, ending(&cause))),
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
