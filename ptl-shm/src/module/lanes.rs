//! Moving a busy sender from the inbox to a ring of its own.

use std::fs::File;

use rankwire_ptl::PeerId;

use super::ShmModule;
use crate::area;
use crate::inbox::Ticket;
use crate::inlet::Inlet;
use crate::link::{Inbound, Link};
use crate::offer::Notice;
use crate::ring::{self, Consumer};
use crate::segment::Lane;

impl ShmModule {
    /// Gives the peer a ring if one is left. Should that fail, the peer earns another try.
    #[cold]
    pub(super) fn grant_ring(&mut self, peer: PeerId) {
        let Some(link @ Link { inbound: Inbound::Inbox(_), .. }) = self.links.get_mut(peer) else { return };
        link.inbound = Inbound::Inbox(0);
        if self.rings_granted >= self.limits.rings {
            return;
        }
        let size = ring::size_for(self.limits.ring_size, link.max_payload);
        let granted = area::create(Lane::file_len(size)).and_then(|file| {
            let lane = Lane::map(&file, size, link.max_payload, self.limits.populate)?;
            Notice::Lane(file, size).send(&link.socket).map(|()| lane)
        });
        if let Ok(lane) = granted {
            self.rings_granted += 1;
            link.inbound = Inbound::Granted(Consumer::new(lane.ring, size));
            link.other_shuttle = Some(lane.shuttle);
            self.connections.watch_process(link.ticket);
            self.domain.ask_through(peer, lane.claims);
        }
    }

    pub(super) fn accept_ring(&mut self, peer: PeerId, file: &File, size: usize) {
        if let Ok(lane) = Lane::map(file, size, self.max_payload, self.limits.populate)
            && self
                .links
                .get_mut(peer)
                .is_some_and(|link| link.accept_ring(lane.ring, lane.shuttle, size, self.limits.stores))
        {
            self.domain.help_through(peer, lane.claims);
            self.pair_rings(peer);
        }
    }

    fn pair_rings(&mut self, peer: PeerId) {
        let inlet = self.rings.iter_mut().find(|inlet| inlet.peer == peer);
        if let Some((link, inlet)) = self.links.get_mut(peer).zip(inlet) {
            link.pair_with(&mut inlet.ring);
        }
    }

    pub(super) fn switch_to_ring(&mut self, ticket: Ticket) {
        let Some(peer) = self.connections.peer(ticket) else { return };
        let Some(link) = self.links.get_mut(peer) else { return };
        match std::mem::replace(&mut link.inbound, Inbound::Ring) {
            Inbound::Granted(ring) => self.rings.push(Inlet::new(peer, ring)),
            other => link.inbound = other,
        }
        self.pair_rings(peer);
    }
}
