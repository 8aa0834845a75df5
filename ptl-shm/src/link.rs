//! The way from us to one peer: its inbox at first, and then a ring.

use std::sync::Arc;

use rankwire_ptl::{Header, Outlet};

use crate::area::Area;
use crate::inbox::{self, Room, Ticket};
use crate::offer::Bell;
use crate::ring::{Consumer, Producer};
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
    pub fn new(
        ticket: Ticket,
        socket: Arc<Socket>,
        inbox: inbox::Writer,
        bell: Bell,
        max_payload: usize,
    ) -> Self {
        let (inbound, outlet) = (Inbound::Inbox(0), Arc::default());
        Self {
            ring: None,
            granted: None,
            outlet,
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
    pub fn accept_ring(&mut self, ring: Area, size: usize, stores: Stores) -> bool {
        let first = self.ring.is_none() && self.granted.is_none();
        if first {
            self.granted.insert(Producer::new(ring, size, self.outlet.clone())).stores = stores;
            if let Some(area) = self.bell.waker.decisive_word() {
                // SAFETY: the producer closes the outlet, and is dropped before the bell.
                unsafe { self.outlet.heed(area.word(0)) };
            }
        }
        first
    }

    /// Publishes a frame in the quickest way, or declines. The caller rings the bell.
    #[inline(always)]
    pub fn push_short(&mut self, header: &Header, payload: &[u8]) -> bool {
        self.ring.as_mut().is_some_and(
            #[inline(always)]
            |ring| ring.push_short(header, payload),
        )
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

    #[inline(never)]
    fn send_without_ring(&mut self, header: &Header, payload: &[u8]) -> bool {
        match self.granted.take_if(|_| self.inbox.push_switch()) {
            Some(ring) => self.ring.insert(ring).push(header, payload),
            None => self.inbox.push(header, payload),
        }
    }

    /// A frame has come, and an answer is likely. Its line can travel while the wait returns.
    #[inline(always)]
    pub fn expect_send(&self) {
        if let Some((area, offset)) = self.ring.as_ref().map(Producer::next_place) {
            area.prefetch_to_write(offset);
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
