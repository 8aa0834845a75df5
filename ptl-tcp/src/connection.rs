//! What is known of the socket that carries a link.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mio::Interest;
use rankwire_connect::{Reactor, Source, plain};
use rankwire_ptl::{Error, PeerId};
use socket2::{Socket, TcpKeepalive};

use crate::nagle::Nagle;
use crate::socket;

pub(crate) struct Connection {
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
    /// Why it ended, while its link waits for another.
    pub ended: Option<Error>,
    /// Whether `probe_every` has been applied.
    is_probed: bool,
    /// The segments that had arrived at the last look for silence, and the looks that found no more.
    segments: u32,
    silent_looks: u32,
}

impl Connection {
    /// For a socket that is registered for reading.
    pub fn new(remote: SocketAddr) -> Self {
        Self {
            remote,
            nagle: Nagle::default(),
            interest: Interest::READABLE,
            heat: 0,
            has_read: false,
            unread: false,
            ending: false,
            broken: None,
            ended: None,
            is_probed: false,
            segments: 0,
            silent_looks: 0,
        }
    }

    /// Registers the socket for `wanted`, unless it already is.
    pub fn watch(
        &mut self,
        socket: &Socket,
        peer: PeerId,
        wanted: Interest,
        reactor: &Reactor,
    ) -> io::Result<()> {
        if self.interest != wanted {
            reactor.reregister(socket, Source::Link(peer), wanted)?;
        }
        self.interest = wanted;
        Ok(())
    }

    /// Changes `nagle`, and has the socket follow.
    #[inline]
    pub fn change_nagle(&mut self, socket: &Socket, change: impl FnOnce(&mut Nagle)) -> io::Result<()> {
        let was_on = self.nagle.is_on();
        change(&mut self.nagle);
        if self.nagle.is_on() == was_on { Ok(()) } else { socket.set_tcp_nodelay(was_on) }
    }

    /// Has the kernel probe a quiet connection more often than the handshake agreed on.
    pub fn probe_every(&mut self, socket: &Socket, seconds: u16) {
        if !std::mem::replace(&mut self.is_probed, true) {
            let period = Duration::from_secs(seconds.into());
            // Where this fails, a link may change its connection for no reason.
            let _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(period).with_interval(period));
        }
    }

    /// Says how many of these calls in a row have found that nothing arrived since the one before.
    ///
    /// A live host's kernel is never silent for long, whatever its rank does: it acknowledges our
    /// data and our probes, and while our data waits for its rank to read, it sends probes of its own.
    pub fn look_for_silence(&mut self, socket: &Socket) -> u32 {
        if !self.remote.ip().is_loopback()
            && let Some(segments) = socket::segments_in(socket)
        {
            // While we leave data unread, the peer may be waiting for room, and then probes rarely.
            let silent = segments == self.segments && !self.unread;
            (self.segments, self.silent_looks) = (segments, if silent { self.silent_looks + 1 } else { 0 });
        }
        self.silent_looks
    }

    /// Why it ended, in words.
    pub fn cause(&self, error: &io::Error) -> Error {
        Error::new(match error.kind() {
            ErrorKind::UnexpectedEof => format!("the other end closed the connection with {}", self.remote),
            _ => format!("lost the connection with {}: {}", self.remote, plain(error)),
        })
    }
}
