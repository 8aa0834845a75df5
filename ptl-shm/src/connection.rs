//! The life of a link's socket: dialling, the handshake, and the end.
//!
//! 1. The dialler sends its hello.
//! 2. The acceptor sends its hello and its proof.
//! 3. The dialler sends its proof and its offer.
//! 4. The acceptor sends its offer.
//!
//! When both ends dial, the lower identity's dial wins, and the other gets no further than it has come. A socket over which our offer went stays
//! until the peer has hung up too: till then the peer may write to our memory under its ticket.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Directory, Error, Peer, PeerId, PeerMap, Site};
use slab::Slab;

use crate::inbox::Ticket;
use crate::limits::NAME;
use crate::offer::{Local, Notice, Remote, random};
use crate::socket::{self, Incoming, Message, NAME_LEN, Socket};

const LISTENER: u64 = u64::MAX;
const EVENTFD: u64 = u64::MAX - 1;
/// How often a dialler that is dropped during the handshake dials again.
const REDIALS: u8 = 8;
/// How many callers that have proved nothing may wait, besides one for each rank on the host.
const MOST_PENDING: usize = 128;

enum Phase {
    /// Dialler: not yet connected.
    Dialling(Arc<Peer>),
    /// Dialler: waits for message 2.
    Greeted(Arc<Peer>, Hello),
    /// Dialler: has to send message 3.
    Convinced(Arc<Peer>, [u8; PROOF_LEN]),
    /// Dialler: waits for message 4.
    Offered(Arc<Peer>),
    /// Acceptor: waits for message 1.
    Accepted,
    /// Acceptor: holds message 2 back, as our own dial will win unless it fails.
    Outdone(Arc<Peer>, Hello),
    /// Acceptor: waits for message 3.
    Challenged(Arc<Peer>, Box<Challenge>),
    /// Acceptor: has to send message 4, unless our own dial wins.
    Verified(Arc<Peer>, Box<Remote>),
    Up(PeerId),
    /// We have hung up, and wait for the peer to do so.
    Closing,
}

impl Phase {
    fn dialled(&self) -> Option<&Arc<Peer>> {
        match self {
            Self::Dialling(peer)
            | Self::Greeted(peer, _)
            | Self::Convinced(peer, _)
            | Self::Offered(peer) => Some(peer),
            _ => None,
        }
    }

    fn is_unauthenticated(&self) -> bool {
        matches!(self, Self::Accepted | Self::Outdone(..) | Self::Challenged(..))
    }

    /// Whether that peer has called, or one who claims to be it.
    fn is_call_from(&self, id: PeerId) -> bool {
        matches!(self, Self::Outdone(peer, _) | Self::Challenged(peer, _) | Self::Verified(peer, _) if peer.id == id)
    }
}

struct Connection {
    socket: Arc<Socket>,
    phase: Phase,
    redials: u8,
}

/// What a connection has to tell.
pub enum Event {
    Up(PeerId, Arc<Socket>, Box<Remote>),
    Notice(PeerId, Notice),
    /// The peer is done with its ticket. The connection stays until `remove`.
    Ended,
}

enum Step {
    Wait,
    Enter(Phase),
    Tell(Event),
}

pub struct Connections {
    epoll: Epoll,
    listener: socket2::Socket,
    name: [u8; NAME_LEN],
    /// Given up for a moment to turn a caller away when the process has no descriptor left.
    spare: Option<OwnedFd>,
    local: Local,
    directory: Arc<dyn Directory>,
    all: Slab<Connection>,
    /// Each peer's link, or our dial to it.
    current: PeerMap<Ticket>,
    dials: usize,
    /// The connections of unauthenticated peers, oldest first.
    pending: VecDeque<Ticket>,
    most_pending: usize,
    /// Connections that need another try, of which no descriptor will tell.
    stalled: Vec<Ticket>,
    /// Dials that failed, yet to be reported.
    failures: VecDeque<(PeerId, Error)>,
}

/// The name under which the peer's module listens.
pub fn name_of(peer: &Peer) -> Result<[u8; NAME_LEN], Error> {
    if !peer.same_host {
        return Err(Error::new("shared memory does not reach another host"));
    }
    let address = peer.addresses_of(NAME).next();
    let address = address.ok_or_else(|| Error::new("the peer has no shared-memory module"))?;
    address.try_into().map_err(|_| Error::new("the peer's shared-memory address is malformed"))
}

impl Connections {
    pub fn new(local: Local, site: &Site) -> io::Result<Self> {
        let name = random()?.to_le_bytes();
        let listener = socket::listen(name)?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
        epoll.add(local.eventfd(), EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, EVENTFD))?;
        Ok(Self {
            epoll,
            listener,
            name,
            spare: Some(local.eventfd().try_clone_to_owned()?),
            local,
            directory: site.directory.clone(),
            all: Slab::new(),
            current: PeerMap::default(),
            dials: 0,
            pending: VecDeque::new(),
            most_pending: MOST_PENDING + site.local_size as usize,
            stalled: Vec::new(),
            failures: VecDeque::new(),
        })
    }

    pub fn name(&self) -> [u8; NAME_LEN] {
        self.name
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// Whether a handshake of ours is under way, or its failure is yet to be reported.
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.dials != 0 || self.has_stalled() || self.has_failures()
    }

    #[inline]
    pub fn has_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    #[inline]
    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn take_failure(&mut self) -> Option<(PeerId, Error)> {
        self.failures.pop_front()
    }

    /// The peer whose link has this ticket.
    pub fn peer(&self, ticket: Ticket) -> Option<PeerId> {
        match self.phase(ticket)? {
            Phase::Up(peer) => Some(*peer),
            _ => None,
        }
    }

    /// Whether the link is up for the peer as soon as it answers, so that its frames may come first.
    pub fn awaits_offer(&self, ticket: Ticket) -> bool {
        matches!(self.phase(ticket), Some(Phase::Offered(_)))
    }

    pub fn connect(&mut self, peer: &Arc<Peer>) {
        if self.current.get(peer.id).is_none() && self.failures.iter().all(|(failed, _)| *failed != peer.id) {
            self.dial(peer.clone(), REDIALS);
        }
    }

    /// Hangs up on the peer, and reports no more of it.
    pub fn disconnect(&mut self, peer: PeerId) {
        self.failures.retain(|(failed, _)| *failed != peer);
        if let Some(&ticket) = self.current.get(peer) {
            self.close(ticket);
        }
        // The slot may go to another peer before these would finish.
        for ticket in self.find(|phase| phase.is_call_from(peer)) {
            self.remove(ticket);
        }
    }

    /// Lets the death of the peer's process end its connection.
    pub fn watch_process(&self, ticket: Ticket) {
        if let Some(pidfd) = self.all[ticket.0 as usize].socket.watch_process() {
            let _ = self.epoll.add(pidfd, EpollEvent::new(EpollFlags::EPOLLIN, ticket.0.into()));
        }
    }

    /// Accepts callers, and lists the connections that `advance` should see. Returns whether there
    /// may be more.
    pub fn gather(&mut self, tickets: &mut Vec<Ticket>) -> bool {
        let mut events = [EpollEvent::empty(); 64];
        let Ok(count) = self.epoll.wait(&mut events, EpollTimeout::ZERO) else { return true };
        let mut more = count == events.len();
        for event in &events[..count] {
            match event.data() {
                EVENTFD => {}
                LISTENER => more |= self.accept(tickets),
                ticket => tickets.push(Ticket(ticket as u32)),
            }
        }
        tickets.append(&mut self.stalled);
        more
    }

    /// Takes a connection as far as its next event.
    pub fn advance(&mut self, ticket: Ticket) -> Option<Event> {
        loop {
            let socket = self.all.get(ticket.0 as usize)?.socket.clone();
            match self.step(ticket, &socket) {
                Ok(Step::Wait) => return None,
                Ok(Step::Enter(phase)) => drop(self.enter(ticket, phase)),
                Ok(Step::Tell(event)) => return Some(event),
                Err(cause) if socket::is_transient(&cause) => {
                    self.stall(ticket);
                    return None;
                }
                Err(cause) => {
                    self.abandon(ticket, &cause);
                    return None;
                }
            }
        }
    }

    /// Forgets a connection, and frees its ticket.
    pub fn remove(&mut self, ticket: Ticket) {
        self.enter(ticket, Phase::Closing);
        let socket = self.all.remove(ticket.0 as usize).socket;
        self.stalled.retain(|&stalled| stalled != ticket);
        for fd in socket.pidfd().into_iter().chain([socket.as_fd()]) {
            let _ = self.epoll.delete(fd);
        }
    }

    fn phase(&self, ticket: Ticket) -> Option<&Phase> {
        self.all.get(ticket.0 as usize).map(|connection| &connection.phase)
    }

    fn find(&self, wanted: impl Fn(&Phase) -> bool) -> Vec<Ticket> {
        self.all.iter().filter(|(_, it)| wanted(&it.phase)).map(|(key, _)| Ticket(key as u32)).collect()
    }

    fn stall(&mut self, ticket: Ticket) {
        if !self.stalled.contains(&ticket) {
            self.stalled.push(ticket);
        }
    }

    /// Changes a connection's phase, and the indexes that follow from it.
    fn enter(&mut self, ticket: Ticket, phase: Phase) -> Phase {
        let owner = |phase: &Phase| match phase {
            Phase::Up(peer) => Some(*peer),
            _ => phase.dialled().map(|peer| peer.id),
        };
        let (new_owner, dials, unauthenticated) =
            (owner(&phase), phase.dialled().is_some(), phase.is_unauthenticated());
        let old = std::mem::replace(&mut self.all[ticket.0 as usize].phase, phase);
        self.dials = self.dials + usize::from(dials) - usize::from(old.dialled().is_some());
        if let Some(peer) = owner(&old) {
            self.current.remove(peer);
        }
        if let Some(peer) = new_owner {
            self.current.insert(peer, ticket);
        }
        match (old.is_unauthenticated(), unauthenticated) {
            (false, true) => self.pending.push_back(ticket),
            (true, false) => self.pending.retain(|&other| other != ticket),
            _ => {}
        }
        old
    }

    fn insert(&mut self, socket: Socket, phase: Phase, redials: u8) -> Ticket {
        let connection = Connection { socket: Arc::new(socket), phase: Phase::Closing, redials };
        let ticket = Ticket(self.all.insert(connection) as u32);
        self.enter(ticket, phase);
        ticket
    }

    fn watch(&self, socket: &Socket, ticket: Ticket) -> io::Result<()> {
        Ok(self.epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, ticket.0.into()))?)
    }

    fn dial(&mut self, peer: Arc<Peer>, redials: u8) {
        match Socket::new() {
            Ok(socket) => {
                let ticket = self.insert(socket, Phase::Dialling(peer), redials);
                // Only the first step, so that no event arises outside `poll`.
                let socket = self.all[ticket.0 as usize].socket.clone();
                match self.step(ticket, &socket) {
                    Ok(Step::Enter(phase)) => drop(self.enter(ticket, phase)),
                    Err(cause) if !socket::is_transient(&cause) => self.abandon(ticket, &cause),
                    _ => self.stall(ticket),
                }
            }
            Err(cause) => self.fail(peer.id, &cause),
        }
    }

    /// Returns whether more callers may be waiting.
    fn accept(&mut self, tickets: &mut Vec<Ticket>) -> bool {
        for _ in 0..64 {
            match Socket::accept(&self.listener) {
                Ok(socket) => {
                    if self.pending.len() >= self.most_pending {
                        self.remove(self.pending[0]);
                    }
                    if self.watch(&socket, Ticket(self.all.vacant_key() as u32)).is_ok() {
                        tickets.push(self.insert(socket, Phase::Accepted, 0));
                    }
                }
                Err(cause) if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    self.spare = None;
                    let turned_away = Socket::accept(&self.listener).is_ok();
                    self.spare = self.local.eventfd().try_clone_to_owned().ok();
                    return turned_away;
                }
                Err(_) => return false,
            }
        }
        true
    }

    fn close(&mut self, ticket: Ticket) {
        match self.enter(ticket, Phase::Closing) {
            Phase::Offered(_) | Phase::Up(_) => self.all[ticket.0 as usize].socket.hang_up(),
            _ => self.remove(ticket),
        }
    }

    /// Ends a handshake that went wrong.
    fn abandon(&mut self, ticket: Ticket, cause: &io::Error) {
        let Connection { phase, redials, .. } = &self.all[ticket.0 as usize];
        let (dialled, redials) = (phase.dialled().cloned(), *redials);
        self.close(ticket);
        let Some(peer) = dialled else { return };
        for waiting in self.find(|phase| phase.is_call_from(peer.id)) {
            self.stall(waiting);
        }
        if is_drop(cause) && redials > 0 { self.dial(peer, redials - 1) } else { self.fail(peer.id, cause) }
    }

    fn fail(&mut self, peer: PeerId, cause: &io::Error) {
        let cause = match cause.raw_os_error() {
            Some(libc::ECONNREFUSED) => "its process has ended, or no longer listens".to_owned(),
            Some(libc::EMFILE) => "too many open files; raise the limit with `ulimit -n`".to_owned(),
            _ if is_drop(cause) => {
                "it keeps hanging up; it may have too many open files (`ulimit -n`)".to_owned()
            }
            _ => cause.to_string(),
        };
        self.failures.push_back((peer, Error::during("cannot connect over shared memory", cause)));
    }

    fn step(&mut self, ticket: Ticket, socket: &Arc<Socket>) -> io::Result<Step> {
        match &self.all[ticket.0 as usize].phase {
            Phase::Dialling(peer) => {
                let hello = Hello::new(peer).map_err(io::Error::other)?;
                socket.connect(name_of(peer).map_err(io::Error::other)?)?;
                self.watch(socket, ticket)?;
                socket.send(&[hello.as_bytes()], &[]).map_err(|_| dropped())?;
                Ok(Step::Enter(Phase::Greeted(peer.clone(), hello)))
            }
            Phase::Convinced(peer, proof) => {
                self.local.send(socket, proof, peer, ticket)?;
                Ok(Step::Enter(Phase::Offered(peer.clone())))
            }
            Phase::Verified(peer, _) => self.answer(ticket, socket, &peer.clone()),
            phase => match (socket.receive(), phase) {
                (Incoming::Nothing, Phase::Outdone(peer, theirs)) if !self.has_winning_dial(peer) => {
                    challenge(socket, peer.clone(), theirs)
                }
                (Incoming::Nothing, _) => Ok(Step::Wait),
                (Incoming::Message(message), _) => self.read(ticket, socket, message),
                (Incoming::End, Phase::Up(_) | Phase::Closing) => Ok(Step::Tell(Event::Ended)),
                (Incoming::End, _) => Err(dropped()),
            },
        }
    }

    fn read(&mut self, ticket: Ticket, socket: &Arc<Socket>, message: Message) -> io::Result<Step> {
        let malformed = || io::Error::other("its handshake is malformed");
        let hello_in = |bytes: &[u8]| {
            Hello::parse(bytes.first_chunk::<HELLO_LEN>().ok_or_else(malformed)?).map_err(io::Error::other)
        };
        match &self.all[ticket.0 as usize].phase {
            Phase::Accepted => {
                let unknown = || io::Error::other("unknown caller");
                let identify =
                    |theirs: Hello| Ok((self.directory.identify(theirs.from()).ok_or_else(unknown)?, theirs));
                let (peer, theirs) =
                    hello_in(&message.bytes).and_then(identify).inspect_err(|_| refuse(socket))?;
                if self.has_winning_dial(&peer) {
                    return Ok(Step::Enter(Phase::Outdone(peer, theirs)));
                }
                challenge(socket, peer, &theirs)
            }
            Phase::Outdone(..) => Err(malformed()),
            Phase::Greeted(peer, ours) => {
                let theirs = hello_in(&message.bytes)?;
                let challenge =
                    Challenge::new(peer, Role::Dialler, ours, &theirs).map_err(io::Error::other)?;
                let proof = message.bytes[HELLO_LEN..].try_into().map_err(|_| malformed())?;
                challenge.verify(proof).map_err(io::Error::other)?;
                Ok(Step::Enter(Phase::Convinced(peer.clone(), challenge.proof())))
            }
            Phase::Challenged(peer, challenge) => {
                let (proof, offer) = message.bytes.split_first_chunk().ok_or_else(malformed)?;
                challenge.verify(proof).map_err(io::Error::other)?;
                let remote = self.local.take(socket, peer, offer, message.files)?;
                Ok(Step::Enter(Phase::Verified(peer.clone(), Box::new(remote))))
            }
            Phase::Offered(peer) => {
                let (id, remote) = (peer.id, self.local.take(socket, peer, &message.bytes, message.files)?);
                self.enter(ticket, Phase::Up(id));
                Ok(Step::Tell(Event::Up(id, socket.clone(), Box::new(remote))))
            }
            &Phase::Up(peer) => Ok(match Notice::parse(message) {
                Some(notice) => Step::Tell(Event::Notice(peer, notice)),
                None => Step::Enter(Phase::Up(peer)),
            }),
            _ => Ok(Step::Enter(Phase::Closing)),
        }
    }

    /// Whether our dial to the peer would win, and has not come so far that the peer could have had a link from it.
    /// The peer then hangs up its own dial when it takes ours.
    fn has_winning_dial(&self, peer: &Peer) -> bool {
        let ours = self.current.get(peer.id).and_then(|&ticket| self.phase(ticket));
        peer.local < peer.identity && matches!(ours, Some(Phase::Greeted(..)))
    }

    /// Decides between a verified caller and what we already have with that peer.
    fn answer(&mut self, ticket: Ticket, socket: &Arc<Socket>, peer: &Peer) -> io::Result<Step> {
        if socket.has_news() {
            return Err(dropped());
        }
        let rival = self.current.get(peer.id).copied();
        if let Some(rival) = rival.map(|rival| &self.all[rival.0 as usize]) {
            let is_dial = rival.phase.dialled().is_some();
            if is_dial && peer.local < peer.identity {
                // The peer hangs up here when it takes our dial.
                return Ok(Step::Wait);
            } else if matches!(rival.phase, Phase::Offered(_) | Phase::Up(_)) && rival.socket.has_news() {
                // The peer may have ended that link before it dialled again.
                return Err(io::Error::from_raw_os_error(libc::EAGAIN));
            } else if !is_dial {
                return Err(dropped());
            }
        }
        self.local.send(socket, &[], peer, ticket)?;
        if let Some(rival) = rival {
            self.close(rival);
        }
        self.failures.retain(|(failed, _)| *failed != peer.id);
        match self.enter(ticket, Phase::Up(peer.id)) {
            Phase::Verified(_, remote) => Ok(Step::Tell(Event::Up(peer.id, socket.clone(), remote))),
            _ => unreachable!("only a verified caller is answered"),
        }
    }
}

/// Sends message 2.
fn challenge(socket: &Socket, peer: Arc<Peer>, theirs: &Hello) -> io::Result<Step> {
    let made =
        Hello::new(&peer).and_then(|ours| Ok((Challenge::new(&peer, Role::Acceptor, &ours, theirs)?, ours)));
    let (challenge, ours) = made.map_err(io::Error::other).inspect_err(|_| refuse(socket))?;
    socket.send(&[ours.as_bytes(), &challenge.proof()], &[]).map_err(|_| dropped())?;
    Ok(Step::Enter(Phase::Challenged(peer, Box::new(challenge))))
}

/// A caller that is turned away learns our wire version, and nothing else.
fn refuse(socket: &Socket) {
    let _ = socket.send(&[Hello::anonymous().as_bytes()], &[]);
}

fn dropped() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

fn is_drop(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}
