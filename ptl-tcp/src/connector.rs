//! The slow path: dials and callers, and the choice of the connection that becomes a peer's link.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Interest;
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Peer, PeerId, Sink};
use slab::Slab;
use socket2::Socket;

use crate::dial::Dial;
use crate::greeting::{Failure, Greeting, Local, Stage, Word};
use crate::links::Links;
use crate::reactor::{Reactor, Source};
use crate::route::{Plan, Route};
use crate::socket;

/// How many callers may wait unproved, beyond one for each rank of the job.
const STRANGERS: usize = 64;
/// The most callers that one turn accepts from a listener.
const ACCEPTS: usize = 32;
/// The pause after an accept that failed for want of memory or descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The rest of the module, as the connector needs it during a turn.
pub(crate) struct Context<'a> {
    pub reactor: &'a mut Reactor,
    pub links: &'a mut Links,
    pub sink: &'a mut dyn Sink,
}

pub(crate) struct Connector {
    pub local: Local,
    interface: String,
    listeners: Vec<Socket>,
    greetings: Slab<Greeting>,
    dials: BTreeMap<PeerId, Dial>,
    /// A descriptor to give up when there is no other, so that a caller can be told so.
    reserve: Option<File>,
    /// The callers that were dropped without having proved anything.
    pub strays: u64,
}

impl Connector {
    pub fn new(
        local: Local,
        interface: String,
        listeners: Vec<Socket>,
        reactor: &Reactor,
    ) -> io::Result<Self> {
        for (index, listener) in listeners.iter().enumerate() {
            reactor.register(listener, Source::Listener(index), Interest::READABLE)?;
        }
        let (greetings, dials) = (Slab::new(), BTreeMap::new());
        Ok(Self { local, interface, listeners, greetings, dials, reserve: reserve(), strays: 0 })
    }

    /// Whether a handshake with a peer is under way.
    #[inline]
    pub fn pending(&self) -> bool {
        !self.dials.is_empty()
            || (!self.greetings.is_empty()
                && self.greetings.iter().any(|(_, greeting)| greeting.peer.is_some()))
    }

    pub fn connect(&mut self, peer: &Arc<Peer>, plan: Plan, reactor: &mut Reactor) {
        if self.dials.contains_key(&peer.id) {
            return;
        }
        let now = Instant::now();
        self.dials.insert(peer.id, Dial::new(peer.clone(), plan, now));
        self.start_due(peer.id, reactor);
        if self.dials.get(&peer.id).is_some_and(|dial| dial.outcome(&self.interface).is_some()) {
            // Only a turn can report it.
            reactor.wake_at(now);
        }
    }

    pub fn disconnect(&mut self, peer: PeerId) {
        self.dials.remove(&peer);
        self.greetings.retain(|_, greeting| !is_with(greeting, peer));
    }

    pub fn on_listener(&mut self, index: usize, context: &mut Context) {
        for _ in 0..ACCEPTS {
            match self.accept(index) {
                Ok(greeting) => self.admit(greeting, context),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) if socket::is_out_of_descriptors(&error) && self.make_room(index) => {}
                Err(_) => return context.reactor.wake_at(Instant::now() + ACCEPT_PAUSE),
            }
        }
        // There may be more, and no further edge.
        context.reactor.wake_at(Instant::now());
    }

    pub fn on_greeting(&mut self, key: usize, context: &mut Context) {
        let Some(greeting) = self.greetings.get_mut(key) else { return };
        let result = greeting.advance(&self.local);
        let peer = greeting.peer.as_ref().map(|peer| peer.id);
        match result {
            Ok(()) if matches!(greeting.stage, Stage::Agreed) => self.promote(key, context),
            Ok(()) => {}
            Err(failure) => self.drop_greeting(key, failure),
        }
        if let Some(peer) = peer {
            self.settle(peer, context);
        }
    }

    pub fn on_timer(&mut self, context: &mut Context) {
        let now = Instant::now();
        let overdue = |greeting: &Greeting| greeting.deadline.is_some_and(|deadline| deadline <= now);
        for key in self.keys(overdue) {
            // It may be this process that was slow.
            self.on_greeting(key, context);
            if self.greetings.get(key).is_some_and(overdue) {
                let cause = format!("timed out after {:?}", self.local.config.connect_timeout);
                self.drop_greeting(key, Failure::Final(cause));
            }
        }
        for peer in self.dials.keys().copied().collect::<Vec<_>>() {
            self.settle(peer, context);
        }
        for index in 0..self.listeners.len() {
            self.on_listener(index, context);
        }
        if let Some(deadline) = self.greetings.iter().filter_map(|(_, greeting)| greeting.deadline).min() {
            context.reactor.wake_at(deadline);
        }
    }

    /// Takes every step towards a link with `peer` that does not wait for the other end.
    pub fn settle(&mut self, peer: PeerId, context: &mut Context) {
        for key in self.keys(|greeting| is_with(greeting, peer) && matches!(greeting.stage, Stage::Candidate))
        {
            if let Err(failure) = self.consider(key, peer, context) {
                self.drop_greeting(key, failure);
            }
        }
        self.start_due(peer, context.reactor);
        let Some(cause) = self.dials.get(&peer).and_then(|dial| dial.outcome(&self.interface)) else {
            return;
        };
        // The peer's own dial may succeed where ours did not.
        if !self.greetings.iter().any(|(_, greeting)| is_with(greeting, peer) && !greeting.is_stranger()) {
            self.dials.remove(&peer);
            context.sink.failed(peer, cause);
        }
    }

    /// Offers, accepts or declines a candidate, or leaves it to wait.
    fn consider(&mut self, key: usize, peer: PeerId, context: &mut Context) -> Result<(), Failure> {
        let offering = self
            .greetings
            .iter()
            .any(|(_, other)| is_with(other, peer) && matches!(other.stage, Stage::Offered));
        let Some(greeting) = self.greetings.get_mut(key) else { return Ok(()) };
        match context.links.remote(peer) {
            // Either it lost to the link, and its dialler closes it; or the peer has closed the link,
            // and this one follows when we have read that to its end.
            Some((_, module)) if module == greeting.theirs.module => {}
            Some(_) => {
                greeting.say(Word::Taken)?;
                self.greetings.remove(key);
            }
            None if greeting.is_arbiter() => {
                greeting.say(Word::Accept)?;
                self.promote(key, context);
            }
            None if offering => {}
            None => {
                greeting.say(Word::Offer)?;
                greeting.stage = Stage::Offered;
            }
        }
        Ok(())
    }

    fn promote(&mut self, key: usize, context: &mut Context) {
        let Greeting { socket, remote, theirs, peer: Some(peer), .. } = self.greetings.remove(key) else {
            return;
        };
        self.dials.remove(&peer.id);
        self.greetings.retain(|_, other| !(is_with(other, peer.id) && other.role == Role::Dialler));
        // Neither fails on a registered TCP socket. The time-out would drop a peer that is not reading.
        let _ = context.reactor.reregister(&socket, Source::Link(peer.id), Interest::READABLE);
        let _ = socket.set_tcp_user_timeout(None);
        context.links.insert(peer.id, socket, remote, theirs.module);
        context.sink.up(peer.id);
    }

    fn drop_greeting(&mut self, key: usize, failure: Failure) {
        let greeting = self.greetings.remove(key);
        self.strays += u64::from(greeting.is_stranger());
        if greeting.role == Role::Dialler
            && let Some(dial) = greeting.peer.and_then(|peer| self.dials.get_mut(&peer.id))
        {
            dial.failed(greeting.remote, failure, Instant::now());
        }
    }

    fn start_due(&mut self, peer: PeerId, reactor: &mut Reactor) {
        let Some(mut dial) = self.dials.remove(&peer) else { return };
        while let Some(route) = dial.take_due(Instant::now()) {
            if let Err(failure) = self.start(&dial.peer, route, reactor) {
                dial.failed(route.target, failure, Instant::now());
            }
        }
        if let Some(time) = dial.next_due() {
            reactor.wake_at(time);
        }
        self.dials.insert(peer, dial);
    }

    fn start(&mut self, peer: &Arc<Peer>, route: Route, reactor: &mut Reactor) -> Result<(), Failure> {
        let socket = loop {
            match socket::dial(route.target, route.source, &self.local.config) {
                Ok(socket) => break socket,
                Err(error) if socket::is_out_of_descriptors(&error) && self.evict_stranger() => {}
                Err(error) => return Err(Failure::Final(socket::explain(&error, self.local.site.job_size))),
            }
        };
        let deadline = Instant::now() + self.local.config.connect_timeout;
        let mut greeting = Greeting::dialled(socket, route.target, peer, deadline)?;
        greeting.advance(&self.local)?;
        // A new socket is writable, so this brings an event even if `advance` has read the answer.
        self.track(greeting, Interest::READABLE | Interest::WRITABLE, reactor)?;
        Ok(())
    }

    fn accept(&self, index: usize) -> io::Result<Greeting> {
        let (socket, remote) = self.listeners[index].accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        let remote = remote.as_socket().ok_or(ErrorKind::ConnectionAborted)?;
        Ok(Greeting::accepted(socket, remote, Instant::now() + self.local.config.connect_timeout))
    }

    fn admit(&mut self, greeting: Greeting, context: &mut Context) {
        let strangers = self.greetings.iter().filter(|(_, greeting)| greeting.is_stranger()).count();
        if strangers >= STRANGERS + self.local.site.job_size as usize {
            self.evict_stranger();
        }
        // If epoll has no room, the caller is dropped and dials again.
        if let Ok(key) = self.track(greeting, Interest::READABLE, context.reactor) {
            self.on_greeting(key, context);
        }
    }

    fn track(&mut self, greeting: Greeting, interest: Interest, reactor: &mut Reactor) -> io::Result<usize> {
        reactor.register(&greeting.socket, Source::Greeting(self.greetings.vacant_key()), interest)?;
        if let Some(deadline) = greeting.deadline {
            reactor.wake_at(deadline);
        }
        Ok(self.greetings.insert(greeting))
    }

    /// Drops the oldest caller that has named no peer, or else the oldest that has not proved it.
    fn evict_stranger(&mut self) -> bool {
        let strangers = self.greetings.iter().filter(|(_, greeting)| greeting.is_stranger());
        let oldest = strangers.min_by_key(|(_, greeting)| (greeting.peer.is_some(), greeting.deadline));
        oldest.map(|(key, _)| key).map(|key| self.drop_greeting(key, Failure::Dropped)).is_some()
    }

    /// With no descriptor left, takes one caller in a stranger's place, or tells it why not. Says
    /// whether there was one: `accept` runs out of descriptors before it looks for a caller.
    fn make_room(&mut self, index: usize) -> bool {
        if socket::has_caller(&self.listeners[index]) && self.evict_stranger() {
            return true;
        }
        self.reserve = None;
        let refused = self.accept(index).map(|greeting| {
            greeting.refuse(Word::OutOfDescriptors);
            socket::discard_input(&greeting.socket);
        });
        self.reserve = reserve();
        refused.is_ok()
    }

    fn keys(&self, wanted: impl Fn(&Greeting) -> bool) -> Vec<usize> {
        self.greetings.iter().filter(|(_, greeting)| wanted(greeting)).map(|(key, _)| key).collect()
    }
}

fn is_with(greeting: &Greeting, peer: PeerId) -> bool {
    greeting.peer.as_ref().is_some_and(|theirs| theirs.id == peer)
}

fn reserve() -> Option<File> {
    File::open("/dev/null").ok()
}
