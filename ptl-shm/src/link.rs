//! The way from us to one peer: its inbox, or a ring while it lends us one.

use std::sync::Arc;

use rankwire_ptl::Header;

use crate::inbox::{self, Room, Ticket};
use crate::offer::{Bell, Remote};
use crate::record::{Control, Label};
use crate::ring::{Consumer, Producer};
use crate::socket::Socket;

/// How the peer's frames reach us.
pub enum Inbound {
    /// Through our inbox, this many since it last was due a ring.
    Inbox(usize),
    /// It has been given a ring, which is not read before it says that it has entered it.
    Granted(Consumer),
    Ring,
}

pub struct Link {
    pub ring: Option<Producer>,
    /// What `ring` is to be, once the inbox has room for word of that.
    next_ring: Option<Option<Producer>>,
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
        let (Remote { inbox, bell, max_payload, .. }, inbound) = (remote, Inbound::Inbox(0));
        Self { ring: None, next_ring: None, inbox, bell, blocked: None, ticket, socket, inbound, max_payload }
    }

    /// Moves to a ring, or with `None` back to the inbox.
    pub fn switch_to(&mut self, ring: Option<Producer>) {
        self.next_ring = Some(ring);
        self.try_switch();
    }

    #[cold]
    fn try_switch(&mut self) {
        let announce = |ring: &mut Option<Producer>| {
            let control = if ring.is_some() { Control::EnterRing } else { Control::LeaveRing };
            self.inbox.push(Label::CONTROL, &control.header(), &[])
        };
        if let Some(ring) = self.next_ring.take_if(announce) {
            self.ring = ring;
            self.bell.ring();
        }
    }

    /// Publishes a frame if there is room. The caller rings the bell.
    pub fn push(&mut self, label: Label, header: &Header, payload: &[u8]) -> bool {
        if self.next_ring.is_some() {
            self.try_switch();
        }
        match &mut self.ring {
            Some(ring) => ring.push(label, header, payload),
            None => self.inbox.push(label, header, payload),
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
