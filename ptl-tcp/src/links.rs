//! A module's links, and which of them a turn spends system calls on.
//!
//! A link that received lately is *hot*: each turn reads it without asking epoll first. The others
//! are read after an event, as are all while too many are in use. Likewise a full socket is written to for some
//! turns, then left to epoll.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use rankwire_connect::{Reactor, Readiness, discard_input};
use rankwire_ptl::{Counter, Error, Header, Lent, PeerId, PeerMap, Sent, Sink, Token};
use socket2::Socket;

use crate::config::Config;
use crate::connection::Connection;
use crate::frame;
use crate::inbox::{Read, Receiving};
use crate::link::Link;
use crate::nagle::{self, Nagle};
use crate::outbox::Sending;
use crate::socket::{self, Delivery};
use crate::splice::Splicer;
use crate::stripe::Striper;

/// The most hot links. With more in use, one `epoll_wait` is cheaper than a read of each.
const HOT: usize = 4;
/// The empty reads that a link stays hot for, after its first data and after any more.
const WARM: u32 = 1024;
const HEATED: u32 = 8192;
/// The heat that a silent link loses in a turn in which another received.
const OUTSHONE: u32 = 256;
/// A longer payload is not held: copying it costs more than the write that it would save.
const HOLD_LIMIT: usize = 16 << 10;

pub(crate) struct Links {
    table: PeerMap<Link>,
    count: usize,
    /// Present where other modules may have links to the same peers.
    pub striper: Option<Striper>,
    /// The links that the next turn reads: the hot ones, and those with something unread.
    readers: Vec<PeerId>,
    /// The links that have, or lately had, something in their outbox or gathering in their socket.
    writers: Vec<PeerId>,
    flushes: u64,
    /// The turns left in which epoll is asked unbidden, as more links are in use than can be hot.
    overflow: u32,
    sending: Sending,
    receiving: Receiving,
    /// Loans and placements that the end of their link cut short, and that are yet to be reported.
    cut_loans: Vec<(Token, Error)>,
    cut_placements: Vec<Token>,
    /// The links that failed, for the module to take.
    pub lost: Vec<PeerId>,
    /// Whether anything happened since the last turn ended.
    pub moved: bool,
    frames_sent: u64,
    bytes_sent: u64,
}

impl Links {
    pub fn new(config: &Config, local_ranks: u32, striper: Option<Striper>) -> Self {
        Self {
            striper,
            table: PeerMap::default(),
            count: 0,
            readers: Vec::new(),
            writers: Vec::new(),
            flushes: 0,
            overflow: 0,
            sending: Sending {
                fragments: config.free_list(),
                returned: Vec::new(),
                splicer: if config.zero_copy { Splicer::new(local_ranks) } else { Splicer::Off },
                writes: 0,
                bytes_spliced: 0,
            },
            receiving: Receiving {
                fragments: config.free_list(),
                unfinished: 0,
                reads: 0,
                frames: 0,
                bytes: 0,
            },
            cut_loans: Vec::new(),
            cut_placements: Vec::new(),
            lost: Vec::new(),
            moved: false,
            frames_sent: 0,
            bytes_sent: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn splices(&self) -> bool {
        !matches!(self.sending.splicer, Splicer::Off)
    }

    /// The address at the other end of the peer's link, if it has one.
    pub fn remote(&self, peer: PeerId) -> Option<SocketAddr> {
        self.table.get(peer).map(|link| link.connection.remote)
    }

    /// How far the peer's link has come with what it took.
    pub fn delivery(&self, peer: PeerId) -> Option<Delivery> {
        let link = self.table.get(peer)?;
        let delivery = socket::delivery(&link.connection.socket)?;
        Some(Delivery { backlog: delivery.backlog + link.outbox.len(), ..delivery })
    }

    pub fn insert(&mut self, peer: PeerId, connection: Connection) {
        self.table.insert(peer, Link::new(connection));
        self.count += 1;
        if let Some(striper) = &self.striper {
            striper.join(peer, Instant::now());
        }
        self.rouse(peer);
    }

    /// Forgets a link and gives its socket, no longer registered. Its loans end with `cause`.
    pub fn remove(&mut self, peer: PeerId, cause: &Error, reactor: &Reactor) -> Option<Socket> {
        let mut link = self.table.remove(peer)?;
        // If this fails, closing the socket does the same.
        let _ = reactor.deregister(&link.connection.socket);
        self.count -= 1;
        if let Some(striper) = &self.striper {
            striper.leave(peer);
        }
        self.readers.retain(|&reader| reader != peer);
        self.writers.retain(|&writer| writer != peer);
        self.cut_loans.extend(link.outbox.abandon(&mut self.sending).map(|token| (token, cause.clone())));
        self.cut_placements.extend(link.inbox.abandon(&mut self.receiving));
        self.moved = true;
        Some(link.connection.socket)
    }

    #[inline]
    pub fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent {
        self.try_send(peer, header, payload, hold).unwrap_or_else(|error| self.fault(peer, error))
    }

    #[inline]
    fn try_send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> io::Result<Sent> {
        let Some(link) = self.table.get_mut(peer).filter(|link| link.is_usable()) else {
            return Ok(Sent::Busy);
        };
        let (mut prefix, shared) = (frame::prefix(header, payload.len()), &mut self.sending);
        if !hold && payload.len() <= nagle::SHORT && link.outbox.is_empty() {
            link.connection.change_nagle(|nagle| nagle.note(self.flushes, Instant::now))?;
            if link.connection.nagle.needs_acks() {
                prefix.await_ack();
            }
        } else {
            link.connection.change_nagle(Nagle::end)?;
        }
        let short = payload.len() <= HOLD_LIMIT;
        if short && (hold || !link.outbox.is_empty()) && link.outbox.append(&prefix, payload, shared) {
            if !hold {
                self.moved |= link.outbox.drain(&link.connection.socket, shared)?;
            }
        } else {
            self.moved |= link.outbox.drain(&link.connection.socket, shared)?;
            if !link.outbox.is_empty() || shared.fragments.available() == 0 {
                return Ok(Sent::Busy);
            }
            if !(short && hold && link.outbox.append(&prefix, payload, shared)) {
                link.outbox.write_or_copy(&link.connection.socket, &prefix, payload, shared)?;
            }
        }
        Ok(if self.took(peer, payload.len()) { Sent::Gone } else { Sent::Queued })
    }

    /// # Safety
    /// As for [`rankwire_ptl::Module::lend`].
    pub unsafe fn lend(
        &mut self,
        peer: PeerId,
        header: &Header,
        payload: &[u8],
        token: Token,
        as_pages: bool,
    ) -> Lent {
        let Some(link) = self.table.get_mut(peer).filter(|link| link.is_usable()) else {
            return Lent::Copied(Sent::Busy);
        };
        match link
            .connection
            .change_nagle(Nagle::end)
            .and_then(|()| link.outbox.drain(&link.connection.socket, &mut self.sending))
        {
            Ok(moved) => self.moved |= moved,
            Err(error) => return Lent::Copied(self.fault(peer, error)),
        }
        if !link.outbox.is_empty() {
            return Lent::Copied(Sent::Busy);
        }
        let prefix = frame::prefix(header, payload.len());
        // SAFETY: a payload that the outbox keeps is `Borrowed`, so our caller keeps it too.
        match unsafe {
            link.outbox.write_or_borrow(
                &link.connection.socket,
                prefix,
                payload,
                token,
                as_pages,
                &mut self.sending,
            )
        } {
            Err(error) => Lent::Copied(self.fault(peer, error)),
            Ok(()) if self.took(peer, payload.len()) => Lent::Copied(Sent::Gone),
            Ok(()) => Lent::Borrowed,
        }
    }

    /// Notes that a link took a frame, and says whether it needs no further call.
    #[inline]
    fn took(&mut self, peer: PeerId, len: usize) -> bool {
        self.frames_sent += 1;
        self.bytes_sent += len as u64;
        let holds = |link: &&mut Link| !link.outbox.is_empty() || link.connection.nagle.is_on();
        let Some(link) = self.table.get_mut(peer).filter(holds) else { return true };
        if !link.writing {
            link.writing = true;
            self.writers.push(peer);
        }
        false
    }

    /// Writes what the links have queued.
    #[inline]
    pub fn flush(&mut self, reactor: &Reactor) {
        self.flushes += 1;
        let mut at = 0;
        while let Some(&peer) = self.writers.get(at) {
            if let Err(error) = self.write(peer, reactor) {
                self.fault(peer, error);
            }
            match self.table.get_mut(peer) {
                Some(link) if link.outbox.is_empty() => {
                    link.writing = false;
                    self.writers.swap_remove(at);
                }
                _ => at += 1,
            }
        }
    }

    fn write(&mut self, peer: PeerId, reactor: &Reactor) -> io::Result<()> {
        let Some(link) = self.table.get_mut(peer).filter(|link| link.is_usable()) else { return Ok(()) };
        link.connection.change_nagle(Nagle::end)?;
        self.moved |= link.outbox.drain(&link.connection.socket, &mut self.sending)?;
        if link.outbox.is_empty() {
            link.leave_to_epoll(peer, reactor)?;
        }
        Ok(())
    }

    /// Reads the links that are hot or have something unread.
    #[inline]
    pub fn receive(&mut self, reactor: &Reactor, sink: &mut dyn Sink) {
        let (mut at, mut starved, frames) = (0, None, self.receiving.frames);
        while let Some(&peer) = self.readers.get(at) {
            match self.read(peer, sink) {
                Ok((_, false)) => drop(self.readers.remove(at)),
                Ok((read, true)) => {
                    starved = starved.or((read == Read::Starved).then_some(at));
                    at += 1;
                }
                Err(error) => self.fail(peer, error, reactor, sink),
            }
        }
        if let Some(at) = starved {
            self.readers.rotate_left(at);
        }
        if self.receiving.frames != frames && self.readers.len() > 1 {
            for &peer in &self.readers {
                if let Some(link) = self.table.get_mut(peer) {
                    link.connection.heat = link.connection.heat.saturating_sub(OUTSHONE);
                }
            }
        }
    }

    /// Reads one link, and says whether the next turn is to read it too.
    #[inline]
    fn read(&mut self, peer: PeerId, sink: &mut dyn Sink) -> io::Result<(Read, bool)> {
        let Some(link) = self.table.get_mut(peer) else { return Ok((Read::Nothing, false)) };
        let connection = &mut link.connection;
        // While every turn asks epoll, it speaks for the hot links too.
        let read = if self.overflow > 0 && !connection.unread {
            Read::Nothing
        } else {
            link.inbox.receive(&connection.socket, peer, &mut self.receiving, sink)?
        };
        match read {
            Read::Starved => connection.unread = true,
            Read::Nothing => {
                if let Some(error) = connection.broken.take() {
                    return Err(error);
                }
                (connection.heat, connection.unread) = (connection.heat.saturating_sub(1), false);
            }
            Read::Drained | Read::Partly => {
                self.moved = true;
                connection.unread = read == Read::Partly || connection.ending || connection.broken.is_some();
                if connection.heat > 0 {
                    let has_read = std::mem::replace(&mut connection.has_read, true);
                    connection.heat = if has_read { HEATED } else { connection.heat.max(WARM) };
                }
            }
        }
        if connection.heat == 0 && !connection.unread {
            (link.reading, connection.has_read) = (false, false);
        }
        Ok((read, link.reading))
    }

    pub fn on_event(&mut self, peer: PeerId, readiness: Readiness) {
        let Some(link) = self.table.get_mut(peer) else { return };
        link.connection.ending |= readiness.ended;
        if readiness.readable || link.connection.ending {
            self.rouse(peer);
        }
    }

    /// Has the next turn read a link, which becomes hot if there is room.
    fn rouse(&mut self, peer: PeerId) {
        let Some(link) = self.table.get_mut(peer) else { return };
        link.connection.unread = true;
        if !link.reading {
            link.reading = true;
            if self.readers.len() < HOT {
                link.connection.heat = WARM;
            } else {
                self.overflow = WARM;
            }
            self.readers.push(peer);
        }
    }

    /// Whether this turn should ask epoll although nobody saw its descriptor readable.
    #[inline]
    pub fn overflows(&mut self) -> bool {
        let overflows = self.overflow > 0;
        self.overflow -= u32::from(overflows);
        overflows
    }

    /// Marks a link as lost, for a turn to report.
    #[cold]
    fn fault(&mut self, peer: PeerId, error: io::Error) -> Sent {
        if let Some(link) = self.table.get_mut(peer) {
            link.connection.broken.get_or_insert(error);
        }
        self.rouse(peer);
        Sent::Busy
    }

    #[cold]
    fn fail(&mut self, peer: PeerId, error: io::Error, reactor: &Reactor, sink: &mut dyn Sink) {
        let Some(link) = self.table.get_mut(peer) else { return };
        let cause = link.connection.cause(error);
        self.remove(peer, &cause, reactor);
        self.report(sink);
        self.lost.push(peer);
        sink.failed(peer, cause);
    }

    /// Reports the loans and placements that ended outside a turn, or with their link.
    #[inline]
    pub fn report(&mut self, sink: &mut dyn Sink) {
        if self.has_reports() {
            self.moved = true;
            self.sending.returned.drain(..).for_each(|token| sink.returned(token, Ok(())));
            self.cut_loans.drain(..).for_each(|(token, cause)| sink.returned(token, Err(cause)));
            self.cut_placements.drain(..).for_each(|token| sink.landed(token, false));
        }
    }

    #[inline]
    fn has_reports(&self) -> bool {
        !(self.sending.returned.is_empty() && self.cut_loans.is_empty() && self.cut_placements.is_empty())
    }

    /// Whether there is work that only further turns finish.
    #[inline]
    pub fn pending(&self) -> bool {
        !self.writers.is_empty() || self.receiving.unfinished > 0 || self.has_unread()
    }

    #[inline]
    fn has_unread(&self) -> bool {
        self.readers.iter().any(|&peer| self.table.get(peer).is_some_and(|link| link.connection.unread))
    }

    /// Leaves every link to epoll, and says whether there is nothing to do until it has an event.
    pub fn arm(&mut self, reactor: &Reactor) -> bool {
        self.flush(reactor);
        let (mut idle, mut fault) = (!self.moved && !self.has_reports(), None);
        for &peer in self.readers.iter().chain(&self.writers) {
            let Some(link) = self.table.get_mut(peer) else { continue };
            // A starved link waits for another to finish its frame, which takes an event.
            idle &= !link.connection.unread || !link.inbox.can_read(&self.receiving);
            if let Err(error) = link.leave_to_epoll(peer, reactor) {
                fault = Some((peer, error));
            }
        }
        if let Some((peer, error)) = fault {
            self.fault(peer, error);
            return false;
        }
        idle
    }

    /// Breaks the links on which nothing has arrived for too many of these calls.
    pub fn look_for_silence(&mut self, config: &Config) {
        let is_dead = |link: &mut Link| link.connection.look_for_silence() >= config.silent_looks();
        let dead: Vec<_> =
            self.table.iter_mut().filter_map(|(peer, link)| is_dead(link).then_some(peer)).collect();
        for peer in dead {
            let cause = format!(
                "the host is down or the network is cut (no answer within tcp.dead_timeout, {:?})",
                config.dead_timeout
            );
            self.fault(peer, io::Error::other(cause));
        }
    }

    pub fn counters(&self) -> Vec<Counter> {
        let own = [
            ("frames_sent", self.frames_sent),
            ("bytes_sent", self.bytes_sent),
            ("bytes_spliced", self.sending.bytes_spliced),
            ("frames_received", self.receiving.frames),
            ("bytes_received", self.receiving.bytes),
            ("writes", self.sending.writes),
            ("reads", self.receiving.reads),
        ];
        (own.into_iter().map(|(name, value)| Counter::new(name, value)))
            .chain([Counter::level("links", self.count as u64)])
            .chain(self.sending.fragments.counters("send_fragments"))
            .chain(self.receiving.fragments.counters("receive_fragments"))
            .collect()
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        // Closing a socket with unread input resets it, which would discard what we sent last.
        for (_, link) in self.table.iter() {
            discard_input(&link.connection.socket);
        }
    }
}
