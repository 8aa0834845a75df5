//! A transport whose every delay, refusal and loan is drawn from a seed.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use rankwire_pml::{Config, Envelope, Pml, envelope_of};
use rankwire_ptl::*;

/// What the simulated transport is like.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rails: usize,
    pub eager_limit: usize,
    pub frag_size: usize,
    /// The frames that a link holds.
    pub capacity: usize,
    pub remote_reads: bool,
    pub pages_from: Option<usize>,
    pub budget: usize,
    pub has_referee: bool,
}

impl Shape {
    pub const ROOMY: Self = Self {
        rails: 1,
        eager_limit: 4096,
        frag_size: 8192,
        capacity: 256,
        remote_reads: false,
        pages_from: None,
        budget: 24 << 20,
        has_referee: false,
    };

    pub fn random(rng: &mut Rng) -> Self {
        Self {
            rails: rng.usize(1..=3),
            eager_limit: [0, 300, 4096][rng.usize(..3)],
            frag_size: [256, 1000, 8192][rng.usize(..3)],
            capacity: [1, 4, 64][rng.usize(..3)],
            remote_reads: rng.bool(),
            pages_from: rng.bool().then_some(300),
            budget: [0, 20_000, 1 << 20][rng.usize(..3)],
            has_referee: false,
        }
    }
}

enum Packet {
    Frame(Header, Vec<u8>),
    /// A frame whose payload is still in its sender's memory, at an address.
    Lent(Header, usize, usize, Token),
    /// The same, but its loan has ended, so the peer gets what that memory holds by then.
    Pages(Header, usize, usize),
    Up,
    End,
}

impl Packet {
    fn read_pages(&mut self) {
        if let Self::Pages(header, address, len) = *self {
            // SAFETY: a test keeps the memory of a send until it has succeeded, or its link is closed.
            *self = Self::Frame(header, unsafe { std::slice::from_raw_parts(address as _, len) }.to_vec());
        }
    }
}

/// One rank's end of a link.
#[derive(Default)]
struct End {
    up: bool,
    dialled: bool,
    closed: bool,
    inbox: VecDeque<Packet>,
    landing: Option<(Placement, Vec<u8>)>,
}

struct Read {
    region: u64,
    into: usize,
    len: usize,
    token: Token,
}

pub struct Network {
    rng: Rng,
    shape: Shape,
    /// By rail, owner and peer.
    ends: BTreeMap<(usize, u32, u32), End>,
    /// Loans that have ended and are yet to be reported, by rail and lender.
    returns: BTreeMap<(usize, u32), Vec<Token>>,
    pub regions: BTreeMap<u64, (usize, usize)>,
    next_region: u64,
    pub keys: usize,
    /// The envelopes that each rank was handed, with their senders.
    pub arrivals: Vec<Vec<(u32, Envelope)>>,
    /// Rails on which no dial succeeds.
    pub dead_rails: u64,
    pub bytes_by_rail: Vec<usize>,
    pub bytes_as_pages: usize,
    pub are_addresses_known: bool,
    /// Whether the ends of loans go unreported, as on a link that waits for the peer's count.
    pub keeps_loans: bool,
}

#[derive(Clone)]
pub struct Net(Arc<Mutex<Network>>);

impl Directory for Net {
    fn knows(&self, _: PeerId) -> bool {
        self.lock().are_addresses_known
    }

    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error> {
        assert!(self.knows(id), "a look-up would block the engine");
        Ok(Arc::new(Peer::new(id, Identity { job: 0, rank: id.0 }, Identity::default(), Secret::default())))
    }

    fn identify(&self, _: Identity) -> Option<Arc<Peer>> {
        None
    }
}

impl Net {
    pub fn start(size: u32, shape: Shape, seed: u64) -> (Self, Vec<Pml>) {
        let net = Self(Arc::new(Mutex::new(Network {
            rng: Rng::with_seed(seed),
            shape,
            ends: BTreeMap::new(),
            returns: BTreeMap::new(),
            regions: BTreeMap::new(),
            next_region: 0,
            keys: 0,
            arrivals: vec![Vec::new(); size as usize],
            dead_rails: 0,
            bytes_by_rail: vec![0; shape.rails],
            bytes_as_pages: 0,
            are_addresses_known: true,
            keeps_loans: false,
        })));
        let rank = |rank| {
            let config = Config {
                me: PeerId(rank),
                job_size: size,
                budget: shape.budget,
                has_referee: shape.has_referee,
            };
            let mut pml = Pml::new(config, Arc::new(net.clone()));
            for rail in 0..shape.rails {
                let mut profile = Profile::new("sim", format!("rail{rail}"), 1);
                (profile.eager_limit, profile.frag_size) = (shape.eager_limit, shape.frag_size);
                let module = Simulated { net: net.clone(), rail, rank, size, profile, reads: Vec::new() };
                assert!(pml.add_module(Box::new(module)).is_ok());
            }
            pml
        };
        (net.clone(), (0..size).map(rank).collect())
    }

    pub fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Network {
    fn end(&mut self, rail: usize, owner: u32, peer: u32) -> &mut End {
        self.ends.entry((rail, owner, peer)).or_default()
    }

    /// Puts a frame on the first rail as if `from` had sent it.
    pub fn forge(&mut self, from: u32, to: u32, header: Header, payload: Vec<u8>) {
        self.end(0, to, from).inbox.push_back(Packet::Frame(header, payload));
    }

    /// Copies what `from` has lent on a link, and ends those loans.
    fn settle_loans(&mut self, rail: usize, from: u32, to: u32) {
        let inbox = &mut self.ends.entry((rail, to, from)).or_default().inbox;
        for packet in inbox {
            if let Packet::Lent(header, address, len, token) = *packet {
                // SAFETY: the loan has not ended.
                *packet =
                    Packet::Frame(header, unsafe { std::slice::from_raw_parts(address as _, len) }.to_vec());
                self.returns.entry((rail, from)).or_default().push(token);
            }
        }
    }

    fn close(&mut self, rail: usize, owner: u32, peer: u32) {
        self.settle_loans(rail, owner, peer);
        // The send fails, and its program may then write anything to the pages.
        for packet in &mut self.end(rail, peer, owner).inbox {
            if let Packet::Pages(header, _, len) = *packet {
                *packet = Packet::Frame(header, vec![0x55; len]);
            }
        }
        let end = self.end(rail, owner, peer);
        end.up = false;
        if !std::mem::replace(&mut end.closed, true) {
            let other = self.end(rail, peer, owner);
            if other.dialled {
                other.inbox.push_back(Packet::End);
            }
        }
    }
}

struct Simulated {
    net: Net,
    rail: usize,
    rank: u32,
    size: u32,
    profile: Profile,
    reads: Vec<Read>,
}

impl Simulated {
    fn push(&mut self, peer: PeerId, packet: Packet, len: usize) -> bool {
        assert!(len <= self.profile.max_payload());
        let mut net = self.net.lock();
        let capacity = net.shape.capacity;
        let open = net.end(self.rail, self.rank, peer.0).up;
        let other = net.end(self.rail, peer.0, self.rank);
        let taken = open && other.inbox.len() < capacity;
        if taken {
            other.inbox.push_back(packet);
            net.bytes_by_rail[self.rail] += len;
        }
        taken
    }

    /// Hands over the next thing from `peer`. Returns whether there was any.
    fn deliver(&self, net: &mut Network, peer: u32, sink: &mut dyn Sink) -> bool {
        let ask = net.rng.u8(..4);
        let end = net.end(self.rail, self.rank, peer);
        if let Some((placement, bytes)) = end.landing.take() {
            if !end.closed {
                // SAFETY: the placement has room for the payload.
                unsafe { placement.destination.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            }
            sink.landed(placement.token, !end.closed);
            return true;
        }
        if end.closed || matches!(end.inbox.front(), None | Some(Packet::Lent(..))) {
            return false;
        }
        end.inbox.front_mut().into_iter().for_each(Packet::read_pages);
        match end.inbox.pop_front() {
            Some(Packet::Frame(header, bytes)) => {
                let placement = match ask {
                    0 => sink.place(PeerId(peer), &header, bytes.len()),
                    1 => sink.shelter(PeerId(peer), &header, bytes.len()),
                    _ => None,
                };
                match placement {
                    Some(placement) => end.landing = Some((placement, bytes)),
                    None => _ = sink.frame(PeerId(peer), &header, &bytes),
                }
                net.arrivals[self.rank as usize]
                    .extend(envelope_of(&header).map(|envelope| (peer, envelope)));
            }
            Some(Packet::Up) => {
                end.up = true;
                sink.up(PeerId(peer));
            }
            _ => {
                net.close(self.rail, self.rank, peer);
                sink.failed(PeerId(peer), Error::new("the link ended"));
            }
        }
        true
    }
}

// SAFETY: loans are copied and reported once, by `settle_loans` and `poll`.
unsafe impl Module for Simulated {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reaches(&self, _: &Peer) -> Result<(), Error> {
        Ok(())
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        let mut net = self.net.lock();
        let (rail, me, peer) = (self.rail, self.rank, peer.id.0);
        if std::mem::replace(&mut net.end(rail, me, peer).dialled, true) {
            return;
        }
        if net.dead_rails >> rail & 1 != 0 || net.end(rail, peer, me).closed {
            return net.end(rail, me, peer).inbox.push_back(Packet::End);
        }
        net.end(rail, peer, me).dialled = true;
        net.end(rail, peer, me).inbox.push_back(Packet::Up);
        net.end(rail, me, peer).inbox.push_back(Packet::Up);
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.net.lock().close(self.rail, self.rank, peer.0);
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent {
        match self.push(peer, Packet::Frame(*header, payload.to_vec()), payload.len()) {
            false => Sent::Busy,
            true if hold => Sent::Queued,
            true => Sent::Gone,
        }
    }

    fn send_filled(
        &mut self,
        peer: PeerId,
        header: &Header,
        len: usize,
        fill: &dyn Fn(&mut [u8]),
    ) -> Option<Sent> {
        let mut payload = self.net.lock().rng.bool().then(|| vec![0xaa; len])?;
        fill(&mut payload);
        Some(self.send(peer, header, &payload, false))
    }

    unsafe fn lend(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: Token) -> Lent {
        if self.net.lock().rng.bool() {
            return Lent::Copied(self.send(peer, header, payload, false));
        }
        let packet = Packet::Lent(*header, payload.as_ptr() as usize, payload.len(), token);
        if self.push(peer, packet, payload.len()) { Lent::Borrowed } else { Lent::Copied(Sent::Busy) }
    }

    fn pages_from(&self, _: PeerId) -> Option<usize> {
        self.net.lock().shape.pages_from
    }

    unsafe fn lend_pages(&mut self, peer: PeerId, header: &Header, payload: &[u8], _: Token) -> Lent {
        if !self.push(peer, Packet::Pages(*header, payload.as_ptr() as usize, payload.len()), payload.len()) {
            return Lent::Copied(Sent::Busy);
        }
        self.net.lock().bytes_as_pages += payload.len();
        Lent::Copied(Sent::Gone)
    }

    /// With `ready` it does all that it can; otherwise a random part.
    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        let net = &mut *self.net.lock();
        let mut moved = false;
        for peer in (0..self.size).filter(|&peer| peer != self.rank) {
            if ready || net.rng.bool() {
                net.settle_loans(self.rail, self.rank, peer);
            }
            while (ready || net.rng.u8(..4) != 0) && self.deliver(net, peer, sink) {
                moved = true;
            }
        }
        if (ready || net.rng.bool()) && !net.keeps_loans {
            for token in net.returns.remove(&(self.rail, self.rank)).unwrap_or_default() {
                sink.returned(token, Ok(()));
                moved = true;
            }
            for read in self.reads.drain(..) {
                sink.returned(read.token, perform(net, &read));
                moved = true;
            }
        }
        Turn { moved, pending: moved || !ready }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        unreachable!("nothing sleeps in the simulator")
    }

    fn arm(&mut self) -> Arm {
        Arm::Busy
    }

    fn domain(&mut self) -> Option<&mut dyn MemoryDomain> {
        let has_one = self.net.lock().shape.remote_reads;
        has_one.then_some(self)
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        (0..self.size).for_each(|peer| self.disconnect(PeerId(peer)));
    }
}

/// One read in five is denied, as is any from a region that has been closed.
fn perform(net: &mut Network, read: &Read) -> Result<(), Error> {
    let denied = net.rng.u8(..5) == 0;
    let region = net.regions.get(&read.region).filter(|region| read.len <= region.1 && !denied);
    let &(address, _) = region.ok_or_else(|| Error::new("denied"))?;
    // SAFETY: the region is registered, and the destination is on loan.
    unsafe { (read.into as *mut u8).copy_from_nonoverlapping(address as _, read.len) };
    Ok(())
}

// SAFETY: `perform` checks each read against the regions that are registered.
unsafe impl MemoryDomain for Simulated {
    fn serves(&self, _: PeerId, _: usize) -> bool {
        true
    }

    unsafe fn register(&mut self, start: *mut u8, len: usize, _: Access) -> Result<Region, Error> {
        let net = &mut *self.net.lock();
        net.next_region += 1;
        net.regions.insert(net.next_region, (start as usize, len));
        Ok(Region(net.next_region))
    }

    fn deregister(&mut self, region: Region) {
        assert!(self.net.lock().regions.remove(&region.0).is_some());
    }

    fn pack_key(&mut self, region: Region, _: PeerId, out: &mut Vec<u8>) {
        out.extend(region.0.to_le_bytes());
    }

    fn unpack_key(&mut self, _: PeerId, packed: &[u8]) -> Result<RemoteKey, Error> {
        let key = packed.try_into().map_err(|_| Error::new("a bad key"))?;
        self.net.lock().keys += 1;
        Ok(RemoteKey(u64::from_le_bytes(key)))
    }

    fn release_key(&mut self, _: RemoteKey) {
        self.net.lock().keys -= 1;
    }

    unsafe fn read(
        &mut self,
        key: RemoteKey,
        _: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error> {
        let (net, read) = (&mut *self.net.lock(), Read { region: key.0, into: into as usize, len, token });
        if net.rng.bool() {
            return perform(net, &read).map(|()| Transfer::Done);
        }
        self.reads.push(read);
        Ok(Transfer::Started)
    }

    unsafe fn write(
        &mut self,
        _: RemoteKey,
        _: usize,
        _: *const u8,
        _: usize,
        _: Token,
    ) -> Result<Transfer, Error> {
        Err(Error::new("the simulator only reads"))
    }
}

/// Runs all ranks until nothing moves.
pub fn settle(ranks: &mut [Pml]) {
    let mut quiet_rounds = 0;
    while quiet_rounds < 2 {
        let moved = ranks.iter_mut().fold(false, |moved, pml| pml.progress(u64::MAX, None) | moved);
        quiet_rounds = if moved { 0 } else { quiet_rounds + 1 };
    }
}
