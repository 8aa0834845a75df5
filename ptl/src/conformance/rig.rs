//! A job whose ranks are modules in this process.

use std::ops::{Index, IndexMut};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Frame, Recorder, Setup};
use crate::{Arm, Directory, Error, Identity, Lent, Module, Peer, PeerId, Secret, Sent, Turn};

/// How long a wait may take. Only a failing test waits that long.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// The slot that every other rank keeps `rank` in.
pub(super) fn slot(rank: usize) -> PeerId {
    PeerId(rank as u32)
}

#[derive(Default)]
struct Peers(Mutex<Vec<Arc<Peer>>>);

impl Directory for Peers {
    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error> {
        self.0.lock().unwrap().get(id.index()).cloned().ok_or_else(|| Error::new("there is no such peer"))
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        let mut peer = Peer::clone(self.0.lock().unwrap().iter().find(|peer| peer.identity == identity)?);
        // An acceptor may not have looked up the dialler's addresses.
        peer.addresses.clear();
        Some(Arc::new(peer))
    }
}

/// One rank. It knows rank `n` as `PeerId(n)`.
pub struct Node {
    // Dropped before the sink, which owns the memory that is lent to it.
    module: Option<Box<dyn Module>>,
    /// What the module has reported.
    pub sink: Recorder,
    peers: Arc<Peers>,
}

impl Node {
    /// The module. It panics after [`close`](Self::close).
    pub fn module(&mut self) -> &mut dyn Module {
        self.module.as_deref_mut().expect("the module is open")
    }

    /// Drops the module, as the end of its process would.
    pub fn close(&mut self) {
        self.module = None;
    }

    /// What this rank knows of the peer in slot `rank`.
    pub fn peer(&self, rank: usize) -> Arc<Peer> {
        self.peers.peer(slot(rank)).expect("the rank is in the job")
    }

    /// Changes what this rank knows of the peer in slot `rank`.
    pub fn edit_peer(&mut self, rank: usize, edit: impl FnOnce(&mut Peer)) {
        edit(Arc::make_mut(&mut self.peers.0.lock().unwrap()[rank]));
    }

    /// Dials a rank.
    pub fn connect(&mut self, rank: usize) {
        let peer = self.peer(rank);
        self.sink.connecting(peer.id);
        self.module().connect(&peer);
    }

    /// Drops the link to a rank.
    pub fn disconnect(&mut self, rank: usize) {
        self.sink.forget(slot(rank));
        self.module().disconnect(slot(rank));
    }

    /// Offers a frame once.
    pub fn send(&mut self, to: usize, frame: &Frame, hold: bool) -> Sent {
        self.module().send(slot(to), &frame.header, &frame.payload, hold)
    }

    /// Offers a frame once, as a loan of a copy that the sink keeps.
    pub fn lend(&mut self, to: usize, frame: &Frame) -> Lent {
        let (token, memory) = (self.sink.token(), frame.payload.clone());
        // SAFETY: the sink keeps the buffer until its token returns, and outlives the module.
        let lent = unsafe { self.module().lend(slot(to), &frame.header, &memory, token) };
        if lent == Lent::Borrowed {
            self.sink.expect_return(token, memory);
        }
        lent
    }

    /// Gives the module a turn, if it is open.
    pub fn poll(&mut self, ready: bool) -> Turn {
        self.module.as_mut().map_or_else(Turn::default, |module| module.poll(&mut self.sink, ready))
    }

    /// The value of one of the module's counters.
    pub fn counter(&mut self, name: &str) -> u64 {
        let counter = self.module().counters().into_iter().find(|counter| counter.name == name);
        counter.unwrap_or_else(|| panic!("there is no counter {name}")).value
    }

    /// Drives this rank alone, as [`Rig::until`] drives all.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        drive(self, std::slice::from_mut, what, &mut done);
    }
}

/// Modules that know each other, indexed by rank.
pub struct Rig {
    /// The ranks.
    pub nodes: Vec<Node>,
}

impl Rig {
    /// A job of `size` ranks, with no link yet.
    pub fn new(setup: &Setup, size: usize) -> Self {
        let open = |rank| {
            let peers = Arc::new(Peers::default());
            Node { module: Some(setup.open(rank, size, peers.clone())), sink: Recorder::default(), peers }
        };
        let mut nodes: Vec<_> = (0..size).map(open).collect();
        let address =
            |node: &mut Node| (node.module().profile().component.to_owned(), node.module().address());
        let addresses: Vec<_> = nodes.iter_mut().map(address).collect();
        let mut secret = Secret::default();
        getrandom::fill(&mut secret.0).expect("the system has random numbers");
        let job = getrandom::u64().expect("the system has random numbers");
        let identity = |rank| Identity { job, rank: rank as u32 };
        for (local, node) in nodes.iter().enumerate() {
            node.peers.0.lock().unwrap().extend(addresses.iter().enumerate().map(|(rank, address)| {
                let mut peer = Peer::new(slot(rank), identity(rank), identity(local), secret.clone());
                peer.same_host = setup.one_host;
                peer.addresses.push(address.clone());
                Arc::new(peer)
            }));
        }
        Self { nodes }
    }

    /// Ranks 0 and 1, with their link up.
    pub fn pair(setup: &Setup) -> Self {
        let mut rig = Self::new(setup, 2);
        rig.link(0, 1);
        rig
    }

    /// Dials, and waits until both ends have the link up.
    #[track_caller]
    pub fn link(&mut self, from: usize, to: usize) {
        self[from].connect(to);
        self.until("the link is up", |rig| rig[from].sink.is_up(slot(to)) && rig[to].sink.is_up(slot(from)));
    }

    /// Drives every open module, and sleeps on their descriptors when nothing moves, until `done`.
    /// It panics after a minute, naming `what` it waited for.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        drive(self, |rig| &mut rig.nodes, what, &mut done);
    }

    /// Drives every open module until none has work.
    #[track_caller]
    pub fn settle(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let turns: Vec<_> = self.nodes.iter_mut().map(|node| node.poll(true)).collect();
            if turns.iter().all(|turn| *turn == Turn::default()) {
                return;
            }
            assert!(Instant::now() < deadline, "the modules never ran out of work: {turns:?}");
            if !turns.iter().any(|turn| turn.moved) {
                sleep(&mut self.nodes, Instant::now() + Duration::from_millis(1));
            }
        }
    }

    /// Sends a frame, driving the job while the link is busy.
    #[track_caller]
    pub fn send(&mut self, from: usize, to: usize, frame: &Frame, hold: bool) -> Sent {
        let mut sent = Sent::Busy;
        self.until("the link has room", |rig| {
            sent = rig[from].send(to, frame, hold);
            sent != Sent::Busy
        });
        sent
    }

    /// Lends a frame, driving the job while the link is busy.
    #[track_caller]
    pub fn lend(&mut self, from: usize, to: usize, frame: &Frame) {
        self.until("the link has room", |rig| rig[from].lend(to, frame) != Lent::Copied(Sent::Busy));
    }

    /// Waits for `frames`, checks that just those came, and takes them from the sink.
    #[track_caller]
    pub fn expect(&mut self, from: usize, to: usize, frames: &[Frame]) {
        self.until("the frames arrive", |rig| rig[to].sink.frames(slot(from)).len() >= frames.len());
        assert_same(&self[to].sink.take_frames(slot(from)), frames);
    }

    /// Sends a few frames each way, and checks that they arrive.
    #[track_caller]
    pub fn exchange(&mut self, one: usize, other: usize) {
        for (from, to) in [(one, other), (other, one)] {
            let frames = [0, 8, 200].map(|len| Frame::numbered(from + len, len));
            for frame in &frames {
                self.send(from, to, frame, false);
            }
            self.expect(from, to, &frames);
        }
    }

    /// The longest payload that a rank's module takes.
    pub fn max_payload(&mut self, rank: usize) -> usize {
        self[rank].module().profile().max_payload()
    }
}

impl Index<usize> for Rig {
    type Output = Node;

    fn index(&self, rank: usize) -> &Node {
        &self.nodes[rank]
    }
}

impl IndexMut<usize> for Rig {
    fn index_mut(&mut self, rank: usize) -> &mut Node {
        &mut self.nodes[rank]
    }
}

/// Compares frames without printing their payloads.
#[track_caller]
pub(super) fn assert_same(came: &[Frame], sent: &[Frame]) {
    for (index, (came, sent)) in came.iter().zip(sent).enumerate() {
        assert_eq!(came.header, sent.header, "the header of frame {index}");
        assert_eq!(came.payload.len(), sent.payload.len(), "the length of frame {index}");
        assert!(came.payload == sent.payload, "the {} bytes of frame {index} changed", sent.payload.len());
    }
    assert_eq!(came.len(), sent.len(), "the number of frames");
}

/// Acts as the engine does: `ready` is passed only when a descriptor or a deadline says so.
#[track_caller]
fn drive<T>(job: &mut T, nodes: fn(&mut T) -> &mut [Node], what: &str, done: &mut dyn FnMut(&mut T) -> bool) {
    let deadline = Instant::now() + PATIENCE;

    let mut moved = true;
    while !done(job) {
        let nodes = nodes(job);
        let ready = if moved { readable(nodes, Duration::ZERO) } else { sleep(nodes, deadline) };
        if Instant::now() >= deadline {
            let failures: Vec<_> = nodes.iter().map(|node| &node.sink.failures).collect();
            panic!("waited in vain until {what}; the failures of each rank: {failures:?}");
        }
        moved =
            nodes.iter_mut().zip(&ready).fold(false, |moved, (node, ready)| moved | node.poll(*ready).moved);
    }
}

/// Arms every module and sleeps, until `limit` at most. Says which modules are ready.
pub(super) fn sleep(nodes: &mut [Node], limit: Instant) -> Vec<bool> {
    let arm = |node: &mut Node| node.module.as_mut().map_or(Arm::Sleep(None), |module| module.arm());
    let arms: Vec<_> = nodes.iter_mut().map(arm).collect();
    let now = Instant::now();
    let end = |arm: &Arm| match arm {
        Arm::Busy => now,
        Arm::Sleep(deadline) => deadline.unwrap_or(limit),
    };
    let wake = arms.iter().map(end).fold(limit, Instant::min);
    let ready = readable(nodes, wake.saturating_duration_since(now));
    nodes.iter_mut().filter_map(|node| node.module.as_mut()).for_each(|module| module.disarm());
    let now = Instant::now();
    ready.into_iter().zip(&arms).map(|(readable, arm)| readable || end(arm) <= now).collect()
}

/// Waits until a descriptor is readable, and says which are.
pub(super) fn readable(nodes: &[Node], timeout: Duration) -> Vec<bool> {
    let entry = |node: &Node| {
        let fd = node.module.as_ref().map_or(-1, |module| module.descriptor().as_raw_fd());
        libc::pollfd { fd, events: libc::POLLIN, revents: 0 }
    };
    let mut entries: Vec<_> = nodes.iter().map(entry).collect();
    let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
    // SAFETY: the pointer and the length are those of one vector. An error leaves `revents` zero.
    unsafe { libc::ppoll(entries.as_mut_ptr(), entries.len() as _, &timeout, std::ptr::null()) };
    entries.iter().map(|entry| entry.revents != 0).collect()
}
