//! Handing what lies in the rings and the inbox to the sink.

use rankwire_ptl::{PeerId, Sink};

use super::ShmModule;
use crate::connection::Event;
use crate::inbox::{Corrupt, Ticket};
use crate::inlet::Taken;
use crate::record::{Control, Label};

/// The most frames that one turn takes from one ring.
const BATCH: usize = 256;

impl ShmModule {
    /// Reads each ring in turn, until the sink has enough. Returns whether anything came.
    #[inline(always)]
    pub(super) fn read_rings(&mut self, sink: &mut dyn Sink) -> bool {
        let (count, mut moved) = (self.rings.len(), false);
        for _ in 0..count {
            let index = if self.next_ring < count { self.next_ring } else { 0 };
            self.next_ring = index + 1;
            match self.read_ring(index, sink) {
                None => {}
                Some(true) => moved = true,
                Some(false) => return true,
            }
        }
        moved
    }

    /// Delivers a ring's frames. If anything came, says whether the sink wants more.
    #[inline(always)]
    pub(super) fn read_ring(&mut self, index: usize, sink: &mut dyn Sink) -> Option<bool> {
        let inlet = self.rings.get_mut(index)?;
        let mut wants_more = None;
        for _ in 0..BATCH {
            match inlet.read(sink) {
                None => break,
                Some(Taken::Frame(len, more)) => {
                    self.received.count(len);
                    wants_more = Some(more);
                }
                Some(Taken::Control(Some(Control::Help(slot, serial)))) => {
                    self.domain.note_request(inlet.peer, slot, serial);
                    (self.has_chores, wants_more) = (true, Some(true));
                }
                Some(Taken::Piece | Taken::Control(_)) => wants_more = Some(true),
            }
            if inlet.ring.owes_room() {
                self.sleeper.unfence();
                if inlet.ring.release() {
                    inlet.bell.ring();
                }
            }
            if wants_more == Some(false) {
                break;
            }
        }
        wants_more
    }

    /// Delivers what the inbox's last `refresh` noted: all of it, or until the sink has enough.
    #[inline(never)]
    pub(super) fn read_inbox(&mut self, sink: &mut dyn Sink, all: bool) {
        loop {
            let entry = match self.inbox.take() {
                Ok(Some(entry)) => entry,
                Ok(None) => break,
                Err(Corrupt) => break self.fail_all(sink),
            };
            let Some(peer) = self.sender(entry.ticket, sink) else { continue };
            if entry.label == Label::CONTROL {
                match self.inbox.show(entry, |header, _| Control::parse(header)) {
                    Some(Control::EnterRing) => self.on_enter_ring(peer),
                    Some(Control::LeaveRing) => self.on_leave_ring(peer, sink),
                    Some(Control::Help(slot, serial)) => self.domain.note_request(peer, slot, serial),
                    None => {}
                }
                continue;
            }
            let wants_more = self.inbox.show(entry, |header, payload| sink.frame(peer, header, payload));
            self.received.count(entry.label.len());
            self.count_towards_ring(peer);
            if !wants_more && !all {
                break;
            }
        }
        self.release_inbox();
    }

    pub(super) fn release_inbox(&mut self) {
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
