//! The module: sending, polling and sleeping.

mod lanes;
mod reading;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rankwire_ptl::{
    Arm, Counter, Demand, Error, Header, Lent, MemoryDomain, Module, Outlet, Peer, PeerId, PeerMap, Profile,
    Sent, Sink, Site, Stance, Token, Turn,
};

use crate::connection::{self, Connections, Event};
use crate::domain::Domain;
use crate::inbox::{self, Room, Ticket};
use crate::inlet::Inlet;
use crate::limits::Limits;
use crate::link::{Inbound, Link};
use crate::offer::{Bell, Local, Notice, Remote, Wishes};
use crate::partner::{self, Partner};
use crate::ring::Arrival;
use crate::segment::{Segment, map_cores};
use crate::sleep::Sleeper;
use crate::socket::Socket;
use crate::{area, barrier};

const PRIORITY: u32 = 100;
/// How long to sleep on something that will not wake us.
const RETRY: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Default)]
struct Traffic {
    frames: u64,
    bytes: u64,
}

impl Traffic {
    #[inline]
    fn count(&mut self, len: usize) {
        self.frames += 1;
        self.bytes += len as u64;
    }

    fn with(self, outlet: &Outlet) -> Self {
        let (frames, bytes) = outlet.traffic();
        Self { frames: self.frames + frames, bytes: self.bytes + bytes }
    }
}

pub struct ShmModule {
    links: PeerMap<Link>,
    inbox: inbox::Reader,
    /// The rings that peers have switched to.
    rings: Vec<Inlet>,
    /// Placements that the end of their link cut short, and that are yet to be reported.
    cut_landings: Vec<Token>,
    /// The ring that the next turn starts with, so that a turn that stops early starves none.
    first_ring: usize,
    rings_granted: usize,
    sleeper: Sleeper,
    /// The links whose `blocked` is set.
    blocked: Vec<PeerId>,
    sent: Traffic,
    received: Traffic,
    /// Whether the last look at the sockets left some for the next, or a landing has been cut since.
    more_events: bool,
    /// Clear only while sockets, dials and the domain need no look.
    has_chores: bool,
    tickets: Vec<Ticket>,
    max_payload: usize,
    limits: Limits,
    profile: Profile,
    /// Dropped before `connections`, as it waits for peers that are copying.
    domain: Domain,
    connections: Connections,
}

/// A link takes two descriptors, and two more while both ends dial. The same limit bounds those that
/// all ranks together have in flight, and handshakes that meet it have to wait.
fn make_room_for_links(count: u32) {
    let count = libc::rlim_t::from(count);
    let wanted = (4 * count + 512).max(count * count);
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && soft < wanted
    {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, wanted.min(hard), hard);
    }
}

fn current_core() -> u32 {
    nix::sched::sched_getcpu().unwrap_or(0) as u32
}

/// Out of line, so that the quickest send has no registers to save.
#[inline(never)]
fn ring_after_send(bell: &Bell) -> Sent {
    bell.ring();
    std::hint::black_box(Sent::Gone)
}

impl ShmModule {
    pub fn open(limits: Limits, site: &Site) -> io::Result<Self> {
        let mut profile = Profile::new(crate::NAME, crate::RESOURCE, PRIORITY);
        (profile.eager_limit, profile.frag_size) = (limits.eager_limit, limits.frag_size);
        let max_payload = profile.max_payload();
        make_room_for_links(site.local_size);
        if let Some(agent) = site.agent_pid.filter(|_| limits.single_copy) {
            partner::admit_descendants_of(agent);
        }
        let registered = limits.unfence_after != 0 && barrier::register();
        let file = area::create(Segment::file_len(limits.inbox_size))?;
        let segment = Segment::map(&file, limits.inbox_size)?;
        let mut sleeper = Sleeper::new(segment.sleep, if registered { limits.unfence_after } else { 0 });
        let commons = site.commons.filter(|_| site.crowded && limits.unfence_after == 0);
        let cores = commons.and_then(|commons| map_cores(commons).ok());
        if let Some(cores) = &cores {
            sleeper.take_seat(cores.clone(), current_core());
        }
        let wishes = Wishes { single_copy: limits.single_copy, shuttles: limits.shuttles, cores };
        let local = Local::new(file, limits.inbox_size, max_payload, wishes, registered)?;
        Ok(Self {
            links: PeerMap::default(),
            inbox: inbox::Reader::new(segment.inbox, limits.inbox_size),
            rings: Vec::new(),
            cut_landings: Vec::new(),
            first_ring: 0,
            rings_granted: 0,
            sleeper,
            blocked: Vec::new(),
            sent: Traffic::default(),
            received: Traffic::default(),
            more_events: false,
            has_chores: true,
            tickets: Vec::new(),
            max_payload,
            limits,
            profile,
            domain: Domain::new(segment.regions, limits),
            connections: Connections::new(local, site)?,
        })
    }

    #[inline(never)]
    fn send_in_full(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        assert!(payload.len() <= self.max_payload, "the payload is longer than the profile allows");
        let Some(link) = self.links.get_mut(peer) else { return Sent::Busy };
        let is_gone = link.send(header, payload);
        self.note_send(peer, payload.len(), is_gone)
    }

    #[inline(always)]
    fn note_send(&mut self, peer: PeerId, len: usize, is_gone: bool) -> Sent {
        if is_gone {
            self.sent.count(len);
            return Sent::Gone;
        }
        if self.links.get_mut(peer).is_some_and(|link| link.blocked.replace(len).is_none()) {
            self.blocked.push(peer);
        }
        Sent::Busy
    }

    #[inline(never)]
    fn poll_in_full(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        let before = self.received.frames;
        self.domain.crossover.note_turn(Instant::now);
        if self.inbox.refresh() {
            self.read_inbox(sink, false);
        }
        let mut turn = self.finish_turn(sink, before);
        if ready || self.more_events || self.connections.is_pending() {
            turn.moved |= self.serve_sockets(sink);
            turn.pending = self.more_events || self.connections.is_pending();
        }
        if self.domain.is_active() {
            if let Some(peer) = self.domain.take_ring_wish() {
                self.grant_ring(peer);
            }
            // A frame may need an answer that the peer waits for, so it goes before helping.
            turn.moved |= self.domain.poll(sink, self.received.frames == before);
            turn.pending |= self.domain.has_loans();
        }
        self.has_chores = turn.pending || self.domain.is_active();
        turn
    }

    #[cold]
    fn report_cut_landings(&mut self, sink: &mut dyn Sink) {
        self.cut_landings.drain(..).for_each(|token| sink.landed(token, false));
    }

    /// Returns whether anything happened.
    #[inline(never)]
    fn serve_sockets(&mut self, sink: &mut dyn Sink) -> bool {
        let mut tickets = std::mem::take(&mut self.tickets);
        self.more_events = self.connections.gather(&mut tickets);
        let mut moved = self.more_events || !self.cut_landings.is_empty();
        self.report_cut_landings(sink);
        for ticket in tickets.drain(..) {
            while let Some(event) = self.connections.advance(ticket) {
                moved = true;
                match event {
                    Event::Up(peer, socket, remote) => self.bring_up(peer, ticket, socket, *remote, sink),
                    Event::Notice(peer, Notice::Lane(file, size)) => self.accept_ring(peer, &file, size),
                    Event::Notice(peer, Notice::Denied) => self.domain.denied_to(peer),
                    Event::Ended => self.end(ticket, sink),
                }
            }
        }
        self.tickets = tickets;
        while let Some((peer, cause)) = self.connections.take_failure() {
            moved = true;
            sink.failed(peer, cause);
        }
        moved
    }

    fn bring_up(
        &mut self,
        peer: PeerId,
        ticket: Ticket,
        socket: Arc<Socket>,
        remote: Remote,
        sink: &mut dyn Sink,
    ) {
        if remote.reach == partner::DENIED {
            let _ = Notice::Denied.send(&socket);
        }
        self.sleeper.meet(&remote.bell.waker);
        self.domain.add(ticket, Partner::new(peer, socket.clone(), &remote));
        self.links.insert(peer, Link::new(ticket, socket, remote));
        sink.up(peer);
    }

    /// The peer has hung up or died: delivers all that it published, and frees its ticket.
    fn end(&mut self, ticket: Ticket, sink: &mut dyn Sink) {
        self.inbox.evict(ticket);
        self.inbox.refresh();
        self.read_inbox(sink, true);
        if let Some(peer) = self.connections.peer(ticket) {
            if let Some(inlet) = self.rings.iter_mut().find(|inlet| inlet.peer == peer) {
                for _ in 0..inlet.ring.capacity() {
                    let Some(taken) = inlet.read(sink) else { break };
                    self.received.frames += taken.frames as u64;
                    self.received.bytes += taken.bytes as u64;
                }
            }
            self.forget(peer);
            self.report_cut_landings(sink);
            sink.failed(peer, Error::new("its process ended, or closed the shared-memory link"));
        }
        self.domain.remove(ticket);
        self.connections.remove(ticket);
    }

    #[cold]
    fn fail_all(&mut self, sink: &mut dyn Sink) {
        for peer in self.links.iter().map(|(peer, _)| peer).collect::<Vec<_>>() {
            self.disconnect(peer);
            sink.failed(
                peer,
                Error::new("shared memory was overwritten; look for a stray write on this host"),
            );
        }
    }

    fn forget(&mut self, peer: PeerId) {
        let Some(link) = self.links.remove(peer) else { return };
        self.sent = self.sent.with(&link.outlet);
        self.rings_granted -= usize::from(!matches!(link.inbound, Inbound::Inbox(_)));
        if let Some(at) = self.rings.iter().position(|inlet| inlet.peer == peer) {
            self.cut_landings.extend(self.rings.remove(at).abandon());
            self.more_events |= !self.cut_landings.is_empty();
        }
        self.blocked.retain(|&blocked| blocked != peer);
        self.domain.close(peer);
    }

    /// Asks for a wake-up on each link that lacked room. Returns the best that any has now.
    fn await_room(&mut self) -> Room {
        let mut best = Room::Full;
        self.blocked.retain(|&peer| {
            let Some(link) = self.links.get_mut(peer) else { return false };
            match link.blocked.map_or(Room::Free, |len| link.await_room(len)) {
                Room::Free => (best, link.blocked) = (Room::Free, None),
                Room::Locked if best == Room::Full => best = Room::Locked,
                _ => {}
            }
            link.blocked.is_some()
        });
        best
    }
}

// SAFETY: an inlet writes to a placement only within its length, and gives its token up, once, when it stops.
// Frames that are sent are copied, so the other loans are the domain's, which keeps the same rules.
unsafe impl Module for ShmModule {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn address(&self) -> Vec<u8> {
        self.connections.name().into()
    }

    fn reaches(&self, peer: &Peer) -> Result<(), Error> {
        connection::name_of(peer).map(drop)
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        self.has_chores = true;
        self.connections.connect(peer);
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.has_chores = true;
        self.forget(peer);
        self.connections.disconnect(peer);
    }

    #[inline]
    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], _hold: bool) -> Sent {
        let Some(link) = self.links.get_mut(peer) else { return Sent::Busy };
        if !link.push_short(header, payload) {
            return self.send_in_full(peer, header, payload);
        }
        if link.bell.may_be_heard() { ring_after_send(&link.bell) } else { Sent::Gone }
    }

    fn send_filled(
        &mut self,
        peer: PeerId,
        header: &Header,
        len: usize,
        fill: &dyn Fn(&mut [u8]),
    ) -> Option<Sent> {
        assert!(len <= self.max_payload, "the payload is longer than the profile allows");
        let is_gone = self.links.get_mut(peer)?.send_filled(header, len, fill)?;
        Some(self.note_send(peer, len, is_gone))
    }

    unsafe fn lend(&mut self, peer: PeerId, header: &Header, payload: &[u8], _: Token) -> Lent {
        let ring_tail = |module: &Self| {
            module.links.get(peer).filter(|link| link.leads_far()).map(|link| link.outlet.tail())
        };
        let (before, sent) = (ring_tail(self), self.send(peer, header, payload, false));
        if before.is_some() && ring_tail(self) > before {
            self.domain.crossover.note_far(payload.len(), Instant::now);
        }
        Lent::Copied(sent)
    }

    fn attend(&mut self, peer: PeerId) {
        self.links.get(peer).inspect(|link| link.bell.ring());
    }

    fn outlet(&self, peer: PeerId) -> Option<Arc<Outlet>> {
        self.links.get(peer).map(|link| link.outlet.clone())
    }

    #[inline]
    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        if ready || self.has_chores || self.inbox.refresh() {
            return self.poll_in_full(sink, ready);
        }
        self.poll_rings(sink)
    }

    fn catch(&mut self, peer: PeerId, longest: usize, take: &mut dyn FnMut(&Header, &[u8]) -> bool) {
        self.catch_from_ring(peer, longest, take);
    }

    fn catch_any(&mut self, take: &mut dyn FnMut(PeerId, &Header, &[u8]) -> bool) {
        if !self.has_chores && !self.inbox.refresh() {
            self.catch_from_rings(take);
        }
    }

    fn share_core(&mut self, stance: Stance) -> Demand {
        self.sleeper.share_core(stance, current_core)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.connections.descriptor()
    }

    fn arm(&mut self) -> Arm {
        let sound = self.sleeper.arm();
        let room = self.await_room();
        if room == Room::Free
            || self.inbox.refresh()
            || self.rings.iter().any(|inlet| inlet.ring.peek().is_some_and(Arrival::is_whole))
            || self.more_events
            || self.connections.has_failures()
            || self.domain.has_work()
        {
            return Arm::Busy;
        }
        let retry = !sound || room == Room::Locked || self.connections.has_stalled();
        Arm::Sleep(retry.then(|| Instant::now() + RETRY))
    }

    fn disarm(&mut self) {
        self.sleeper.disarm();
    }

    fn domain(&mut self) -> Option<&mut dyn MemoryDomain> {
        self.has_chores = true;
        Some(&mut self.domain)
    }

    fn describe(&self, peer: PeerId) -> Option<String> {
        self.domain.describe(peer)
    }

    fn counters(&self) -> Vec<Counter> {
        let copied = &self.domain.transfers.copied;
        let sent = self.links.iter().fold(self.sent, |sent, (_, link)| sent.with(&link.outlet));
        vec![
            Counter::new("frames_sent", sent.frames),
            Counter::new("bytes_sent", sent.bytes),
            Counter::new("frames_received", self.received.frames),
            Counter::new("bytes_received", self.received.bytes),
            Counter::new("rings", self.rings.len() as u64),
            Counter::new("bytes_copied", copied.own),
            Counter::new("bytes_copied_for_peers", copied.for_peers),
            Counter::new("mappings", self.domain.transfers.mappings.len() as u64),
        ]
    }
}
