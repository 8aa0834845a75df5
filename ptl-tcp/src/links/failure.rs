//! Connections that break or fall silent, and links that get new ones or fail.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rankwire_connect::{self as connect, Connector, Need, Reactor};
use rankwire_ptl::{Error, PeerId, Sent, Sink};

use super::Links;
use crate::config::Config;
use crate::connection::Connection;

/// For how many of its probes a connection is silent before its link tries another.
const MISSED_PROBES: u32 = 3;

impl Links {
    /// Marks a connection as lost, for a turn to act on.
    #[cold]
    pub(super) fn fault(&mut self, peer: PeerId, error: io::Error) -> Sent {
        if let Some(link) = self.table.get_mut(peer) {
            link.connection.broken.get_or_insert(error);
        }
        self.rouse(peer);
        Sent::Busy
    }

    /// Ends a connection that has been read to its end, and its link unless that can heal.
    #[cold]
    pub(super) fn hang_up(&mut self, peer: PeerId, error: io::Error, reactor: &Reactor, sink: &mut dyn Sink) {
        let Some(link) = self.table.get_mut(peer) else { return };
        // A failed write takes the socket's error, and leaves only the end of the stream to a read.
        let broken = link.connection.broken.take().filter(|_| error.kind() != ErrorKind::InvalidData);
        let error = broken.unwrap_or(error);
        let cause = link.connection.cause(&error);
        if !link.can_heal(&error) {
            return self.fail(peer, cause, reactor, sink);
        }
        let _ = reactor.deregister(link.stream.socket());
        link.stream.go_down();
        (link.reading, link.writing, link.connection.ended) = (false, false, Some(cause));
        self.unlist(peer);
        self.broken.push(peer);
    }

    /// Fails a link whose connection has ended, as the connector finds no other.
    pub fn give_up(
        &mut self,
        peer: PeerId,
        waited: Option<Duration>,
        reactor: &Reactor,
        sink: &mut dyn Sink,
    ) {
        let Some(cause) = self.table.get_mut(peer).and_then(|link| link.connection.ended.take()) else {
            return;
        };
        let note =
            waited.map(|time| format!(", and no other could be made within tcp.dead_timeout, {time:?}"));
        self.fail(peer, Error::new(format!("{cause}{}", note.unwrap_or_default())), reactor, sink);
    }

    fn fail(&mut self, peer: PeerId, cause: Error, reactor: &Reactor, sink: &mut dyn Sink) {
        self.remove(peer, &cause, reactor);
        self.report(sink);
        self.lost.push(peer);
        sink.failed(peer, cause);
    }

    /// Has a link go on over a new connection. Says whether there is a link.
    pub fn resume(&mut self, new: connect::Connection, reactor: &Reactor) -> bool {
        let peer = new.peer.id;
        let Some(link) = self.table.get_mut(peer) else { return false };
        let _ = reactor.deregister(link.stream.socket());
        link.stream.resume(new.socket, new.records, &mut self.sending.writing);
        (link.reading, link.writing, link.connection) = (false, false, Connection::new(new.remote));
        self.unlist(peer);
        if let Some(striper) = &self.striper {
            striper.join(peer, Instant::now());
        }
        self.rouse(peer);
        true
    }

    /// The periodic work. A link whose connection is silent tries another, and fails if that goes on for too long.
    pub fn look(&mut self, config: &Config, connector: &mut Connector) {
        let peers: Vec<_> =
            self.table.iter().filter(|(_, it)| !it.stream.is_down()).map(|(id, _)| id).collect();
        for peer in peers {
            let Some(link) = self.table.get_mut(peer) else { continue };
            let (looks, mut limit) =
                (link.connection.look_for_silence(link.stream.socket()), config.silent_looks());
            if let Some(replay) = &mut link.stream.replay {
                replay.tidy();
                let mut suspect = MISSED_PROBES * u32::from(config.probe_seconds() / config.look_seconds());
                if connector.has_detour(peer) {
                    link.connection.probe_every(link.stream.socket(), config.look_seconds());
                    (suspect, limit) = (MISSED_PROBES, limit.max(MISSED_PROBES + 1));
                }
                if looks >= suspect {
                    connector.mend(peer, Need::Silent);
                } else if link.stream.is_worn() {
                    connector.mend(peer, Need::Worn);
                } else {
                    connector.heard(peer);
                }
                self.list_writer(peer);
            }
            if looks >= limit && !connector.is_answered(peer) {
                let cause = format!(
                    "the host is down or the network is cut (no answer within tcp.dead_timeout, {:?})",
                    config.dead_timeout
                );
                self.fault(peer, io::Error::new(ErrorKind::TimedOut, cause));
            }
        }
    }
}
