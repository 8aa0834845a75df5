//! A TCP connection beside each link, for what datagrams cannot do.
//!
//! It carries the handshake, and the last datagrams of an end that leaves. Its end is the end of the
//! link, and the peer's kernel keeps it alive however long the peer itself is silent.

mod dial;
mod line;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rankwire_ptl::{Directory, Error, Peer, PeerId, Site};
use rustc_hash::FxHashMap;
use slab::Slab;
use socket2::{SockRef, Type};

use crate::network;
use dial::Dial;
pub(crate) use line::Proven;
use line::{Fault, Line, Record, Step};

const LISTENER: u64 = u64::MAX;
const MEDIUM: u64 = u64::MAX - 1;
/// How long an address may take to connect when there is another to try.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a dialler that was declined waits for the peer's own dial.
const DECLINE_PAUSE: Duration = Duration::from_millis(20);

pub(crate) enum Event {
    Up(Proven),
    /// The peer has run since [`Lifelines::ping`].
    Pong(PeerId),
    /// A datagram that the peer sent as it left.
    Datagram(Vec<u8>),
    /// A dial has failed, or a link has ended.
    Ended(PeerId, Error),
}

pub(crate) struct Lifelines {
    component: &'static str,
    directory: Arc<dyn Directory>,
    timeout: Duration,
    /// Level-triggered, so that it is readable as long as any of its sockets has work.
    epoll: Epoll,
    listener: TcpListener,
    /// A descriptor to give up when there is no other, so that a dialler can be turned away.
    spare: Option<TcpListener>,
    lines: Slab<Line>,
    dials: FxHashMap<PeerId, Dial>,
    links: FxHashMap<PeerId, usize>,
    /// The lines that have proved nothing yet, oldest first.
    strangers: VecDeque<usize>,
    max_strangers: usize,
    ready: Vec<usize>,
    failed_dials: Vec<(PeerId, Error)>,
}

impl Lifelines {
    /// Listens on `address`. The descriptor is also readable whenever `medium` is.
    pub fn new(
        component: &'static str,
        site: &Site,
        address: SocketAddr,
        timeout: Duration,
        medium: BorrowedFd,
    ) -> std::io::Result<Self> {
        let listener = network::bind(address, Type::STREAM)?;
        listener.listen(i32::MAX)?;
        let listener = TcpListener::from(listener);
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
        epoll.add(medium, EpollEvent::new(EpollFlags::EPOLLIN, MEDIUM))?;
        Ok(Self {
            component,
            directory: site.directory.clone(),
            timeout,
            epoll,
            spare: Some(listener.try_clone()?),
            listener,
            lines: Slab::new(),
            dials: FxHashMap::default(),
            links: FxHashMap::default(),
            strangers: VecDeque::new(),
            max_strangers: site.job_size as usize + 64,
            ready: Vec::new(),
            failed_dials: Vec::new(),
        })
    }

    pub fn port(&self) -> std::io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// Tries the addresses in turn, unless there is a dial or a link.
    pub fn dial(&mut self, peer: &Arc<Peer>, addresses: Result<Vec<SocketAddr>, Error>) {
        if self.links.contains_key(&peer.id)
            || self.dials.contains_key(&peer.id)
            || self.failed_dials.iter().any(|(failed, _)| *failed == peer.id)
        {
            return;
        }
        match addresses {
            Ok(addresses) => self.attempt(Dial::new(peer.clone(), addresses)),
            Err(cause) => self.failed_dials.push((peer.id, cause)),
        }
    }

    /// Asks the peer to say when it next runs. A line that cannot carry this soon ends by itself.
    pub fn ping(&self, peer: PeerId) {
        if let Some(&key) = self.links.get(&peer) {
            let _ = self.lines[key].send(Record::Ping);
        }
    }

    /// Ends the dial or the link. The kernel delivers as many of `datagrams` as its buffer holds,
    /// also after this process has gone.
    pub fn hang_up<'a>(&mut self, peer: PeerId, datagrams: impl Iterator<Item = [&'a [u8]; 3]>) {
        self.failed_dials.retain(|(failed, _)| *failed != peer);
        self.take_dial(peer);
        let Some(key) = self.links.remove(&peer) else { return };
        let mut records = Vec::new();
        datagrams.for_each(|parts| Record::Datagram.append(&parts, &mut records));
        if !records.is_empty() {
            let line = &self.lines[key];
            let socket = SockRef::from(&line.stream);
            let _ = socket.set_tcp_user_timeout(None);
            if socket.send_buffer_size().is_ok_and(|size| size < 2 * records.len()) {
                let _ = socket.set_send_buffer_size(2 * records.len());
            }
            // To close a socket with a ping unread would reset it, and lose what it has yet to send.
            let _ = socket.recv(&mut [std::mem::MaybeUninit::uninit(); 64]);
            let _ = line.write(&records);
        }
        self.close(key);
    }

    /// Whether a dial of ours has yet to be reported.
    pub fn is_dialling(&self) -> bool {
        !self.dials.is_empty() || !self.failed_dials.is_empty()
    }

    /// Whether `poll` has anything to do, or the medium is readable.
    pub fn is_ready(&self) -> bool {
        !self.failed_dials.is_empty()
            || self.epoll.wait(&mut [EpollEvent::empty()], EpollTimeout::ZERO).is_ok_and(|count| count > 0)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.dials.values().filter_map(|dial| dial.deadline).min()
    }

    /// Finds the lines that have work, which `next_event` then does. Says whether there are any.
    pub fn poll(&mut self) -> bool {
        let mut events = [EpollEvent::empty(); 64];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        for event in &events[..count] {
            match event.data() {
                LISTENER => self.accept(),
                MEDIUM => {}
                key => self.ready.push(key as usize),
            }
        }
        if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            self.retry_overdue();
        }
        !self.ready.is_empty() || !self.failed_dials.is_empty()
    }

    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some((peer, cause)) = self.failed_dials.pop() {
                return Some(Event::Ended(peer, cause));
            }
            let key = *self.ready.last()?;
            let event = match self.lines.get_mut(key).map_or(Ok(None), |line| line.step(&*self.directory)) {
                Ok(Some(step)) => self.follow(key, step),
                Ok(None) => self.ready.pop().and(None),
                Err(fault) => self.lose(key, fault),
            };
            if event.is_some() {
                return event;
            }
        }
    }

    fn follow(&mut self, key: usize, step: Step) -> Option<Event> {
        let owner = self.lines[key].owner;
        match step {
            Step::Connected => {
                self.dials.get_mut(&owner?)?.deadline = None;
                let mut interest = EpollEvent::new(EpollFlags::EPOLLIN, key as u64);
                let error = self.epoll.modify(&self.lines[key].stream, &mut interest).err()?;
                self.lose(key, std::io::Error::from(error).into())
            }
            Step::Applied(proven) => self.give_verdict(key, proven),
            Step::Accepted(proven) => {
                self.dials.remove(&proven.peer.id);
                self.links.insert(proven.peer.id, key);
                Some(Event::Up(proven))
            }
            Step::Declined => {
                let mut dial = self.take_dial(owner?)?;
                dial.deadline = Some(Instant::now() + DECLINE_PAUSE);
                self.dials.insert(dial.peer.id, dial);
                None
            }
            Step::Pong => owner.map(Event::Pong),
            Step::Datagram(datagram) => Some(Event::Datagram(datagram)),
            Step::Other => None,
        }
    }

    /// When both ends dial, the lower identity's connection wins. The other end dials again
    /// after a pause, in case the winner fails or the link that we hold is about to end.
    fn give_verdict(&mut self, key: usize, proven: Proven) -> Option<Event> {
        let peer = &proven.peer;
        let declined = self.links.contains_key(&peer.id)
            || (self.dials.contains_key(&peer.id) && peer.local < peer.identity);
        let sent = self.lines[key].send(if declined { Record::Decline } else { Record::Accept });
        if declined || sent.is_err() {
            self.close(key);
            return None;
        }
        self.take_dial(peer.id);
        self.strangers.retain(|stranger| *stranger != key);
        self.lines[key].owner = Some(peer.id);
        self.links.insert(peer.id, key);
        Some(Event::Up(proven))
    }

    fn lose(&mut self, key: usize, fault: Fault) -> Option<Event> {
        let Some(peer) = self.lines[key].owner else {
            self.close(key);
            return None;
        };
        if let Some(mut dial) = self.take_dial(peer) {
            dial.failed(fault);
            self.attempt(dial);
            return None;
        }
        self.links.remove(&peer);
        self.close(key);
        let cause = match fault {
            Fault::Dropped => Error::new("it closed the link"),
            Fault::Failed(cause) => Error::during("the TCP connection that watches over it failed", cause),
        };
        Some(Event::Ended(peer, cause))
    }

    fn attempt(&mut self, mut dial: Dial) {
        loop {
            let address = match dial.address(self.component) {
                Ok(address) => address,
                Err(cause) => return self.failed_dials.push((dial.peer.id, cause)),
            };
            let line = Line::dial(&dial.peer, address, self.timeout);
            match line.and_then(|line| self.register(line, EpollFlags::EPOLLOUT)) {
                Ok(key) => {
                    dial.line = Some(key);
                    dial.deadline = dial.has_alternative().then(|| Instant::now() + CONNECT_TIMEOUT);
                    self.dials.insert(dial.peer.id, dial);
                    return;
                }
                Err(error) => dial.failed(error.into()),
            }
        }
    }

    fn retry_overdue(&mut self) {
        let now = Instant::now();
        // A connection that was made while we were away is not late.
        let connected = |dial: &Dial| dial.line.is_some_and(|key| self.lines[key].stream.peer_addr().is_ok());
        let overdue = |dial: &&Dial| dial.deadline.is_some_and(|end| end <= now) && !connected(dial);
        let peers: Vec<_> =
            self.dials.values().filter(overdue).map(|dial| (dial.peer.id, dial.line.is_some())).collect();
        for (peer, was_connecting) in peers {
            let Some(mut dial) = self.take_dial(peer) else { continue };
            if was_connecting {
                dial.failed(Error::new("timed out").into());
            }
            self.attempt(dial);
        }
    }

    /// Takes out the peer's dial, and closes its connection.
    fn take_dial(&mut self, peer: PeerId) -> Option<Dial> {
        let mut dial = self.dials.remove(&peer)?;
        if let Some(key) = dial.line.take() {
            self.close(key);
        }
        Some(dial)
    }

    fn accept(&mut self) {
        for _ in 0..32 {
            match self.listener.accept() {
                Ok((stream, from)) => self.admit(stream, from),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    self.spare = None;
                    drop(self.listener.accept());
                    self.spare = self.listener.try_clone().ok();
                }
                Err(_) => {}
            }
        }
    }

    fn admit(&mut self, stream: TcpStream, from: SocketAddr) {
        if self.strangers.len() >= self.max_strangers {
            self.close(self.strangers[0]);
        }
        let line = Line::accepted(stream, from, self.timeout);
        if let Ok(key) = line.and_then(|line| self.register(line, EpollFlags::EPOLLIN)) {
            self.strangers.push_back(key);
            self.ready.push(key);
        }
    }

    fn register(&mut self, line: Line, interest: EpollFlags) -> std::io::Result<usize> {
        self.epoll.add(&line.stream, EpollEvent::new(interest, self.lines.vacant_key() as u64))?;
        Ok(self.lines.insert(line))
    }

    fn close(&mut self, key: usize) {
        let line = self.lines.remove(key);
        if line.owner.is_none() {
            self.strangers.retain(|stranger| *stranger != key);
        }
        // A forked child may hold a copy of the socket, which would stay in the set.
        let _ = self.epoll.delete(&line.stream);
    }
}
