//! A module's links, and which of them a turn spends system calls on.
//!
//! A link that received lately is *hot*: each turn reads it without asking epoll first. The others
//! are read after an event, as are all while too many are in use. Likewise a full socket is written to for some
//! turns, then left to epoll.

mod failure;

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use rankwire_connect::{self as connect, Reactor, Readiness, discard_input};
use rankwire_ptl::{Counter, Error, Header, Lent, PeerId, PeerMap, Sent, Sink, Token};
use socket2::Socket;

use crate::config::Config;
use crate::connection::Connection;
use crate::inbox::{Read, Receiving};
use crate::link::{HOLD_LIMIT, Link};
use crate::outbox::Sending;
use crate::replay::{Budget, Replay};
use crate::socket::{self, Delivery};
use crate::splice::Splicer;
use crate::stream::Stream;
use crate::stripe::Striper;

/// The most hot links. With more in use, one `epoll_wait` is cheaper than a read of each.
const HOT: usize = 4;
/// The empty reads that a link stays hot for, after its first data and after any more.
const WARM: u32 = 1024;
const HEATED: u32 = 8192;
/// The heat that a silent link loses in a turn in which another received.
const OUTSHONE: u32 = 256;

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
    budget: Budget,
    /// The links that failed, and those that need another connection, for the module to take.
    pub lost: Vec<PeerId>,
    pub broken: Vec<PeerId>,
    /// Whether anything happened since the last turn ended.
    pub moved: bool,
    frames_sent: u64,
    bytes_sent: u64,
}

impl Links {
    pub fn new(config: &Config, local_ranks: u32, striper: Option<Striper>, budget: Budget) -> Self {
        let splicer = if config.zero_copy { Splicer::new(local_ranks) } else { Splicer::Off };
        Self {
            striper,
            table: PeerMap::default(),
            count: 0,
            readers: Vec::new(),
            writers: Vec::new(),
            flushes: 0,
            overflow: 0,
            sending: Sending::new(config.free_list(), splicer),
            receiving: Receiving::new(config.free_list()),
            cut_loans: Vec::new(),
            cut_placements: Vec::new(),
            budget,
            lost: Vec::new(),
            broken: Vec::new(),
            moved: false,
            frames_sent: 0,
            bytes_sent: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn splices(&self, peer: PeerId) -> bool {
        !matches!(self.sending.splicer, Splicer::Off) && !self.is_encrypted(peer)
    }

    pub fn is_encrypted(&self, peer: PeerId) -> bool {
        self.table.get(peer).is_some_and(|link| link.stream.is_encrypted())
    }

    /// Whether anything happened since the last call.
    #[inline]
    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.moved) | std::mem::take(&mut self.sending.moved)
    }

    /// The address at the other end of the peer's link, if it has one.
    pub fn remote(&self, peer: PeerId) -> Option<SocketAddr> {
        self.table.get(peer).map(|link| link.connection.remote)
    }

    /// How far the peer's link has come with what it took.
    pub fn delivery(&self, peer: PeerId) -> Option<Delivery> {
        let link = self.table.get(peer)?;
        let delivery = socket::delivery(link.stream.socket())?;
        Some(Delivery { backlog: delivery.backlog + link.outbox.len(), ..delivery })
    }

    pub fn insert(&mut self, first: connect::Connection) {
        let (peer, replay) = (first.peer.id, first.heals.then(|| Replay::new(self.budget.clone())));
        let stream = Stream::new(first.socket, first.records, replay);
        self.table.insert(peer, Link::new(stream, Connection::new(first.remote)));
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
        let _ = reactor.deregister(link.stream.socket());
        self.count -= 1;
        self.unlist(peer);
        let counted = link.stream.replay.take().into_iter().flat_map(|replay| replay.abandon());
        let loans = counted.chain(link.outbox.abandon(&mut self.sending));
        self.cut_loans.extend(loans.map(|token| (token, cause.clone())));
        self.cut_placements.extend(link.inbox.abandon(&mut self.receiving));
        Some(link.stream.into_socket())
    }

    /// Tells the peer that its link is about to be removed on purpose.
    pub fn leave(&mut self, peer: PeerId) {
        if let Some(link) = self.table.get_mut(peer) {
            link.leave(&mut self.sending);
        }
    }

    /// Forgets what is known of a link's connection outside the link.
    fn unlist(&mut self, peer: PeerId) {
        if let Some(striper) = &self.striper {
            striper.leave(peer);
        }
        self.readers.retain(|&reader| reader != peer);
        self.writers.retain(|&writer| writer != peer);
        self.moved = true;
    }

    #[inline]
    pub fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent {
        let Some(link) = self.table.get_mut(peer).filter(|link| link.is_usable()) else { return Sent::Busy };
        match link.send((header, payload), (hold, self.flushes), &mut self.sending) {
            Ok(true) => self.took(peer, payload.len()),
            Ok(false) => {
                self.list_writer(peer);
                Sent::Busy
            }
            Err(error) => self.fault(peer, error),
        }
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
        // A copy of so little is cheaper than the wait for the peer's count.
        if link.stream.replay.is_some() && payload.len() <= HOLD_LIMIT {
            return Lent::Copied(self.send(peer, header, payload, false));
        }
        // SAFETY: a payload that the link keeps is `Borrowed`, so our caller keeps it too.
        match unsafe { link.lend((header, payload), (token, as_pages), &mut self.sending) } {
            Ok(Some(is_borrowed)) => {
                let sent = self.took(peer, payload.len());
                if is_borrowed { Lent::Borrowed } else { Lent::Copied(sent) }
            }
            Ok(None) => Lent::Copied(Sent::Busy),
            Err(error) => Lent::Copied(self.fault(peer, error)),
        }
    }

    /// Notes that a link took a frame.
    #[inline]
    fn took(&mut self, peer: PeerId, len: usize) -> Sent {
        self.frames_sent += 1;
        self.bytes_sent += len as u64;
        if self.list_writer(peer) { Sent::Queued } else { Sent::Gone }
    }

    /// Has the next flush look at a link, if that needs it. Says whether it does.
    #[inline]
    fn list_writer(&mut self, peer: PeerId) -> bool {
        let holds = |link: &&mut Link| !link.is_flushed() || link.connection.nagle.is_on();
        let Some(link) = self.table.get_mut(peer).filter(holds) else { return false };
        if !link.writing {
            link.writing = true;
            self.writers.push(peer);
        }
        true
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
                Some(link) if link.is_flushed() => {
                    link.writing = false;
                    self.writers.swap_remove(at);
                }
                _ => at += 1,
            }
        }
    }

    fn write(&mut self, peer: PeerId, reactor: &Reactor) -> io::Result<()> {
        let Some(link) = self.table.get_mut(peer).filter(|link| link.is_usable()) else { return Ok(()) };
        link.write(&mut self.sending)?;
        if link.is_flushed() {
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
                Err(error) => self.hang_up(peer, error, reactor, sink),
            }
        }
        if let Some(at) = starved {
            self.readers.rotate_left(at);
        }
        self.report(sink);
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
        // While every turn asks epoll, it speaks for the hot links too.
        let read = if self.overflow > 0 && !link.connection.unread {
            Read::Nothing
        } else {
            link.read(peer, (&mut self.receiving, &mut self.sending.returned), sink)?
        };
        // The peer may wait for our count, and a new connection for what is to be sent again.
        if link.stream.replay.is_some() && link.is_usable() && !link.writing && !link.is_flushed() {
            link.connection.broken = link.write(&mut self.sending).err();
            link.writing = !link.is_flushed();
            self.writers.extend(link.writing.then_some(peer));
        }
        let connection = &mut link.connection;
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
        let Some(link) = self.table.get_mut(peer).filter(|link| !link.stream.is_down()) else { return };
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
        let (mut idle, mut fault) = (!self.moved && !self.sending.moved && !self.has_reports(), None);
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

    pub fn counters(&self) -> Vec<Counter> {
        let own = [
            ("frames_sent", self.frames_sent),
            ("bytes_sent", self.bytes_sent),
            ("bytes_spliced", self.sending.bytes_spliced),
            ("frames_received", self.receiving.frames),
            ("bytes_received", self.receiving.bytes),
            ("bytes_replayed", self.sending.writing.bytes_replayed),
            ("writes", self.sending.writing.writes),
            ("reads", self.receiving.reads),
        ];
        (own.into_iter().map(|(name, value)| Counter::new(name, value)))
            .chain([
                Counter::level("links", self.count as u64),
                Counter::level("replay_bytes", self.budget.used() as u64),
            ])
            .chain(self.sending.fragments.counters("send_fragments"))
            .chain(self.receiving.fragments.counters("receive_fragments"))
            .collect()
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        // Closing a socket with unread input resets it, which would discard what we sent last.
        for (_, link) in self.table.iter() {
            discard_input(link.stream.socket());
        }
    }
}
