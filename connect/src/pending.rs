//! The listeners, and the connections whose handshake is under way.
//!
//! Anyone can dial a listener. So an unauthenticated peer has a deadline, and gives way when too many
//! wait or descriptors run out.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use mio::Interest;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use slab::Slab;
use socket2::Socket;

use crate::failure::is_out_of_descriptors;
use crate::greeting::{Greeting, Word};
use crate::options::Options;
use crate::reactor::{Reactor, Source};
use crate::socket;

/// The pause after an accept that failed for want of memory or descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The outcome of [`Pending::accept`].
pub(crate) enum Accepted {
    /// The key of a new connection.
    Kept(usize),
    Dropped,
    /// There is none to accept before the next event.
    Nothing,
}

pub(crate) struct Pending {
    pub greetings: Slab<Greeting>,
    pub listeners: Vec<Socket>,
    /// How many unauthenticated peers were dropped.
    pub dropped: u64,
    /// A descriptor to give up when there is no other, so that a dialler can be told so.
    reserve: Option<File>,
}

impl Pending {
    pub fn new(listeners: Vec<Socket>, reactor: &Reactor) -> io::Result<Self> {
        for (index, listener) in listeners.iter().enumerate() {
            reactor.register(listener, Source::Listener(index), Interest::READABLE)?;
        }
        let reserve = listeners.first().and_then(|_| reserve());
        Ok(Self { greetings: Slab::new(), listeners, dropped: 0, reserve })
    }

    pub fn keys(&self, wanted: impl Fn(&Greeting) -> bool) -> Vec<usize> {
        self.greetings.iter().filter(|(_, greeting)| wanted(greeting)).map(|(key, _)| key).collect()
    }

    #[inline]
    pub fn any(&self, wanted: impl Fn(&Greeting) -> bool) -> bool {
        !self.greetings.is_empty() && self.greetings.iter().any(|(_, greeting)| wanted(greeting))
    }

    pub fn insert(
        &mut self,
        greeting: Greeting,
        interest: Interest,
        reactor: &mut Reactor,
    ) -> io::Result<usize> {
        reactor.register(&greeting.socket, Source::Pending(self.greetings.vacant_key()), interest)?;
        if let Some(deadline) = greeting.deadline {
            reactor.wake_at(deadline);
        }
        Ok(self.greetings.insert(greeting))
    }

    pub fn remove(&mut self, key: usize) -> Greeting {
        let greeting = self.greetings.remove(key);
        self.dropped += u64::from(greeting.is_unauthenticated());
        greeting
    }

    pub fn accept(&mut self, listener: usize, options: &Options, reactor: &mut Reactor) -> Accepted {
        match self.take(listener, options) {
            Ok(greeting) if socket::check_user(&greeting.socket, options).is_ok() => {
                if self.keys(Greeting::is_unauthenticated).len() >= options.pending_limit {
                    self.evict();
                }
                // If epoll has no room, the peer is dropped and dials again.
                self.insert(greeting, Interest::READABLE, reactor).map_or(Accepted::Dropped, Accepted::Kept)
            }
            Ok(_) => Accepted::Dropped,
            Err(error) if error.kind() == ErrorKind::WouldBlock => Accepted::Nothing,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => Accepted::Dropped,
            Err(error) if is_out_of_descriptors(&error) && self.make_room(listener, options) => {
                Accepted::Dropped
            }
            Err(_) => {
                reactor.wake_at(Instant::now() + ACCEPT_PAUSE);
                Accepted::Nothing
            }
        }
    }

    /// Drops the oldest unauthenticated peer that has claimed no identity, or else the oldest of all.
    pub fn evict(&mut self) -> bool {
        let waiting = self.greetings.iter().filter(|(_, greeting)| greeting.is_unauthenticated());
        let oldest = waiting.min_by_key(|(_, greeting)| (greeting.peer.is_some(), greeting.deadline));
        oldest.map(|(key, _)| key).map(|key| self.remove(key)).is_some()
    }

    fn take(&self, listener: usize, options: &Options) -> io::Result<Greeting> {
        let (socket, remote) = self.listeners[listener].accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        Ok(Greeting::accepted(socket, remote.as_socket(), options))
    }

    /// With no descriptor left, frees one for a dialler, or tells it why not. Says whether there was
    /// one: `accept` runs out of descriptors before it looks for a dialler.
    fn make_room(&mut self, listener: usize, options: &Options) -> bool {
        let mut entry = [PollFd::new(self.listeners[listener].as_fd(), PollFlags::POLLIN)];
        if poll(&mut entry, PollTimeout::ZERO) == Ok(1) && self.evict() {
            return true;
        }
        self.reserve = None;
        let refused = self.take(listener, options).map(|greeting| {
            greeting.refuse(Word::OutOfDescriptors);
            socket::discard_input(&greeting.socket);
        });
        self.reserve = reserve();
        refused.is_ok()
    }
}

fn reserve() -> Option<File> {
    File::open("/dev/null").ok()
}
