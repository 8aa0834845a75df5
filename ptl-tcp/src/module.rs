//! The module of one interface.

use std::net::Shutdown;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Interest;
use rankwire_connect::{Connector, Event, Host, Need, Options, Plan, Source, discard_input, unacknowledged};
use rankwire_ptl::{
    Arm, Counter, Error, Header, Lent, Module, Peer, PeerId, Profile, Sent, Sink, Site, Token, Turn,
};
use slab::Slab;
use socket2::Socket;

use crate::config::{Config, NAME};
use crate::links::Links;
use crate::{socket, splice};

/// How soon a sleeper is woken to offer again a fragment that was declined.
const OFFER_AGAIN: Duration = Duration::from_micros(500);

pub(crate) struct TcpModule {
    links: Links,
    connector: Connector,
    /// Sockets of disconnected links whose last bytes are still on their way. Input to a closed
    /// socket would reset it and lose them.
    closing: Slab<Socket>,
    /// When to look after silent links and closing sockets, while there are any.
    next_look: Option<Instant>,
    /// It has had a link, a dial or a handshake. Until then a turn has nothing to do without an event.
    is_in_use: bool,
    profile: Profile,
    address: Vec<u8>,
    config: Config,
    host: Arc<Host>,
    /// Its place among the host's rails.
    rail: usize,
}

impl TcpModule {
    pub fn open(
        profile: Profile,
        config: &Config,
        site: &Site,
        (host, rail): (&Arc<Host>, usize),
        links: Links,
    ) -> Result<Self, Error> {
        let tuning = config.clone();
        let options = Options::new(site, config.connect_timeout, config.dead_timeout)
            .following(site.links)
            .preparing(move |socket, address| socket::prepare(socket, address, &tuning));
        let (connector, address) = Connector::listen(host, rail, options)?;
        Ok(Self {
            links,
            connector,
            closing: Slab::new(),
            next_look: None,
            is_in_use: false,
            profile,
            address,
            config: config.clone(),
            host: host.clone(),
            rail,
        })
    }

    fn plan(&self, peer: &Peer) -> Result<Plan, Error> {
        self.host.plan(self.rail, peer.addresses_of(NAME), peer.same_host)
    }

    /// Calls `offer` with `len` bytes of bulk data, unless they are better left to another link.
    fn stripe<T: Copy + PartialEq>(
        &mut self,
        peer: PeerId,
        len: usize,
        busy: T,
        offer: impl FnOnce(&mut Links) -> T,
    ) -> T {
        let measure = || Some((self.links.delivery(peer)?, Instant::now()));
        if self.links.striper.as_ref().is_some_and(|striper| striper.declines(peer, len, measure)) {
            self.connector.reactor.wake_at(Instant::now() + OFFER_AGAIN);
            return busy;
        }
        let outcome = offer(&mut self.links);
        if let Some(striper) = self.links.striper.as_ref().filter(|_| outcome != busy) {
            striper.took(peer, len);
        }
        outcome
    }

    #[inline(never)]
    fn turn(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        if self.links.overflows() || ready {
            self.take_events(sink);
        }
        self.links.flush(&self.connector.reactor);
        self.links.report(sink);
        self.links.receive(&self.connector.reactor, sink);
        while let Some(peer) = self.links.broken.pop() {
            self.connector.mend(peer, Need::Broken);
        }
        while let Some(peer) = self.links.lost.pop() {
            self.connector.release(peer);
        }
        let turn = Turn {
            moved: self.links.take_moved(),
            pending: self.links.pending() || self.connector.is_busy(),
        };
        self.is_in_use |= turn.moved;
        turn
    }

    fn take_events(&mut self, sink: &mut dyn Sink) {
        let slow = self.connector.poll();
        while let Some(event) = self.connector.next_event() {
            match event {
                Event::Link(peer, readiness) => self.links.on_event(peer, readiness),
                Event::Up(up) => {
                    sink.up(up.peer.id);
                    self.links.insert(*up);
                }
                Event::Again(new, has_healed) => {
                    let peer = new.peer.id;
                    if self.links.resume(*new, &self.connector.reactor) && has_healed {
                        sink.healed(peer);
                    }
                }
                Event::Lost(peer, waited) => self.links.give_up(peer, waited, &self.connector.reactor, sink),
                Event::Failed(peer, cause) => sink.failed(peer, (*cause).into()),
                Event::Other(key) => {
                    self.links.moved = true;
                    if self.closing.get(key).is_some_and(|socket| !discard_input(socket)) {
                        self.closing.remove(key);
                    }
                }
            }
        }
        if slow {
            self.links.moved = true;
            self.look();
        }
    }

    /// Does the periodic work if it is due, and keeps the timer set for it.
    fn look(&mut self) {
        let (now, config) = (Instant::now(), &self.config);
        let period = Duration::from_secs(config.look_seconds().into());
        let mut next = self.next_look.unwrap_or(now + period);
        if next <= now {
            self.links.look(config, &mut self.connector);
            self.closing.retain(|_, socket| discard_input(socket) && unacknowledged(socket) > 0);
            next = now + period;
        }
        self.next_look = (!self.links.is_empty() || !self.closing.is_empty()).then_some(next);
        if let Some(next) = self.next_look {
            self.connector.reactor.wake_at(next);
        }
    }
}

// SAFETY: only a link's outbox, replay and inbox touch lent memory, within the length given. Each holds a
// loan's token until it stops touching the memory, and then gives it up, once, to be reported.
unsafe impl Module for TcpModule {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn reaches(&self, peer: &Peer) -> Result<(), Error> {
        self.plan(peer).map(drop)
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        self.is_in_use = true;
        if self.links.remote(peer.id).is_none() {
            self.connector.connect(peer, self.plan(peer));
        }
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.connector.disconnect(peer);
        self.links.leave(peer);
        let cause = Error::new("the peer was disconnected");
        let Some(socket) = self.links.remove(peer, &cause, &self.connector.reactor) else { return };
        let open = discard_input(&socket) && unacknowledged(&socket) > 0;
        // Unlike a close, this ends the stream even if a forked child holds the socket too.
        let source = Source::Other(self.closing.vacant_key());
        if socket.shutdown(Shutdown::Write).is_ok()
            && open
            && self.connector.reactor.register(&socket, source, Interest::READABLE).is_ok()
        {
            self.closing.insert(socket);
        }
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent {
        // Only bulk data is longer than the eager limit. It comes this way when it had to be packed.
        if payload.len() > self.profile.eager_limit.max(Profile::MIN_PAYLOAD) {
            return self
                .stripe(peer, payload.len(), Sent::Busy, |links| links.send(peer, header, payload, hold));
        }
        self.links.send(peer, header, payload, hold)
    }

    unsafe fn lend(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: Token) -> Lent {
        // SAFETY: the contract is the same.
        let offer = |links: &mut Links| unsafe { links.lend(peer, header, payload, token, false) };
        self.stripe(peer, payload.len(), Lent::Copied(Sent::Busy), offer)
    }

    fn pages_from(&self, peer: PeerId) -> Option<usize> {
        (self.links.splices(peer) && self.profile.frag_size >= splice::SHORTEST).then_some(splice::SHORTEST)
    }

    unsafe fn lend_pages(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: Token) -> Lent {
        // SAFETY: the contract is the same.
        let offer = |links: &mut Links| unsafe { links.lend(peer, header, payload, token, true) };
        self.stripe(peer, payload.len(), Lent::Copied(Sent::Busy), offer)
    }

    fn flush(&mut self) {
        self.links.flush(&self.connector.reactor);
    }

    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        if ready || self.is_in_use { self.turn(sink, ready) } else { Turn::default() }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.connector.reactor.descriptor()
    }

    fn arm(&mut self) -> Arm {
        if self.links.arm(&self.connector.reactor) { Arm::Sleep(None) } else { Arm::Busy }
    }

    fn describe(&self, peer: PeerId) -> Option<String> {
        let remote = self.links.remote(peer)?;
        let way = if remote.ip().is_loopback() {
            "over loopback".to_owned()
        } else {
            format!("to {}", remote.ip())
        };
        Some(if self.links.is_encrypted(peer) { way + ", encrypted" } else { way })
    }

    fn counters(&self) -> Vec<Counter> {
        let mut counters = self.links.counters();
        counters.extend(self.connector.counters());
        counters.push(Counter::new("strays_dropped", self.connector.dropped()));
        counters
    }
}
