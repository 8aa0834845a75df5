//! Handing what lies in the rings and the inbox to the sink.

use rankwire_ptl::{Header, PeerId, Sink, Turn};

use super::{ShmModule, Traffic};
use crate::connection::Event;
use crate::inbox::{Entry, Ticket};
use crate::inlet::{Inlet, Taken};
use crate::link::{Inbound, Link};
use crate::ring::{Arrival, Consumer};
use crate::sleep::Sleeper;

/// The most frames that one turn takes from one ring.
const BATCH: usize = 256;

impl ShmModule {
    /// The ring whose turn it is among those that have a frame, and that frame.
    #[inline(always)]
    fn next_arrival(&self) -> Option<(usize, Arrival)> {
        let (count, mut index) = (self.rings.len(), self.first_ring);
        for _ in 0..count {
            if index >= count {
                index = 0;
            }
            if let Some(first) = self.rings[index].ring.peek() {
                return Some((index, first));
            }
            index += 1;
        }
        None
    }

    /// A turn that has only rings to read.
    #[inline(always)]
    pub(super) fn poll_rings(&mut self, sink: &mut dyn Sink) -> Turn {
        match self.next_arrival() {
            None => Turn::default(),
            Some((index, first)) if first.is_whole() && !self.rings[index].is_landing() => {
                self.read_one_ring(sink, index, first)
            }
            Some(_) => self.finish_turn(sink, self.received.frames),
        }
    }

    #[inline(always)]
    pub(super) fn catch_from_ring(
        &mut self,
        peer: PeerId,
        longest: usize,
        take: &mut dyn FnMut(&Header, &[u8]) -> bool,
    ) {
        let inlet = self.rings.iter_mut().find(|inlet| inlet.peer == peer && !inlet.is_landing());
        let Some((Inlet { ring, .. }, link)) = inlet.zip(self.links.get(peer)) else { return };
        if let Some(arrival) = ring.await_frame(longest)
            && arrival.is_whole()
            && ring.show(arrival, take)
        {
            Self::end_catch(ring, link, arrival, &mut self.received, &mut self.sleeper);
        }
    }

    #[inline(always)]
    pub(super) fn catch_from_rings(&mut self, take: &mut dyn FnMut(PeerId, &Header, &[u8]) -> bool) {
        let Some((index, arrival)) = self.next_arrival().filter(|(_, arrival)| arrival.is_whole()) else {
            return;
        };
        let inlet = &mut self.rings[index];
        if let Some(link) = self.links.get(inlet.peer).filter(|_| !inlet.is_landing())
            && inlet.ring.show(arrival, |header, payload| take(inlet.peer, header, payload))
        {
            self.first_ring = index + 1;
            Self::end_catch(&mut inlet.ring, link, arrival, &mut self.received, &mut self.sleeper);
        }
    }

    #[inline(always)]
    fn end_catch(
        ring: &mut Consumer,
        link: &Link,
        arrival: Arrival,
        received: &mut Traffic,
        sleeper: &mut Sleeper,
    ) {
        ring.move_past(arrival);
        link.outlet.expect_push();
        received.count(arrival.len());
        sleeper.received(1);
        if ring.release() {
            link.bell.ring();
        }
    }

    /// The commonest turn that moves anything: a ring's next frame is whole, and it is all that the sink wants.
    #[inline(never)]
    fn read_one_ring(&mut self, sink: &mut dyn Sink, index: usize, first: Arrival) -> Turn {
        let Inlet { peer, ref mut ring, .. } = self.rings[index];
        let (before, link) = (self.received.frames, self.links.get(peer));
        let deliver = |header: &Header, payload: &[u8]| {
            self.received.count(payload.len());
            sink.frame(peer, header, payload)
        };
        let mut wants_more = ring.pop(first, deliver);
        if wants_more {
            wants_more = Self::read_runs(ring, peer, &mut self.received, sink);
        } else {
            link.inspect(|link| link.outlet.expect_push());
        }
        if ring.release() {
            link.inspect(|link| link.bell.ring());
        }
        self.first_ring = index + 1;
        if wants_more && (!first.is_short() || self.rings.len() > 1) {
            return self.finish_turn(sink, before);
        }
        self.sleeper.received((self.received.frames - before) as usize);
        Turn { moved: true, pending: false }
    }

    /// The rest of a turn that has only rings to read.
    #[inline(never)]
    pub(super) fn finish_turn(&mut self, sink: &mut dyn Sink, before: u64) -> Turn {
        let moved = self.read_rings(sink);
        let frames = (self.received.frames - before) as usize;
        self.sleeper.received(frames);
        Turn { moved: moved || frames != 0, pending: false }
    }

    /// Returns whether the sink wants more.
    #[inline(never)]
    fn read_runs(ring: &mut Consumer, peer: PeerId, received: &mut Traffic, sink: &mut dyn Sink) -> bool {
        let end = received.frames + BATCH as u64;
        while received.frames < end {
            let deliver = |frames: &[(Header, &[u8])], bytes: usize| {
                received.frames += frames.len() as u64;
                received.bytes += bytes as u64;
                sink.frames(peer, frames)
            };
            match ring.pop_run(deliver) {
                Some(true) => {}
                wants_more => return wants_more.is_none(),
            }
        }
        true
    }

    /// Returns whether anything came.
    #[inline]
    fn read_rings(&mut self, sink: &mut dyn Sink) -> bool {
        let count = self.rings.len();
        let (mut index, mut moved) = (self.first_ring, false);
        for _ in 0..count {
            if index >= count {
                index = 0;
            }
            let inlet = &mut self.rings[index];
            index += 1;
            let mut left = BATCH;
            while left != 0
                && let Some(Taken { frames, bytes, is_enough }) = inlet.read(sink)
            {
                moved = true;
                let link = self.links.get(inlet.peer);
                link.inspect(|link| link.outlet.expect_push());
                left -= frames;
                self.received.frames += frames as u64;
                self.received.bytes += bytes as u64;
                if inlet.ring.release() {
                    link.inspect(|link| link.bell.ring());
                }
                if is_enough {
                    self.first_ring = index;
                    return true;
                }
            }
        }
        moved
    }

    /// Delivers what the inbox's last `refresh` noted: all of it, or until the sink has enough.
    #[inline(never)]
    pub(super) fn read_inbox(&mut self, sink: &mut dyn Sink, all: bool) {
        while let Some(entry) = self.inbox.peek() {
            match entry {
                Entry::Frame(ticket, len) => {
                    let Some(peer) = self.sender(ticket, sink) else {
                        self.inbox.pop(len, |_, _| ());
                        continue;
                    };
                    let wants_more = self.inbox.pop(len, |header, payload| sink.frame(peer, header, payload));
                    self.received.count(len);
                    if let Some(Link { inbound: Inbound::Inbox(frames), .. }) = self.links.get_mut(peer) {
                        *frames += 1;
                        if *frames >= self.limits.ring_after {
                            self.grant_ring(peer);
                        }
                    }
                    if !wants_more && !all {
                        break;
                    }
                }
                Entry::Switch(ticket) => {
                    self.inbox.pop(0, |_, _| ());
                    self.switch_to_ring(ticket);
                }
                Entry::Corrupt => self.fail_all(sink),
            }
        }
        if let Some(waiters) = self.inbox.release() {
            for (_, link) in self.links.iter().filter(|(_, link)| waiters.contains(link.ticket)) {
                link.bell.ring();
            }
        }
    }

    /// The peer behind a ticket in the inbox, unless we have hung up on it.
    fn sender(&mut self, ticket: Ticket, sink: &mut dyn Sink) -> Option<PeerId> {
        if self.connections.awaits_offer(ticket)
            && let Some(Event::Up(peer, socket, remote)) = self.connections.advance(ticket)
        {
            self.bring_up(peer, ticket, socket, *remote, sink);
        }
        self.connections.peer(ticket)
    }
}
