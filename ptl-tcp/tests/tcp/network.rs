//! Hosts that are network namespaces, each with one rank, all driven by the test's thread.
//!
//! The namespaces have no names, so they vanish with the test.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, setns, unshare};
use rankwire_ptl::conformance::Frame;
use rankwire_ptl::{
    Arm, Component, Directory, Error, Header, Identity, Module, Peer, PeerId, Placement, Secret, Sent, Sink,
    Site, Token, Values,
};
use rankwire_ptl_tcp::Tcp;

/// The slot that each rank keeps the other in.
pub const OTHER: PeerId = PeerId(0);

pub fn await_readable<'a>(descriptors: impl IntoIterator<Item = BorrowedFd<'a>>, millis: u16) -> bool {
    let mut entries: Vec<_> = descriptors.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    poll(&mut entries, millis).unwrap() > 0
}

pub struct Host(File);

impl Host {
    pub fn new() -> Self {
        unshare(CloneFlags::CLONE_NEWNET).expect("root may make a network namespace");
        let host = Self(File::open("/proc/thread-self/ns/net").unwrap());
        host.run("ip link set lo up");
        host
    }

    pub fn enter(&self) {
        setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
    }

    pub fn run(&self, script: &str) {
        self.enter();
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
    }

    /// Lays a cable to `other`. Both ends are called `name`, and get an address each unless it is empty.
    pub fn cable(&self, other: &Self, name: &str, addresses: [&str; 2]) {
        let there = format!("/proc/{}/fd/{}", std::process::id(), other.0.as_raw_fd());
        self.run(&format!("ip link add {name} type veth peer name {name} netns {there}"));
        for (host, address) in [self, other].into_iter().zip(addresses) {
            host.run(&format!("ip link set {name} addrgenmode none up"));
            if !address.is_empty() {
                host.run(&format!(
                    "ip address add {address} dev {name} {}",
                    if address.contains(':') { "nodad" } else { "" }
                ));
            }
        }
    }

    /// Adds an interface that is up, and swallows what is sent to its subnet.
    pub fn dead_end(&self, name: &str, address: &str) {
        self.run(&format!(
            "ip link add {name} type veth peer name {name}-end
             ip link set {name}-end addrgenmode none up
             ip link set {name} addrgenmode none arp off up
             ip address add {address} dev {name}"
        ));
    }

    /// Drops every packet that arrives, and tells nobody.
    pub fn fall_silent(&self) {
        self.run("nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; }'");
    }

    /// Opens the modules of a rank here.
    pub fn open(&self, settings: &[(&str, &str)]) -> Result<Rank<'_>, Error> {
        let mut values = Values::new("tcp", Tcp.parameters());
        settings.iter().for_each(|(name, value)| values.set(name, value).unwrap());
        let other = Arc::new(Other::default());
        let mut site = Site::new(other.clone(), 2);
        site.one_host = false;
        self.enter();
        let rails =
            Tcp.open(&values, &site)?.into_iter().map(|module| Rail { module, seen: Seen::default() });
        Ok(Rank { host: self, rails: rails.collect(), other, stopped: false })
    }
}

#[derive(Default)]
struct Other(OnceLock<Arc<Peer>>);

impl Directory for Other {
    fn peer(&self, _: PeerId) -> Result<Arc<Peer>, Error> {
        Ok(self.0.wait().clone())
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        self.0.get().filter(|peer| peer.identity == identity).cloned()
    }
}

/// What a module has reported.
#[derive(Default)]
pub struct Seen {
    pub up: bool,
    pub failure: Option<String>,
    pub frames: Vec<Frame>,
}

// SAFETY: it gives no placement.
unsafe impl Sink for Seen {
    fn frame(&mut self, _: PeerId, header: &Header, payload: &[u8]) -> bool {
        self.frames.push(Frame { header: *header, payload: payload.to_vec() });
        true
    }

    fn place(&mut self, _: PeerId, _: &Header, _: usize) -> Option<Placement> {
        None
    }

    fn landed(&mut self, _: Token, _: bool) {
        panic!("nothing was placed");
    }

    fn returned(&mut self, _: Token, _: Result<(), Error>) {
        panic!("nothing was lent");
    }

    fn up(&mut self, _: PeerId) {
        assert!(!std::mem::replace(&mut self.up, true), "the link came up twice");
    }

    fn failed(&mut self, _: PeerId, cause: Error) {
        (self.up, self.failure) = (false, Some(cause.to_string()));
    }
}

pub struct Rail {
    pub module: Box<dyn Module>,
    pub seen: Seen,
}

impl Rail {
    pub fn send(&mut self, frame: &Frame) -> Sent {
        self.module.send(OTHER, &frame.header, &frame.payload, false)
    }
}

pub struct Rank<'a> {
    host: &'a Host,
    other: Arc<Other>,
    pub rails: Vec<Rail>,
    /// Whether it gets no turns.
    pub stopped: bool,
}

impl Rank<'_> {
    /// Dials on every module that reaches the other rank, as the layer above does.
    pub fn connect(&mut self) {
        self.host.enter();
        let peer = self.other.0.wait();
        for rail in &mut self.rails {
            match rail.module.reaches(peer) {
                Ok(()) => rail.module.connect(peer),
                Err(cause) => rail.seen.failure = Some(cause.to_string()),
            }
        }
    }

    /// The links that are up, such as "eth0 to 10.0.0.2".
    pub fn links(&self) -> Vec<String> {
        let link = |rail: &Rail| {
            Some(format!(
                "{} {}",
                rail.module.profile().resource,
                rail.module.describe(OTHER)?.replace(", encrypted", "")
            ))
        };
        self.rails.iter().filter_map(link).collect()
    }
}

pub struct Pair<'a>(pub [Rank<'a>; 2]);

impl<'a> Pair<'a> {
    pub fn new(hosts: [&'a Host; 2], settings: &[(&str, &str)]) -> Self {
        let ranks = hosts.map(|host| host.open(settings).unwrap());
        for (local, remote) in [(0, 1), (1, 0)] {
            let identity = |rank| Identity { job: 1, rank: rank as u32 };
            let mut peer = Peer::new(OTHER, identity(remote), identity(local), Secret([5; 32]));
            peer.same_host = std::ptr::eq(hosts[0], hosts[1]);
            peer.addresses =
                ranks[remote].rails.iter().map(|rail| ("tcp".into(), rail.module.address())).collect();
            ranks[local].other.0.set(Arc::new(peer)).unwrap();
        }
        Self(ranks)
    }

    /// Drives the ranks, and sleeps when nothing moves, until `done`.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut [Rank; 2]) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !done(&mut self.0) {
            let links = self.0.each_ref().map(Rank::links);
            assert!(Instant::now() < deadline, "waited in vain until {what}; the links: {links:?}");
            let mut idle = true;
            for rank in self.0.iter_mut().filter(|rank| !rank.stopped) {
                rank.host.enter();
                for Rail { module, seen } in &mut rank.rails {
                    idle &= !module.poll(seen, true).moved;
                    idle &= module.arm() != Arm::Busy;
                    module.disarm();
                }
            }
            let rails = self.0.iter().filter(|rank| !rank.stopped).flat_map(|rank| &rank.rails);
            await_readable(rails.map(|rail| rail.module.descriptor()), if idle { 1_000 } else { 0 });
        }
    }

    /// Waits until each rank has `count` links, and checks that each carries a frame.
    #[track_caller]
    pub fn linked(&mut self, count: usize) -> [Vec<String>; 2] {
        self.until("the links are up", |ranks| ranks.iter().all(|rank| rank.links().len() == count));
        let frame = Frame::numbered(0, 3_000);
        for rail in self.0.iter_mut().flat_map(|rank| &mut rank.rails).filter(|rail| rail.seen.up) {
            assert_ne!(rail.send(&frame), Sent::Busy);
        }
        let rails = |ranks: &[Rank; 2]| {
            ranks
                .iter()
                .flat_map(|rank| &rank.rails)
                .filter(|rail| rail.seen.frames == [frame.clone()])
                .count()
        };
        self.until("each link carries a frame", |ranks| rails(ranks) == 2 * count);
        self.0.iter_mut().flat_map(|rank| &mut rank.rails).for_each(|rail| rail.seen.frames.clear());
        self.0.each_ref().map(Rank::links)
    }
}
