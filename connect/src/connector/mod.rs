//! From dials and listeners to one connection for each peer.

mod healing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Interest;
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Error, Peer, PeerId};
use socket2::Socket;

use crate::bond::Bond;
use crate::datagrams::Datagrams;
use crate::dial::{Dial, Plan, Route, Unreachable};
use crate::failure::Failure;
use crate::greeting::{Greeting, Stage, Word};
use crate::host::Host;
use crate::options::{Options, Purpose};
use crate::pending::{Accepted, Pending};
use crate::reactor::{Reactor, Readiness, Source};
use crate::records::Records;
use crate::route::encode_addresses;
use crate::siblings::Siblings;
use crate::socket;

/// The most connections that one turn accepts from a listener.
const ACCEPTS: usize = 32;

/// A socket whose other end has proved itself, and uses it too.
pub struct Connection {
    /// It does not block, and is registered for reading as the peer's [`Source::Link`].
    pub socket: Socket,
    /// Who is at the other end. If it dialled, its addresses may be unknown.
    pub peer: Arc<Peer>,
    /// Where that is. It is unspecified on a Unix socket.
    pub remote: SocketAddr,
    /// Which end we are.
    pub role: Role,
    /// Known to the two ends alone, and new for each connection.
    pub key: [u8; 32],
    /// The rest of the stream is in these, if they are encrypted.
    pub records: Records,
    /// If it is encrypted, the same for datagrams beside it.
    pub datagrams: Option<Datagrams>,
    /// Whether [`Connector::mend`] can replace it.
    pub heals: bool,
    /// What the other end gave to [`Options::introducing`]. The bytes are not to be trusted.
    pub introduction: Vec<u8>,
    /// Whether [`Connector::connect`] asked for it.
    pub wanted: bool,
}

/// What [`Connector::poll`] found.
pub enum Event {
    /// The peer has its connection, and gets no other before [`Connector::release`].
    Up(Box<Connection>),
    /// The peer's link is to go on over this connection, whichever end wanted that. The flag says that the last
    /// one had failed.
    Again(Box<Connection>, bool),
    /// A link that was broken gets no other connection: the peer has ended, or no dial got through for this long.
    Lost(PeerId, Option<Duration>),
    /// A dial has failed.
    Failed(PeerId, Box<Unreachable>),
    /// The peer's connection may be ready.
    Link(PeerId, Readiness),
    /// What the caller registered as [`Source::Other`] may be ready.
    Other(usize),
}

/// Dials, listens and authenticates for one module. It never blocks.
pub struct Connector {
    /// Holds the connector's sockets and the caller's, so that a module has one descriptor.
    pub reactor: Reactor,
    options: Options,
    pending: Pending,
    dials: BTreeMap<PeerId, Dial>,
    /// The peers that have their connection, each with the module at its other end.
    linked: BTreeMap<PeerId, u16>,
    /// Those of them whose links heal, and how often one has.
    bonds: BTreeMap<PeerId, Bond>,
    healed: u64,
    siblings: Siblings,
    /// This host's.
    addresses: Vec<IpAddr>,
    events: VecDeque<Event>,
    ready: Vec<(Source, Readiness)>,
    is_accepting: bool,
}

impl Connector {
    /// Listens on a module's rail. It also gives the address that peers make their [`Plan`] from.
    pub fn listen(host: &Host, module: usize, mut options: Options) -> Result<(Self, Vec<u8>), Error> {
        options.module = module as u16;
        let opened = host.listen(module, &options).and_then(|listeners| {
            let (listeners, addresses): (Vec<_>, Vec<_>) = listeners.into_iter().unzip();
            let address = encode_addresses(addresses);
            let heals = options.policy.is_some_and(|policy| policy.heal);
            if heals {
                options.listening = address.clone();
            }
            let (siblings, addresses) = (host.siblings.clone(), host.addresses.clone());
            let connector = Self { siblings, addresses, ..Self::new(listeners, options)? };
            if heals && host.rails.len() > 1 {
                host.siblings.join(module as u16, connector.reactor.waker()?);
            }
            Ok((connector, address))
        });
        opened.map_err(|error| host.cannot_listen(module, &error))
    }

    pub(crate) fn new(listeners: Vec<Socket>, options: Options) -> io::Result<Self> {
        let reactor = Reactor::new()?;
        Ok(Self {
            pending: Pending::new(listeners, &reactor)?,
            reactor,
            options,
            dials: BTreeMap::new(),
            linked: BTreeMap::new(),
            bonds: BTreeMap::new(),
            healed: 0,
            siblings: Siblings::default(),
            addresses: Vec::new(),
            events: VecDeque::new(),
            ready: Vec::new(),
            is_accepting: true,
        })
    }

    /// Whether the handshake for a new link is under way. Healing may take long, and goes on by events alone.
    #[inline]
    pub fn is_busy(&self) -> bool {
        (!self.dials.is_empty() && self.dials.values().any(|dial| dial.claim.is_none()))
            || self.pending.any(|greeting| greeting.peer.is_some() && greeting.claim().is_none())
    }

    /// How many unauthenticated peers were dropped.
    pub fn dropped(&self) -> u64 {
        self.pending.dropped
    }

    /// Starts a dial, unless the peer has one or a connection. With no plan, it fails at the next turn.
    pub fn connect(&mut self, peer: &Arc<Peer>, plan: Result<Plan, Error>) {
        if self.dials.contains_key(&peer.id) || self.linked.contains_key(&peer.id) {
            return;
        }
        let plan = plan.unwrap_or_else(|cause| Plan { skipped: vec![cause.to_string()], ..Plan::default() });
        self.dials.insert(peer.id, Dial::new(peer.clone(), plan, None, Instant::now()));
        self.start_due(peer.id);
        if self.dials[&peer.id].has_failed() {
            self.reactor.wake_at(Instant::now());
        }
    }

    /// Notes that the peer's connection has ended, so that another may take its place.
    pub fn release(&mut self, peer: PeerId) {
        self.linked.remove(&peer);
        self.unbind(peer);
        if self.pending.any(|greeting| greeting.is_with(peer)) {
            self.reactor.wake_at(Instant::now());
        }
    }

    /// Forgets the peer, with its dial and its pending connections.
    pub fn disconnect(&mut self, peer: PeerId) {
        self.linked.remove(&peer);
        self.unbind(peer);
        self.dials.remove(&peer);
        self.pending.greetings.retain(|_, greeting| !greeting.is_with(peer));
    }

    /// Does the work that is ready. Take all of its events with [`Self::next_event`] before the turn ends.
    /// It says whether a handshake moved or the timer rang, which forgets every [`Reactor::wake_at`].
    pub fn poll(&mut self) -> bool {
        self.wait(Some(Duration::ZERO))
    }

    /// The next of the events that [`Self::poll`] found.
    #[inline]
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub(crate) fn wait(&mut self, timeout: Option<Duration>) -> bool {
        let (mut ready, mut moved) = (std::mem::take(&mut self.ready), false);
        self.reactor.collect(timeout, &mut ready);
        for (source, readiness) in ready.drain(..) {
            match source {
                Source::Link(peer) => self.events.push_back(Event::Link(peer, readiness)),
                Source::Other(key) => self.events.push_back(Event::Other(key)),
                Source::Device => self.collect_mail(),
                Source::Pending(key) => self.advance(key),
                Source::Listener(index) => self.accept(index),
                Source::Timer => self.on_timer(),
            }
            moved |= matches!(source, Source::Pending(_) | Source::Listener(_) | Source::Timer);
        }
        self.ready = ready;
        moved
    }

    /// While this is off, diallers wait in the kernel's queue.
    pub(crate) fn set_accepting(&mut self, is_accepting: bool) {
        if is_accepting && !self.is_accepting {
            self.reactor.wake_at(Instant::now());
        }
        self.is_accepting = is_accepting;
    }

    fn accept(&mut self, listener: usize) {
        if !self.is_accepting {
            return;
        }
        for _ in 0..ACCEPTS {
            match self.pending.accept(listener, &self.options, &mut self.reactor) {
                Accepted::Kept(key) => self.advance(key),
                Accepted::Dropped => {}
                Accepted::Nothing => return,
            }
        }
        // There may be more, and no further edge.
        self.reactor.wake_at(Instant::now());
    }

    fn advance(&mut self, key: usize) {
        let Some(greeting) = self.pending.greetings.get_mut(key) else { return };
        let result = greeting.advance(&self.options);
        let peer = greeting.peer.as_ref().map(|peer| peer.id);
        match result {
            Ok(()) if matches!(greeting.stage, Stage::Agreed) => self.promote(key),
            Ok(()) => {}
            Err(failure) => self.fail(key, failure),
        }
        if let Some(peer) = peer {
            self.settle(peer);
        }
    }

    fn on_timer(&mut self) {
        self.reactor.clear_alarm();
        let now = Instant::now();
        let overdue = |greeting: &Greeting| greeting.deadline.is_some_and(|deadline| deadline <= now);
        for key in self.pending.keys(overdue) {
            // It may be this process that was slow.
            self.advance(key);
            if self.pending.greetings.get(key).is_some_and(overdue) {
                self.fail(
                    key,
                    Failure::Network(format!("timed out after {:?}", self.options.connect_timeout)),
                );
            }
        }
        // Likewise, a dial that heals is judged only by what the kernel knows now.
        for key in self.pending.keys(|it| it.claim().is_some() && matches!(it.stage, Stage::Connecting(_))) {
            self.advance(key);
        }
        let greeted =
            self.pending.greetings.iter().filter_map(|(_, greeting)| Some(greeting.peer.as_ref()?.id));
        let peers: BTreeSet<_> = greeted.chain(self.dials.keys().copied()).collect();
        peers.into_iter().for_each(|peer| self.settle(peer));
        self.tend(now);
        (0..self.pending.listeners.len()).for_each(|listener| self.accept(listener));
        if let Some(deadline) =
            self.pending.greetings.iter().filter_map(|(_, greeting)| greeting.deadline).min()
        {
            self.reactor.wake_at(deadline);
        }
    }

    /// Takes every step towards a connection with `peer` that does not wait for the other end.
    fn settle(&mut self, peer: PeerId) {
        for key in
            self.pending.keys(|it| it.is_with(peer) && matches!(it.stage, Stage::Candidate | Stage::Claimed))
        {
            if let Err(failure) = self.consider(key, peer) {
                self.fail(key, failure);
            }
        }
        self.start_due(peer);
        self.judge(peer);
        // The peer's own dial may succeed where ours did not.
        if self.dials.get(&peer).is_some_and(|dial| dial.has_failed() && dial.claim.is_none())
            && !self.pending.any(|greeting| greeting.is_with(peer) && !greeting.is_unauthenticated())
            && let Some(dial) = self.dials.remove(&peer)
        {
            self.events.push_back(Event::Failed(peer, Box::new(dial.give_up())));
        }
    }

    /// Offers, accepts or declines a candidate, or leaves it to wait.
    fn consider(&mut self, key: usize, peer: PeerId) -> Result<(), Failure> {
        let offering = self.pending.any(|other| other.is_with(peer) && matches!(other.stage, Stage::Offered));
        let Some(greeting) = self.pending.greetings.get_mut(key) else { return Ok(()) };
        match self.linked.get(&peer) {
            _ if matches!(greeting.stage, Stage::Claimed) => self.answer_claim(key, peer)?,
            _ if greeting.claim().is_some() => {
                greeting.say(Word::Offer, &self.options)?;
                self.promote(key);
            }
            // Either it lost, and its dialler closes it; or the peer has closed the winner, and this
            // one follows when that has been read to its end.
            Some(&module) if module == greeting.theirs.module => {}
            Some(_) => {
                greeting.say(Word::Taken, &self.options)?;
                self.pending.remove(key);
            }
            None if greeting.is_arbiter() => {
                greeting.say(Word::Accept, &self.options)?;
                self.promote(key);
            }
            None if offering => {}
            None => {
                greeting.say(Word::Offer, &self.options)?;
                greeting.stage = Stage::Offered;
            }
        }
        Ok(())
    }

    fn promote(&mut self, key: usize) {
        let greeting = self.pending.remove(key);
        if greeting.claim().is_some() && self.options.purpose == Purpose::Link {
            return self.resume(greeting);
        }
        let Some(peer) = greeting.peer.as_ref().map(|peer| peer.id) else { return };
        let wanted = self.cancel_dial(peer);
        if self.options.purpose == Purpose::Link {
            self.linked.insert(peer, greeting.theirs.module);
        }
        if greeting.ours.heals_with(&greeting.theirs) {
            self.bind(&greeting);
        }
        self.events.extend(self.finish(greeting, wanted).map(Event::Up));
    }

    /// Ends our dial to a peer, and says whether there was one.
    fn cancel_dial(&mut self, peer: PeerId) -> bool {
        self.pending.greetings.retain(|_, other| !(other.is_with(peer) && other.route.is_some()));
        self.dials.remove(&peer).is_some()
    }

    fn finish(&self, greeting: Greeting, wanted: bool) -> Option<Box<Connection>> {
        let (role, heals) = (greeting.role(), greeting.ours.heals_with(&greeting.theirs));
        let Greeting { socket, remote, key, records, introduction, peer, .. } = greeting;
        let (peer, remote) = (peer?, remote.unwrap_or(([0; 4], 0).into()));
        if self.options.purpose == Purpose::Link {
            // It would drop a peer that is only not reading.
            let _ = socket.set_tcp_user_timeout(None);
        }
        // This does not fail on a socket that is registered.
        let _ = self.reactor.reregister(&socket, Source::Link(peer.id), Interest::READABLE);
        let datagrams = Datagrams::beside(&records);
        Some(Box::new(Connection {
            socket,
            peer,
            remote,
            role,
            key,
            records,
            datagrams,
            heals,
            introduction,
            wanted,
        }))
    }

    fn fail(&mut self, key: usize, failure: Failure) {
        if let Greeting { route: Some(route), peer: Some(peer), .. } = self.pending.remove(key)
            && let Some(dial) = self.dials.get_mut(&peer.id)
        {
            dial.failed(route, failure, Instant::now());
        }
    }

    fn start_due(&mut self, peer: PeerId) {
        let Some(mut dial) = self.dials.remove(&peer) else { return };
        while let Some((number, route)) = dial.take_due(Instant::now()) {
            if let Err(failure) = self.start(&dial, number, &route) {
                dial.failed(number, failure, Instant::now());
            }
        }
        if let Some(time) = dial.next_due() {
            self.reactor.wake_at(time);
        }
        self.dials.insert(peer, dial);
    }

    fn start(&mut self, dial: &Dial, number: usize, route: &Route) -> Result<(), Failure> {
        let socket = loop {
            match socket::dial(&route.target, route.source, &self.options) {
                Err(Failure::OutOfDescriptors) if self.pending.evict() => {}
                dialled => break dialled?,
            }
        };
        let mut greeting = Greeting::dialled(
            socket,
            route.target.as_socket(),
            (&dial.peer, number, dial.claim),
            &self.options,
        )?;
        greeting.advance(&self.options)?;
        // A new socket is writable, so this brings an event even if `advance` has read the answer.
        self.pending.insert(greeting, Interest::READABLE | Interest::WRITABLE, &mut self.reactor)?;
        Ok(())
    }
}
