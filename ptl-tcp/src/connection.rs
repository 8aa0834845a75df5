//! The socket that carries a link, and what is known of it.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mio::Interest;
use rankwire_connect::{Reactor, Source, plain};
use rankwire_ptl::{Error, PeerId};
use socket2::Socket;

use crate::nagle::Nagle;
use crate::socket;

pub(crate) struct Connection {
    pub socket: Socket,
    pub remote: SocketAddr,
    pub nagle: Nagle,
    /// What the socket is registered for.
    interest: Interest,
    /// The empty reads that it stays hot for.
    pub heat: u32,
    /// Whether a read has found data since it became hot.
    pub has_read: bool,
    /// Whether the socket may hold something that no further event will announce.
    pub unread: bool,
    /// Whether the stream's end has arrived, so that a short read does not mean an empty socket.
    pub ending: bool,
    /// Why it is lost. That is reported once what did arrive has been read.
    pub broken: Option<io::Error>,
    /// The segments that had arrived at the last look for silence, and the looks that found no more.
    segments: u32,
    silent_looks: u32,
}

impl Connection {
    /// Takes a socket that is registered for reading.
    pub fn new(socket: Socket, remote: SocketAddr) -> Self {
        Self {
            socket,
            remote,
            nagle: Nagle::default(),
            interest: Interest::READABLE,
            heat: 0,
            has_read: false,
            unread: false,
            ending: false,
            broken: None,
            segments: 0,
            silent_looks: 0,
        }
    }

    /// Registers the socket for `wanted`, unless it already is.
    pub fn watch(&mut self, peer: PeerId, wanted: Interest, reactor: &Reactor) -> io::Result<()> {
        if self.interest != wanted {
            reactor.reregister(&self.socket, Source::Link(peer), wanted)?;
        }
        self.interest = wanted;
        Ok(())
    }

    /// Changes `nagle`, and has the socket follow.
    #[inline]
    pub fn change_nagle(&mut self, change: impl FnOnce(&mut Nagle)) -> io::Result<()> {
        let was_on = self.nagle.is_on();
        change(&mut self.nagle);
        if self.nagle.is_on() == was_on { Ok(()) } else { self.socket.set_tcp_nodelay(was_on) }
    }

    /// Says how many of these calls in a row have found that nothing arrived since the one before.
    ///
    /// A live host's kernel is never silent for long, whatever its rank does: it acknowledges our
    /// data and our probes, and while our data waits for its rank to read, it sends probes of its own.
    pub fn look_for_silence(&mut self) -> u32 {
        if !self.remote.ip().is_loopback()
            && let Some(segments) = socket::segments_in(&self.socket)
        {
            // While we leave data unread, the peer may be waiting for room, and then probes rarely.
            let silent = segments == self.segments && !self.unread;
            (self.segments, self.silent_looks) = (segments, if silent { self.silent_looks + 1 } else { 0 });
        }
        self.silent_looks
    }

    /// Why it ended, given the error of a read.
    pub fn cause(&mut self, error: io::Error) -> Error {
        // A failed write takes the socket's error, and leaves only the end of the stream to a read.
        let error = self.broken.take().unwrap_or(error);
        Error::new(match error.kind() {
            ErrorKind::UnexpectedEof => format!("the other end closed the connection with {}", self.remote),
            _ => format!("lost the connection with {}: {}", self.remote, plain(&error)),
        })
    }
}
