//! The way from us to one peer: its inbox at first, and then a ring.

use std::sync::Arc;

use rankwire_ptl::{Header, Outlet};

use crate::area::Area;
use crate::inbox::{self, Room, Ticket};
use crate::offer::{Bell, Remote};
use crate::ring::{Consumer, Producer, Shuttles};
use crate::socket::Socket;
use crate::stores::Stores;

/// How the peer's frames reach us.
pub enum Inbound {
    /// Through our inbox, this many so far.
    Inbox(usize),
    /// It has been given a ring, which is not read before its marker arrives.
    Granted(Consumer),
    Ring,
}

pub struct Link {
    ring: Option<Producer>,
    /// A ring that we may use once our marker is in the inbox.
    granted: Option<Producer>,
    /// The writing end of that ring. It has no room before.
    pub outlet: Arc<Outlet>,
    /// The shuttle that came with that ring, and the one with the peer's. They wait here for each other.
    own_shuttle: Option<Area>,
    pub other_shuttle: Option<Area>,
    has_shuttles: bool,
    inbox: inbox::Writer,
    pub bell: Bell,
    /// The length of a payload that found no room.
    pub blocked: Option<usize>,
    pub ticket: Ticket,
    pub socket: Arc<Socket>,
    pub inbound: Inbound,
    /// The longest payload that the peer sends.
    pub max_payload: usize,
}

impl Link {
    pub fn new(ticket: Ticket, socket: Arc<Socket>, remote: Remote) -> Self {
        let Remote { inbox, bell, max_payload, shuttles: has_shuttles, .. } = remote;
        let (inbound, outlet) = (Inbound::Inbox(0), Arc::default());
        Self {
            ring: None,
            granted: None,
            outlet,
            own_shuttle: None,
            other_shuttle: None,
            has_shuttles,
            inbox,
            bell,
            blocked: None,
            ticket,
            socket,
            inbound,
            max_payload,
        }
    }

    /// Whether the peer was found to be on another last-level cache.
    pub fn leads_far(&self) -> bool {
        self.ring.as_ref().is_some_and(|ring| ring.stores.found_far())
    }

    /// Takes a ring from the peer, unless it gave one before.
    pub fn accept_ring(&mut self, ring: Area, shuttle: Area, size: usize, stores: Stores) -> bool {
        let first = self.ring.is_none() && self.granted.is_none();
        if first {
            self.own_shuttle = self.has_shuttles.then_some(shuttle);
            self.granted.insert(Producer::new(ring, size, self.outlet.clone())).stores = stores;
            if let Some(area) = self.bell.waker.decisive_word() {
                // SAFETY: the producer closes the outlet, and is dropped before the bell.
                unsafe { self.outlet.heed(area.word(0)) };
            }
        }
        first
    }

    /// Sets the shuttles up, if we have a ring as the peer has. It uses one only when it reads our ring, so
    /// this is in time.
    pub fn pair_with(&mut self, consumer: &mut Consumer) {
        let Some(producer) = self.ring.as_mut().or(self.granted.as_mut()) else { return };
        let Some((own, other)) = self.own_shuttle.take().zip(self.other_shuttle.take()) else { return };
        // SAFETY: the producer has a clone, and closes the outlet. The module drops the consumer with the link.
        producer.shuttles = Some(unsafe { Shuttles::new(own, other, self.outlet.clone()) });
        consumer.shuttles = producer.shuttles.clone();
    }

    /// Publishes a frame in the quickest way, or declines. The outlet counts it, and the caller rings the bell.
    #[inline(always)]
    pub fn push_short(&mut self, header: &Header, payload: &[u8]) -> bool {
        let fits = payload.len() <= Outlet::LONGEST && self.outlet.has_room();
        if fits {
            // SAFETY: the link is borrowed from its module, and the rest was just checked.
            unsafe { self.outlet.push(header, payload) };
        }
        fits
    }

    pub fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        let sent = match &mut self.ring {
            Some(ring) => ring.push(header, payload),
            None => self.send_without_ring(header, payload),
        };
        if sent {
            self.bell.ring();
        }
        sent
    }

    /// As `send`, for `len` bytes that `fill` makes, unless they would be better copied.
    pub fn send_filled(&mut self, header: &Header, len: usize, fill: &dyn Fn(&mut [u8])) -> Option<bool> {
        let ring = self.ring.as_mut().filter(|ring| !ring.stores.bypass_caches(len))?;
        let sent = ring.push_filled(header, len, fill);
        if sent {
            self.bell.ring();
        }
        Some(sent)
    }

    #[inline(never)]
    fn send_without_ring(&mut self, header: &Header, payload: &[u8]) -> bool {
        match self.granted.take_if(|_| self.inbox.push_switch()) {
            Some(ring) => self.ring.insert(ring).push(header, payload),
            None => self.inbox.push(header, payload),
        }
    }

    /// Asks to be woken when there is room for `len`, and says what there is now.
    pub fn await_room(&mut self, len: usize) -> Room {
        match self.ring.as_mut().map(|ring| ring.await_room(len)) {
            Some(true) => Room::Free,
            Some(false) => Room::Full,
            None => self.inbox.await_room(len),
        }
    }
}
