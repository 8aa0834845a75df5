//! What a module keeps for one peer.

use std::io;

use mio::Interest;
use rankwire_connect::Reactor;
use rankwire_ptl::PeerId;

use crate::connection::Connection;
use crate::inbox::Inbox;
use crate::outbox::Outbox;

/// A peer's queues. All that belongs to the socket is in `connection`.
pub(crate) struct Link {
    pub inbox: Inbox,
    pub outbox: Outbox,
    /// Whether it is in `Links::readers`, and in `Links::writers`.
    pub reading: bool,
    pub writing: bool,
    pub connection: Connection,
}

impl Link {
    pub fn new(connection: Connection) -> Self {
        Self {
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            reading: false,
            writing: false,
            connection,
        }
    }

    /// Whether it takes frames.
    #[inline]
    pub fn is_usable(&self) -> bool {
        self.connection.broken.is_none()
    }

    /// Registers its socket for the events that it needs when no turn looks at it.
    pub fn leave_to_epoll(&mut self, peer: PeerId, reactor: &Reactor) -> io::Result<()> {
        let needs =
            if self.outbox.is_empty() { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
        self.connection.watch(peer, needs, reactor)
    }
}
