//! Lending rings to busy senders, and taking them back from quiet ones.

use std::fs::File;
use std::time::Instant;

use rankwire_ptl::{PeerId, Sink};

use super::ShmModule;
use crate::area;
use crate::inlet::Inlet;
use crate::link::Inbound;
use crate::offer::Notice;
use crate::ring::{self, Consumer, Layout, Producer};
use crate::segment::map_ring;

impl ShmModule {
    /// Counts a frame in the inbox, and gives its sender a ring when it is due one. Should that fail, the
    /// sender earns another try.
    pub(super) fn count_towards_ring(&mut self, peer: PeerId) {
        let Some(link) = self.links.get_mut(peer) else { return };
        let Inbound::Inbox(frames) = &mut link.inbound else { return };
        *frames = (*frames + 1) % self.limits.ring_after;
        if *frames != 0 {
            return;
        } else if self.rings_lent >= self.limits.rings {
            return self.recall_quiet_ring();
        }
        let size = ring::size_for(self.limits.ring_size, link.max_payload);
        let granted = area::create(Layout::new(size).footprint()).and_then(|file| {
            let area = map_ring(&file, size, link.max_payload, self.limits.has_core)?;
            Notice::Ring(file, size).send(&link.socket).map(|()| area)
        });
        if let Ok(area) = granted {
            self.rings_lent += 1;
            link.inbound = Inbound::Granted(Consumer::new(area, size));
            self.connections.watch_process(link.ticket);
        }
    }

    fn recall_quiet_ring(&mut self) {
        let (now, time) = (Instant::now(), self.limits.ring_idle);
        let quiet =
            self.rings.iter_mut().find_map(|inlet| inlet.has_gone_quiet(now, time).then_some(inlet.peer));
        if let Some(link) = quiet.and_then(|peer| self.links.get(peer)) {
            // If the peer does not hear, it keeps the ring.
            let _ = Notice::Recall.send(&link.socket);
        }
    }

    /// Takes the ring that a peer lends us. With one that cannot be mapped, the link keeps to the inbox.
    pub(super) fn accept_ring(&mut self, peer: PeerId, file: &File, size: usize) {
        let Some(link) = self.links.get_mut(peer).filter(|link| link.ring.is_none()) else { return };
        if let Ok(area) = map_ring(file, size, self.max_payload, self.limits.has_core) {
            link.switch_to(Some(Producer::new(area, size)));
        }
    }

    pub(super) fn on_enter_ring(&mut self, peer: PeerId) {
        let Some(link) = self.links.get_mut(peer) else { return };
        match std::mem::replace(&mut link.inbound, Inbound::Ring) {
            Inbound::Granted(ring) => self.rings.push(Inlet::new(peer, ring, link.bell.clone())),
            other => link.inbound = other,
        }
    }

    /// Delivers what is left in a ring whose sender writes no more, and frees it.
    pub(super) fn on_leave_ring(&mut self, peer: PeerId, sink: &mut dyn Sink) {
        if let Some(index) = self.rings.iter().position(|inlet| inlet.peer == peer) {
            for _ in 0..self.rings[index].ring.capacity() {
                if self.read_ring(index, sink).is_none() {
                    break;
                }
            }
        }
        self.free_ring(peer);
    }

    pub(super) fn free_ring(&mut self, peer: PeerId) {
        let inbound =
            self.links.get_mut(peer).map(|link| std::mem::replace(&mut link.inbound, Inbound::Inbox(0)));
        self.rings_lent -= usize::from(matches!(inbound, Some(Inbound::Granted(_) | Inbound::Ring)));
        if let Some(index) = self.rings.iter().position(|inlet| inlet.peer == peer) {
            self.cut_landings.extend(self.rings.remove(index).abandon());
            self.more_events |= !self.cut_landings.is_empty();
        }
    }
}
