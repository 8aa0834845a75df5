//! A turn, and the sleep between turns.

use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rankwire_connect::Event;
use rankwire_ptl::{Arm, PeerId, Sink, Turn};

use super::Transport;
use super::frames::post_backlog;
use super::transfers::Report;

/// How often links are looked over for acknowledgements that found no frame to ride on, and stalls.
const TICK: Duration = Duration::from_millis(1);
/// A spinning caller reads the clock once in this many turns.
const TURNS_PER_CLOCK: u32 = 256;
/// A link that ends is kept until this many turns have found no completion. Layered providers take
/// several to pass one up.
const DRAIN_TURNS: u32 = 8;
/// Under steady traffic from others, it is kept until the queue must have been through its frames.
const DRAIN_LIMIT: u32 = 1024;
/// The bounds of a sleep that the provider may not end. It lasts a quarter of the quiet before it.
const NAP: (Duration, Duration) = (Duration::from_micros(100), Duration::from_millis(50));

fn borrow(descriptor: RawFd) -> BorrowedFd<'static> {
    // SAFETY: it is one of the provider's, which gets no turn from the start of a sleep to its end.
    unsafe { BorrowedFd::borrow_raw(descriptor) }
}

impl Drop for Transport {
    fn drop(&mut self) {
        // `ofi_rxm` can crash when it is closed with a step of its own protocols still to take.
        let mut drained = 0;
        while drained < DRAIN_LIMIT && self.port.check().is_ok() {
            drained += if self.domain.completions.next().is_some() { 1 } else { DRAIN_LIMIT / DRAIN_TURNS };
        }
    }
}

impl Transport {
    #[inline]
    pub(super) fn turn(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        let mut moved = self.report(sink);
        if !self.unposted.is_empty() {
            self.post_receives();
        }
        let completed = self.port.check().is_ok() && self.take_completions(sink);
        self.pace.turns = self.pace.turns.wrapping_add(1);
        let ticked = (ready || self.pace.turns.is_multiple_of(TURNS_PER_CLOCK)) && self.tick(sink);
        if ready || ticked || self.pace.expectant {
            moved |= self.attend(sink);
        }
        moved |= completed | self.tend(completed, sink) | self.report(sink);
        if moved {
            self.pace.quiet_since = None;
        }
        Turn { moved, pending: self.is_pending() }
    }

    #[inline]
    fn is_pending(&self) -> bool {
        !self.active.is_empty() || self.rma.has_transfers() || self.connector.is_busy()
    }

    #[inline]
    fn report(&mut self, sink: &mut dyn Sink) -> bool {
        let any = !self.reports.is_empty();
        while let Some(Report(token, result)) = self.reports.pop_front() {
            sink.returned(token, result);
        }
        any
    }

    /// Looks the links over if it is time, and says whether it was.
    fn tick(&mut self, sink: &mut dyn Sink) -> bool {
        let now = Instant::now();
        if self.pace.last_tick.is_some_and(|last| now - last < TICK) {
            return false;
        }
        self.pace.last_tick = Some(now);
        let wake = !self.domain.completions.can_wake();
        for peer in &self.active {
            let Some(link) = self.links.get_mut(*peer) else { continue };
            if !link.advanced {
                link.announce(wake);
            }
            link.watch(now, self.limits.timeout);
        }
        if self.rma.oldest_orphan().is_some_and(|since| now - since > self.limits.timeout) {
            self.give_up(sink);
        }
        true
    }

    /// Serves the side channels and the event queue.
    fn attend(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = self.connector.poll();
        while let Some(event) = self.connector.next_event() {
            moved = true;
            match event {
                Event::Up(connection) => self.admit(*connection, sink),
                Event::Failed(peer, cause) => sink.failed(peer, (*cause).into()),
                Event::Link(peer, _) => self.hear(peer, sink),
                Event::Other(_) | Event::Again(..) | Event::Lost(..) => {}
            }
        }
        self.take_events() | moved
    }

    /// Moves the work of each link on, and says whether any did move.
    #[inline]
    fn tend(&mut self, completed: bool, sink: &mut dyn Sink) -> bool {
        let (mut moved, mut index) = (false, 0);
        self.pace.expectant = self.connector.is_busy();
        while let Some(&peer) = self.active.get(index) {
            let link = self.links.get_mut(peer).expect("a listed link exists");
            if !link.has_work() {
                link.rest();
                self.active.swap_remove(index);
                continue;
            }
            if link.ending.is_some() {
                moved = true;
                index += usize::from(!self.drain(peer, completed, sink));
                continue;
            }
            self.pace.expectant |= link.window.is_full() || !link.is_up;
            if link.window.ack_is_due() {
                link.announce(false);
            }
            if !link.backlog.is_empty() {
                moved |= post_backlog(link, &self.port, &self.lanes);
            } else if !link.transfers.is_empty() {
                moved |= self.post_pieces(peer);
            }
            index += 1;
        }
        moved
    }

    /// Counts a turn of a link that ends, and says whether it has now.
    #[cold]
    fn drain(&mut self, peer: PeerId, completed: bool, sink: &mut dyn Sink) -> bool {
        let Some(link) = self.links.get_mut(peer) else { return true };
        link.drained += if completed { 1 } else { DRAIN_LIMIT / DRAIN_TURNS };
        let Some(cause) = link.ending.take_if(|_| link.drained >= DRAIN_LIMIT) else { return false };
        self.fail(peer, cause, sink);
        true
    }

    pub(super) fn prepare_sleep(&mut self) -> Arm {
        if self.port.check().is_err() {
            return if self.reports.is_empty() { Arm::Sleep(None) } else { Arm::Busy };
        }
        self.post_receives();
        let waitable = self.domain.completions.can_wake();
        let mut busy = !self.reports.is_empty() || !self.domain.may_sleep();
        for peer in &self.active {
            let Some(link) = self.links.get_mut(*peer) else { continue };
            busy |= link.ending.is_some();
            if !busy {
                link.announce(!waitable);
            }
        }
        if busy {
            return Arm::Busy;
        }
        // The provider's descriptors are in the set only now: they stay readable between sleeps, and
        // each packet would pay for waking a second epoll.
        let descriptors = self.domain.descriptors();
        let watch = |fd: &RawFd| self.connector.reactor.watch(borrow(*fd)).is_ok();
        let watched = descriptors.as_ref().is_some_and(|descriptors| descriptors.iter().all(watch));
        self.pace.armed = Some(descriptors.unwrap_or_default());
        // Providers retransmit, connect and serve remote reads on timers that no descriptor shows.
        let timed = self.is_pending() || self.rma.has_regions() || !self.unposted.is_empty();
        if !timed && (watched || self.links.iter().next().is_none()) {
            return Arm::Sleep(None);
        }
        let now = Instant::now();
        let quiet = now - *self.pace.quiet_since.get_or_insert(now);
        Arm::Sleep(Some(now + (quiet / 4).clamp(NAP.0, NAP.1)))
    }

    pub(super) fn end_sleep(&mut self) {
        if let Some(descriptors) = self.pace.armed.take() {
            for descriptor in descriptors {
                let _ = self.connector.reactor.deregister(borrow(descriptor));
            }
            // What woke us may have been an event, which no longer shows on the descriptor.
            self.pace.expectant = true;
        }
    }
}
