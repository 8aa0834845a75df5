//! A run's sends and receives. The unsafe functions need what [`Run::advance`] does.

use rankwire_p2p::{Buffer, Request};

use super::{Pending, Purpose, Run, Stall, Work};
use crate::memory::Part;
use crate::schedule::{Peer, Side, Span, Then, Way};
use crate::slots::{Label, Need, Slots};
use crate::{fault, tag};

impl Run {
    /// The slots, for a run that has its turn. The result must not outlive the step.
    #[inline(always)]
    pub(super) unsafe fn slots<'a>(work: &Work<'a>) -> &'a mut Slots {
        // SAFETY: the caller's promise.
        unsafe { &mut *work.turns.expect("a schedule that uses slots has turns").slots() }
    }

    fn tag_by(&self, way: Way) -> i32 {
        if way == Way::Preface { tag::preface(self.tag) } else { self.tag }
    }

    #[inline(always)]
    pub(super) unsafe fn send(
        &mut self,
        work: &Work<'_>,
        to: Peer,
        data: Span,
        again: bool,
    ) -> Option<Stall> {
        let (data, whole) =
            if self.error.is_none() { (data, work.schedule.terms.len) } else { (Span::EMPTY, u64::MAX) };
        let data = self.part(work, data);
        if let Way::Slot(mate) = to.way {
            // SAFETY: the caller's promise.
            let written =
                unsafe { Self::slots(work).write(mate.into(), Label { tag: self.tag, whole }, data, again) };
            let Some(has_gone) = written else { return Some(Stall::Slot(Need::Room, to, mate.into())) };
            self.owes_word = true;
            if has_gone {
                return None;
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.send_message(work, to, data.buffer()) };
        None
    }

    #[inline(never)]
    unsafe fn send_message(&mut self, work: &Work<'_>, to: Peer, data: Buffer) {
        let (place, tag) = (to.place as i32, self.tag_by(to.way));
        // SAFETY: the caller's promise, which lasts until the pending requests have ended.
        if unsafe { work.channel.try_send(place, tag, &data, false) } {
            return;
        }
        self.owes_flush = true;
        // SAFETY: the same.
        match unsafe { work.channel.isend(place, tag, data) } {
            Ok(Request::DONE) => {}
            Ok(request) => self
                .workspace()
                .pending
                .push_back(Pending { request, purpose: Purpose::Send { to: to.place } }),
            Err(error) => self.fail(work, error),
        }
    }

    #[inline(always)]
    pub(super) unsafe fn receive(
        &mut self,
        work: &Work<'_>,
        from: Peer,
        data: Span,
        then: &Then,
    ) -> Option<Stall> {
        // SAFETY: the caller's promise. The bytes of a slot stay as they are until it is released.
        unsafe {
            if self.has_landed {
                let landed = self.part(work, data);
                self.conclude(work, from, landed, then);
                self.has_landed = false;
                return None;
            }
            let Way::Slot(mate) = from.way else { return self.receive_message(work, from, data, then) };
            let (slots, mate) = (Self::slots(work), usize::from(mate));
            let arrival = loop {
                let Some(arrival) = slots.peek(mate) else {
                    return Some(Stall::Slot(Need::Data, from, mate));
                };
                if arrival.label.tag == self.tag {
                    break arrival;
                } else if !tag::is_before(arrival.label.tag, self.tag) {
                    self.fail(
                        work,
                        fault::other_collective(
                            work.channel,
                            work.name,
                            from.place,
                            self.tag,
                            arrival.label.tag,
                        ),
                    );
                    return None;
                }
                // A collective that failed has left this one behind.
                slots.release(mate);
                self.owes_word = true;
            };
            if arrival.len != data.len || arrival.label.whole != work.schedule.terms.len {
                self.note_length(work, from.place, data.len, Some(arrival.len));
            }
            if let Some(bytes) = arrival.bytes.filter(|_| self.error.is_none()) {
                let theirs = Part::contiguous(bytes, data.len);
                match then {
                    Then::GoOn | Then::Wait => theirs.copy_to(self.part(work, data)),
                    _ => self.conclude(work, from, theirs, then),
                }
            }
            slots.release(mate);
            self.owes_word = true;
            if arrival.bytes.is_some() { None } else { self.receive_message(work, from, data, then) }
        }
    }

    #[inline(never)]
    unsafe fn receive_message(
        &mut self,
        work: &Work<'_>,
        from: Peer,
        data: Span,
        then: &Then,
    ) -> Option<Stall> {
        let buffer = self.part(work, data).buffer();
        // SAFETY: the caller's promise, which lasts until the request has ended.
        let started = unsafe { work.channel.irecv(from.place as i32, self.tag_by(from.way), buffer) };
        let request = started.map_err(|error| self.fail(work, error)).ok()?;
        let pending = Pending { request, purpose: Purpose::Receive { from: from.place, len: data.len } };
        if *then == Then::GoOn {
            self.workspace().pending.push_back(pending);
            return None;
        }
        Some(Stall::Request(*self.awaited.insert(pending)))
    }

    /// Does what follows a receive, with the bytes that it brought.
    #[inline(always)]
    unsafe fn conclude(&mut self, work: &Work<'_>, from: Peer, theirs: Part<'_>, then: &Then) {
        // SAFETY: the caller's promise. A note is contiguous.
        unsafe {
            match *then {
                _ if self.error.is_some() => {}
                Then::GoOn | Then::Wait => {}
                Then::Combine { side, ours, result } => {
                    let ours = self.part(work, ours);
                    let (left, right) = if side == Side::Left { (theirs, ours) } else { (ours, theirs) };
                    self.reduce(work, left, right, result);
                }
                Then::Compare => self.compare(work, from, &*theirs.bytes()),
            }
        }
    }
}
