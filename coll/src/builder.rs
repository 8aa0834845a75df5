//! What algorithms write their schedules with.

use crate::schedule::{Area, NOTE, Peer, Schedule, Side, Span, Step, Then, Way};

/// Temporary bytes begin a cache line.
pub const ALIGNMENT: usize = 64;

/// The part of each block that one pass of a segmented algorithm works on.
#[derive(Clone, Copy)]
pub struct Window {
    start: usize,
    len: usize,
}

impl Window {
    pub fn of(self, block: Span) -> Span {
        block.part(self.start.min(block.len)..self.start.saturating_add(self.len).min(block.len))
    }
}

pub struct Builder<'a> {
    schedule: Schedule,
    /// The bytes that a reduction cannot split.
    pub element: usize,
    /// The places that share slots with us, in order.
    mates: &'a [usize],
    /// The way to the other places.
    way: Way,
    /// Whether notes go in place of the data.
    sends_notes: bool,
    /// The scratch in use.
    taken: usize,
    /// Whether anything took more than one pass.
    pub is_segmented: bool,
}

impl<'a> Builder<'a> {
    pub fn new(element: usize, mates: &'a [usize]) -> Self {
        let (schedule, way) = (Schedule::default(), Way::Message);
        Self { schedule, element, mates, way, sends_notes: false, taken: 0, is_segmented: false }
    }

    pub fn finish(mut self) -> Schedule {
        self.wait();
        self.schedule
    }

    /// Puts an exchange of notes before all steps so far. It has the messages of `pattern`, each by `way` unless it
    /// goes through a slot.
    pub fn preface(&mut self, way: Way, pattern: impl FnOnce(&mut Self)) {
        let body = std::mem::take(&mut self.schedule.steps);
        (self.way, self.sends_notes, self.taken) = (way, true, 0);
        pattern(self);
        self.verdict();
        (self.way, self.sends_notes) = (Way::Message, false);
        self.schedule.steps.extend(body);
    }

    /// Runs `write` as if there were no slots.
    pub fn by_message(&mut self, write: impl FnOnce(&mut Self)) {
        let mates = std::mem::take(&mut self.mates);
        write(self);
        self.mates = mates;
    }

    pub fn temporary(&mut self, len: usize) -> Span {
        if self.sends_notes { Span { len, ..Span::EMPTY } } else { self.reserve(len) }
    }

    fn reserve(&mut self, len: usize) -> Span {
        let start = self.taken;
        self.taken = start.saturating_add(len.next_multiple_of(ALIGNMENT));
        self.schedule.scratch = self.schedule.scratch.max(self.taken);
        Span { area: Area::Scratch, start, len }
    }

    /// Frees the temporaries that `write` takes. It leaves no transfer under way on them.
    pub fn scoped(&mut self, write: impl FnOnce(&mut Self)) {
        let taken = self.taken;
        write(self);
        if !self.sends_notes {
            self.taken = taken;
        }
    }

    fn peer(&mut self, place: usize) -> Peer {
        let slot = self.mates.binary_search(&place).ok();
        self.schedule.uses_slots |= slot.is_some();
        Peer { place: place as u32, way: slot.map_or(self.way, |index| Way::Slot(index as u16)) }
    }

    pub fn send(&mut self, place: usize, mut data: Span) {
        if self.sends_notes {
            data = self.reserve(NOTE);
            self.schedule.steps.push(Step::Note(data));
        }
        let to = self.peer(place);
        let again = matches!(
            self.schedule.steps.last(),
            Some(&Step::Send { to: Peer { way: Way::Slot(_), .. }, data: last, .. }) if last == data
        );
        self.schedule.steps.push(Step::Send { to, data, again });
    }

    fn receive_then(&mut self, place: usize, data: Span, then: Then) {
        let (data, then) = if self.sends_notes { (self.reserve(NOTE), Then::Compare) } else { (data, then) };
        let from = self.peer(place);
        self.schedule.steps.push(Step::Receive { from, data, then });
    }

    /// Receives by the next [`Builder::wait`].
    pub fn receive(&mut self, place: usize, data: Span) {
        self.receive_then(place, data, Then::GoOn);
    }

    /// Receives before the next step.
    pub fn take(&mut self, place: usize, data: Span) {
        self.receive_then(place, data, Then::Wait);
    }

    /// Receives one operand, and combines it with `ours`.
    pub fn combine(&mut self, place: usize, side: Side, ours: Span, result: Span) {
        if result.len == 0 {
            return self.take(place, result);
        }
        self.scoped(|builder| {
            let lands_in_result = side == Side::Right && ours != result;
            let data = if lands_in_result { result } else { builder.temporary(result.len) };
            builder.receive_then(place, data, Then::Combine { side, ours, result });
        });
    }

    pub fn reduce(&mut self, left: Span, right: Span, result: Span) {
        if result.len != 0 && !self.sends_notes {
            self.schedule.steps.push(Step::Reduce { left, right, result });
        }
    }

    pub fn copy(&mut self, from: Span, to: Span) {
        let follows =
            |first: Span, next: Span| first.area == next.area && first.start + first.len == next.start;
        match self.schedule.steps.last_mut() {
            _ if from == to || to.len == 0 || self.sends_notes => {}
            Some(Step::Copy { from: last, to: target })
                if follows(*last, from) && follows(*target, to) && from.len == to.len =>
            {
                (last.len, target.len) = (last.len + to.len, target.len + to.len);
            }
            _ => self.schedule.steps.push(Step::Copy { from, to }),
        }
    }

    pub fn wait(&mut self) {
        if !matches!(
            self.schedule.steps.last(),
            None | Some(Step::Wait | Step::Verdict | Step::Repeat { .. })
        ) {
            self.schedule.steps.push(Step::Wait);
        }
    }

    pub fn verdict(&mut self) {
        self.wait();
        self.schedule.steps.push(Step::Verdict);
    }

    /// Works through blocks of these `lens`, about `segment` bytes of each at a time. Passes that differ only in their
    /// place are written once, so `pass` may use the caller's buffers only through its window.
    pub fn segments(&mut self, lens: &[usize], segment: usize, mut pass: impl FnMut(&mut Self, Window)) {
        let (longest, len) =
            (lens.iter().copied().max().unwrap_or(0), (segment / self.element).max(1) * self.element);
        if longest <= len || self.sends_notes {
            return self.scoped(|builder| {
                pass(builder, Window { start: 0, len: usize::MAX });
                builder.wait();
            });
        }
        self.is_segmented = true;
        let mut start = 0;
        while start < longest {
            let whole = lens.iter().filter(|&&end| end > start).map(|end| (end - start) / len).min();
            let (times, first) = (whole.unwrap_or(0).max(1), self.schedule.steps.len());
            self.scoped(|builder| pass(builder, Window { start, len }));
            self.verdict();
            let steps = self.schedule.steps.len() - first;
            self.schedule.steps.push(Step::Repeat { steps, times, stride: len });
            start += times * len;
        }
    }
}
