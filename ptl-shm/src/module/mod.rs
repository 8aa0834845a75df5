//! The module: sending, polling and sleeping.

mod reading;
mod rings;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rankwire_ptl::{
    Arm, Counter, Error, Header, MemoryDomain, Module, Peer, PeerId, PeerMap, Profile, Sent, Sink, Site,
    Token, Turn,
};

use crate::connection::{self, Connections, Event};
use crate::domain::Domain;
use crate::inbox::{self, Room, Ticket};
use crate::inlet::Inlet;
use crate::limits::{Limits, NAME, RESOURCE};
use crate::link::Link;
use crate::offer::{Bell, Local, Notice, Remote, random};
use crate::partner::Partner;
use crate::reach;
use crate::record::{Control, Label};
use crate::ring::SHORTEST_PIECE;
use crate::segment::Segment;
use crate::sleep::Sleeper;
use crate::socket::Socket;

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
}

pub struct ShmModule {
    links: PeerMap<Link>,
    inbox: inbox::Reader,
    /// The rings that peers have switched to.
    rings: Vec<Inlet>,
    /// Placements that the end of their link cut short, and that are yet to be reported.
    cut_landings: Vec<Token>,
    /// The ring that the next turn starts with, so that a turn that stops early starves none.
    next_ring: usize,
    rings_lent: usize,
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

/// Out of line, so that the quickest send has no registers to save.
#[inline(never)]
fn ring_after_send(bell: &Bell) -> Sent {
    bell.ring();
    std::hint::black_box(Sent::Gone)
}

impl ShmModule {
    pub fn open(limits: Limits, site: &Site) -> io::Result<Self> {
        let mut profile = Profile::new(NAME, RESOURCE, PRIORITY);
        (profile.eager_limit, profile.frag_size) = (limits.eager_limit, limits.frag_size);
        let max_payload = profile.max_payload();
        make_room_for_links(site.local_size);
        if let Some(agent) = site.agent_pid.filter(|_| limits.single_copy) {
            reach::admit_descendants_of(agent);
        }
        let file = Segment::create(limits.inbox_size, limits.has_core)?;
        let segment = Segment::map(&file, limits.inbox_size)?;
        let local = Local::new(file, limits.inbox_size, max_payload, limits.single_copy)?;
        Ok(Self {
            links: PeerMap::default(),
            inbox: inbox::Reader::new(segment.inbox, limits.inbox_size),
            rings: Vec::new(),
            cut_landings: Vec::new(),
            next_ring: 0,
            rings_lent: 0,
            sleeper: Sleeper::new(segment.sleep, limits.has_core),
            blocked: Vec::new(),
            sent: Traffic::default(),
            received: Traffic::default(),
            more_events: false,
            has_chores: true,
            tickets: Vec::new(),
            max_payload,
            limits,
            profile,
            domain: Domain::new(segment.tables, limits, random()? as u32),
            connections: Connections::new(local, site)?,
        })
    }

    /// Has `push` publish a frame with `len` bytes of payload.
    #[inline(always)]
    fn send_with(&mut self, peer: PeerId, len: usize, push: impl FnOnce(&mut Link) -> bool) -> Sent {
        assert!(len <= self.max_payload, "the payload is longer than the profile allows");
        let Some(link) = self.links.get_mut(peer) else { return Sent::Busy };
        if push(link) {
            link.bell.ring();
            self.sent.count(len);
            return Sent::Gone;
        } else if link.blocked.replace(len).is_none() {
            self.blocked.push(peer);
        }
        Sent::Busy
    }

    #[inline(never)]
    fn send_in_full(&mut self, peer: PeerId, header: &Header, payload: &[u8], in_burst: bool) -> Sent {
        // In a burst the reader has earlier frames to copy, so showing this one in pieces would only move lines.
        if in_burst
            && payload.len() > SHORTEST_PIECE
            && let Some(sent) =
                self.send_filled(peer, header, payload.len(), &|to| to.copy_from_slice(payload))
        {
            return sent;
        }
        self.send_with(peer, payload.len(), |link| link.push(Label::of(payload.len()), header, payload))
    }

    #[inline(never)]
    fn poll_in_full(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        let (before, mut moved) = (self.received.frames, self.inbox.refresh());
        if moved {
            self.read_inbox(sink, false);
        }
        moved |= self.read_rings(sink);
        if ready || self.more_events || self.connections.is_pending() {
            moved |= self.serve_sockets(sink);
        }
        // A frame may need an answer that the peer waits for, or start more reads, so it goes before copying. It
        // does not when `ready` is set, so that a flood cannot starve the copies.
        if self.domain.is_active() && (self.received.frames == before || ready) {
            moved |= self.domain.poll(sink, |peer, request: Control, wakes| {
                if let Some(link) = self.links.get_mut(peer)
                    && link.push(Label::CONTROL, &request.header(), &[])
                    && wakes
                {
                    link.bell.ring();
                }
            });
        }
        self.has_chores = self.more_events || self.connections.is_pending() || self.domain.is_active();
        Turn { moved, pending: self.has_chores }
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
                    Event::Notice(peer, Notice::Ring(file, size)) => self.accept_ring(peer, &file, size),
                    Event::Notice(peer, Notice::Recall) => {
                        self.links.get_mut(peer).into_iter().for_each(|link| link.switch_to(None));
                    }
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
        if remote.reach == reach::DENIED {
            let _ = Notice::Denied.send(&socket);
        }
        self.domain.add(peer, ticket, Partner::new(peer, socket.clone(), &remote));
        self.links.insert(peer, Link::new(ticket, socket, remote));
        sink.up(peer);
    }

    /// The peer has hung up or died: delivers all that it published, and frees its ticket.
    fn end(&mut self, ticket: Ticket, sink: &mut dyn Sink) {
        self.inbox.refresh();
        self.read_inbox(sink, true);
        self.inbox.evict(ticket);
        self.release_inbox();
        if let Some(peer) = self.connections.peer(ticket) {
            self.on_leave_ring(peer, sink);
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
        self.free_ring(peer);
        self.links.remove(peer);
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
    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent {
        let Some(link) = self.links.get_mut(peer) else { return Sent::Busy };
        let label = Label::of(payload.len());
        if !link.ring.as_mut().is_some_and(|ring| ring.push_inline(label, header, payload)) {
            return self.send_in_full(peer, header, payload, hold);
        }
        self.sent.count(payload.len());
        if link.bell.may_be_heard() { ring_after_send(&link.bell) } else { Sent::Gone }
    }

    fn send_filled(
        &mut self,
        peer: PeerId,
        header: &Header,
        len: usize,
        fill: &dyn Fn(&mut [u8]),
    ) -> Option<Sent> {
        self.links.get(peer)?.ring.as_ref()?;
        let push =
            |link: &mut Link| link.ring.as_mut().is_some_and(|ring| ring.push_filled(header, len, fill));
        Some(self.send_with(peer, len, push))
    }

    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        if ready || self.has_chores || self.inbox.refresh() {
            return self.poll_in_full(sink, ready);
        }
        Turn { moved: self.read_rings(sink), pending: self.has_chores }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.connections.descriptor()
    }

    fn arm(&mut self) -> Arm {
        let settled = self.sleeper.arm();
        let room = self.await_room();
        if room == Room::Free
            || self.inbox.refresh()
            || self.rings.iter().any(|inlet| inlet.ring.peek().is_some_and(Label::is_finished))
            || self.more_events
            || self.connections.has_failures()
            || self.domain.has_work()
        {
            return Arm::Busy;
        }
        let retry = room == Room::Locked || self.connections.has_stalled();
        Arm::Sleep(settled.or_else(|| retry.then(|| Instant::now() + RETRY)))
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
        vec![
            Counter::new("frames_sent", self.sent.frames),
            Counter::new("bytes_sent", self.sent.bytes),
            Counter::new("frames_received", self.received.frames),
            Counter::new("bytes_received", self.received.bytes),
            Counter::level("rings", self.rings.len() as u64),
            Counter::new("bytes_copied", self.domain.transfers.bytes_copied),
            Counter::new("bytes_copied_for_peers", self.domain.bytes_copied_for_peers),
        ]
    }
}
