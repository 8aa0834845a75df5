//! One connection to a peer.

use std::io;
use std::net::SocketAddr;

use mio::Interest;
use rankwire_ptl::PeerId;
use socket2::Socket;

use crate::inbox::Inbox;
use crate::nagle::Nagle;
use crate::outbox::Outbox;
use crate::reactor::{Reactor, Source};

pub(crate) struct Link {
    pub socket: Socket,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub nagle: Nagle,
    /// What the socket is registered for, if at all. Only a link in `Links::readers` is not.
    pub interest: Option<Interest>,
    /// Whether it is in `Links::readers`, and in `Links::writers`.
    pub reading: bool,
    pub writing: bool,
    /// The empty reads that it stays hot for.
    pub heat: u32,
    /// The reads with data since it became hot, or since the last sleep.
    pub streak: u32,
    /// The turns for which its full socket is still tried without an event.
    pub retries: u32,
    /// Whether the socket may hold something that no further event will announce.
    pub unread: bool,
    /// Whether the stream's end has arrived, so that a short read does not mean an empty socket.
    pub ending: bool,
    /// Why the link is lost. It fails once what did arrive has been read.
    pub broken: Option<io::Error>,
    /// The segments that had arrived at the last look for silence, and the looks that found no more.
    pub segments: u32,
    pub silent_looks: u32,
    pub remote: SocketAddr,
    pub remote_module: u16,
}

impl Link {
    /// Takes a socket that is registered for reading.
    pub fn new(socket: Socket, remote: SocketAddr, remote_module: u16) -> Self {
        Self {
            socket,
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            nagle: Nagle::default(),
            interest: Some(Interest::READABLE),
            reading: false,
            writing: false,
            heat: 0,
            streak: 0,
            retries: 0,
            unread: false,
            ending: false,
            broken: None,
            segments: 0,
            silent_looks: 0,
            remote,
            remote_module,
        }
    }

    /// Registers the socket for `wanted`, unless it already is.
    pub fn watch(&mut self, peer: PeerId, wanted: Option<Interest>, reactor: &Reactor) -> io::Result<()> {
        match (self.interest, wanted) {
            (now, wanted) if now == wanted => {}
            (_, None) => reactor.deregister(&self.socket)?,
            (None, Some(wanted)) => reactor.register(&self.socket, Source::Link(peer), wanted)?,
            (Some(_), Some(wanted)) => reactor.reregister(&self.socket, Source::Link(peer), wanted)?,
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

    /// The events that the link needs when no turn looks at it.
    pub fn needs(&self) -> Option<Interest> {
        Some(if self.outbox.is_empty() {
            Interest::READABLE
        } else {
            Interest::READABLE | Interest::WRITABLE
        })
    }
}
