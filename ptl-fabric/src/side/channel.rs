//! One side channel, and the records on it.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use rankwire_ptl::{Error, PeerId};
use serde::{Deserialize, Serialize};
use socket2::{Socket, TcpKeepalive};

use crate::transport::Tag;

/// No record or handshake is longer, so a peer that sends more unasked is cut off.
const MAX_INPUT: usize = 4096;

/// What a channel carries after the handshake.
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// The tag for frames to the speaker, and its endpoint's name. The acceptor speaks first.
    Offer(Tag, Vec<u8>),
    /// How far the speaker has received. It also wakes a peer whose provider cannot.
    Ack(u16),
    /// Asks whether the peer is running.
    Ping,
    Pong,
}

/// What a descriptor in the module's epoll set belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Link(PeerId),
    Caller(u32),
    Listener,
    Provider,
}

impl Source {
    pub fn event(self, flags: EpollFlags) -> EpollEvent {
        let (kind, index) = match self {
            Self::Link(peer) => (0, peer.0),
            Self::Caller(index) => (1, index),
            Self::Listener => (2, 0),
            Self::Provider => (3, 0),
        };
        EpollEvent::new(flags, kind << 32 | u64::from(index))
    }

    pub fn of(event: &EpollEvent) -> Self {
        match (event.data() >> 32, event.data() as u32) {
            (0, peer) => Self::Link(PeerId(peer)),
            (1, index) => Self::Caller(index),
            (2, _) => Self::Listener,
            _ => Self::Provider,
        }
    }
}

/// A connection that never blocks. An error in writing shows at the next `fill`.
pub struct Channel {
    socket: Socket,
    epoll: Arc<Epoll>,
    source: Source,
    input: Vec<u8>,
    output: Vec<u8>,
    awaits_room: bool,
    error: Option<io::Error>,
}

impl Channel {
    /// Watches a socket, which fails when the other host has been unreachable for `timeout`.
    pub fn new(socket: Socket, epoll: Arc<Epoll>, source: Source, timeout: Duration) -> io::Result<Self> {
        let pause = (timeout / 4).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(pause).with_interval(pause))?;
        // A stopped peer is owed too few records to fill its buffer, so this never drops a live one.
        socket.set_tcp_user_timeout(Some(timeout.clamp(pause, Duration::from_secs(86_400))))?;
        epoll.add(&socket, source.event(EpollFlags::EPOLLIN))?;
        Ok(Self {
            socket,
            epoll,
            source,
            input: Vec::new(),
            output: Vec::new(),
            awaits_room: false,
            error: None,
        })
    }

    /// Gives the channel to a link.
    pub fn assign(&mut self, peer: PeerId) {
        self.source = Source::Link(peer);
        self.watch();
    }

    /// Sends what is waiting, and reads what has come.
    pub fn fill(&mut self) -> io::Result<()> {
        self.write(&[]);
        let mut buffer = [0; MAX_INPUT / 4];
        match (&self.socket).read(&mut buffer) {
            Ok(0) => Err(self.error.take().unwrap_or_else(|| ErrorKind::UnexpectedEof.into())),
            Ok(len) if self.input.len() + len > MAX_INPUT => Err(ErrorKind::InvalidData.into()),
            Ok(len) => {
                self.input.extend_from_slice(&buffer[..len]);
                Ok(())
            }
            Err(error) if is_transient(&error) => self.error.take().map_or(Ok(()), Err),
            Err(error) => Err(self.error.take().unwrap_or(error)),
        }
    }

    /// The next `N` bytes, once they have come.
    pub fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes = *self.input.first_chunk()?;
        self.input.drain(..N);
        Some(bytes)
    }

    /// The next record, once it has come.
    pub fn record(&mut self) -> Result<Option<Record>, Error> {
        match postcard::take_from_bytes(&self.input) {
            Ok((record, rest)) => {
                self.input.drain(..self.input.len() - rest.len());
                Ok(Some(record))
            }
            Err(postcard::Error::DeserializeUnexpectedEnd) => Ok(None),
            Err(cause) => Err(Error::during("the peer sent a malformed record", cause)),
        }
    }

    pub fn send(&mut self, record: &Record) {
        let mut buffer = [0; MAX_INPUT / 8];
        self.write(postcard::to_slice(record, &mut buffer).expect("records are short"));
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
        if self.output.is_empty() {
            return;
        }
        match self.socket.send_with_flags(&self.output, libc::MSG_NOSIGNAL) {
            Ok(len) => drop(self.output.drain(..len)),
            Err(error) if is_transient(&error) && self.output.len() <= MAX_INPUT => {}
            Err(error) => {
                self.output.clear();
                self.error.get_or_insert(error);
            }
        }
        if self.awaits_room == self.output.is_empty() {
            self.awaits_room = !self.awaits_room;
            self.watch();
        }
    }

    fn watch(&mut self) {
        let room = if self.awaits_room { EpollFlags::EPOLLOUT } else { EpollFlags::empty() };
        if let Err(error) =
            self.epoll.modify(&self.socket, &mut self.source.event(EpollFlags::EPOLLIN | room))
        {
            self.error.get_or_insert(error.into());
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // Closing would leave it in the set while a forked child has a copy.
        let _ = self.epoll.delete(&self.socket);
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
