//! A peer as the memory domain sees it.

use std::sync::Arc;

use rankwire_ptl::PeerId;

use crate::inbox::Ticket;
use crate::offer::{Bell, Remote};
use crate::reach::Reach;
use crate::segment::Tables;
use crate::socket::Socket;

pub struct Partner {
    /// `None` once the link is down. The partner stays until the peer has hung up too.
    pub peer: Option<PeerId>,
    pub socket: Arc<Socket>,
    pub bell: Bell,
    pub tables: Tables,
    pub reach: Reach,
    /// Whether the peer has said that it cannot reach our memory.
    pub denied: bool,
}

impl Partner {
    pub fn new(peer: PeerId, socket: Arc<Socket>, remote: &Remote) -> Self {
        let (bell, tables) = (remote.bell.clone(), remote.tables.clone());
        Self { peer: Some(peer), socket, bell, tables, reach: remote.reach, denied: false }
    }
}

/// Every partner, by the ticket that we gave it.
#[derive(Default)]
pub struct Partners(Vec<Option<Partner>>);

impl Partners {
    pub fn get(&self, ticket: Ticket) -> Option<&Partner> {
        self.0.get(ticket.0 as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Partner> {
        self.0.get_mut(ticket.0 as usize)?.as_mut()
    }

    pub fn set(&mut self, ticket: Ticket, partner: Option<Partner>) {
        let index = ticket.0 as usize;
        if index >= self.0.len() {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index] = partner;
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partner> {
        self.0.iter().flatten()
    }
}
