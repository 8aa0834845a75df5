//! The sending half: the bytes that are not yet acknowledged, and which of them to send next.

use std::collections::VecDeque;
use std::time::Instant;

use super::limits::Limits;
use super::recovery::{MAX_TIMEOUT, RoundTrip, Window};
use super::tally::Tally;
use super::wire::{HEAD_LEN, distance};

/// A segment is lost once a transmission this much later has arrived without it.
const REORDERING: i32 = 3;

/// A range of the stream.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    start: u64,
    len: usize,
}

impl Span {
    pub fn end(self) -> u64 {
        self.start + self.len as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    InFlight,
    /// It has yet to leave for the first time.
    Unsent,
    Lost,
    /// It has arrived, perhaps behind a gap.
    Arrived,
}

#[derive(Debug)]
struct Segment {
    span: Span,
    state: State,
    serial: u32,
    sent_at: Instant,
}

/// One transmission of a segment.
pub(super) struct Outgoing {
    pub seq: u32,
    pub serial: u32,
    pub span: Span,
    pub urgent: bool,
}

pub(super) struct Sender {
    limits: Limits,
    /// The stream from `acknowledged` on.
    stream: VecDeque<u8>,
    acknowledged: u64,
    /// Where the bytes that are in no segment begin.
    cut: u64,
    /// The segments from `first_seq` on.
    segments: VecDeque<Segment>,
    first_seq: u32,
    next_serial: u32,
    /// The number of segments that are `InFlight`.
    in_flight: u32,
    /// The number that are `Unsent` or `Lost`.
    due: u32,
    /// The segments and bytes that have left since an acknowledgement was last asked for.
    unasked: (u32, usize),
    window: Window,
    round_trip: RoundTrip,
    backoff: u32,
    deadline: Option<Instant>,
    /// The oldest segment is to leave again, whatever the window.
    probe: bool,
}

impl Sender {
    pub fn new(first: u32, limits: Limits) -> Self {
        Self {
            limits,
            stream: VecDeque::new(),
            acknowledged: 0,
            cut: 0,
            segments: VecDeque::new(),
            first_seq: first,
            next_serial: first,
            in_flight: 0,
            due: 0,
            unasked: (0, 0),
            window: Window::new(limits.segments),
            round_trip: RoundTrip::default(),
            backoff: 0,
            deadline: None,
            probe: false,
        }
    }

    pub fn push(&mut self, prefix: &[u8], payload: &[u8]) -> Option<u64> {
        let limit = self.limits.bytes as usize;
        if self.stream.len() >= limit {
            return None;
        }
        let needed = self.stream.len() + prefix.len() + payload.len();
        if needed > self.stream.capacity().max(limit / 2) {
            // Doubling from here would set aside twice what the window can use.
            self.stream.reserve_exact(limit + prefix.len() + payload.len() - self.stream.len());
        }
        self.stream.extend(prefix);
        self.stream.extend(payload);
        Some(self.end())
    }

    pub fn has_full_segment(&self) -> bool {
        self.end() - self.cut >= self.room() as u64
    }

    pub fn poll_segment(&mut self, now: Instant, tally: &mut Tally) -> Option<Outgoing> {
        let index = self.choose(now)?;
        let was = self.set_state(index, State::InFlight);
        let serial = self.next_serial;
        self.next_serial = serial.wrapping_add(1);
        let segment = &mut self.segments[index];
        (segment.serial, segment.sent_at) = (serial, now);
        let span = segment.span;
        self.deadline.get_or_insert_with(|| now + self.round_trip.timeout(self.backoff));

        let again = was != State::Unsent;
        tally.retransmissions += u64::from(again);
        self.unasked = (self.unasked.0 + 1, self.unasked.1 + span.len);
        let urgent = again
            || 4 * self.unasked.0 >= self.window.size()
            || 4 * self.unasked.1 >= self.limits.bytes as usize;
        if urgent {
            self.unasked = (0, 0);
        }
        Some(Outgoing { seq: self.first_seq.wrapping_add(index as u32), serial, span, urgent })
    }

    pub fn take_back(&mut self, seq: u32) {
        self.set_state(seq.wrapping_sub(self.first_seq) as usize, State::Unsent);
    }

    /// Takes in an acknowledgement. Only one with a map says what is missing.
    pub fn handle_ack(&mut self, now: Instant, ack: u32, echo: u32, sack: Option<&[u8]>) {
        let covered = i64::from(distance(ack, self.first_seq));
        if self.segments.is_empty()
            || covered > self.segments.len() as i64
            || distance(echo, self.next_serial) >= 0
        {
            return;
        }
        let mut progress = false;
        for _ in 0..covered {
            progress |= self.arrived(0, now, echo);
            self.retire();
        }
        if let Some(sack) = sack {
            for index in 0..self.segments.len() {
                let bit = (index as i64 - covered.min(0)) as usize;
                if bit > 0 && sack.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1) {
                    progress |= self.arrived(index, now, echo);
                } else {
                    self.judge(index, now, echo);
                }
            }
        }
        if self.segments.is_empty() {
            (self.backoff, self.deadline, self.probe, self.unasked) = (0, None, false, (0, 0));
        } else if progress {
            (self.backoff, self.deadline) = (0, Some(now + self.round_trip.timeout(0)));
        }
    }

    /// A time-out sends one probe, and no more: most often the peer is only busy. The answer to
    /// the probe shows what else is missing. Says whether the time-outs have grown to their longest.
    pub fn handle_timeout(&mut self, now: Instant, tally: &mut Tally) -> bool {
        if self.deadline.is_none_or(|deadline| now < deadline) {
            return false;
        }
        tally.timeouts += 1;
        self.probe = true;
        self.backoff = self.backoff.saturating_add(1);
        let timeout = self.round_trip.timeout(self.backoff);
        self.deadline = Some(now + timeout);
        timeout == MAX_TIMEOUT
    }

    /// The sequence number, a serial and the span of all that has not arrived.
    pub fn remainder(&mut self, now: Instant) -> Vec<(u32, u32, Span)> {
        while self.cut < self.end() {
            self.cut_segment(now);
        }
        let missing = (0..).zip(&self.segments).filter(|(_, segment)| segment.state != State::Arrived);
        missing.map(|(at, segment)| (self.first_seq.wrapping_add(at), segment.serial, segment.span)).collect()
    }

    pub fn bytes(&self, span: Span) -> [&[u8]; 2] {
        let (front, back) = self.stream.as_slices();
        let start = (span.start - self.acknowledged) as usize;
        let (end, seam) = (start + span.len, front.len());
        [&front[start.min(seam)..end.min(seam)], &back[start.saturating_sub(seam)..end.saturating_sub(seam)]]
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn is_empty(&self) -> bool {
        self.stream.is_empty()
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub fn shrink(&mut self) {
        self.stream.shrink_to(1024);
        self.segments.shrink_to(8);
    }

    fn end(&self) -> u64 {
        self.acknowledged + self.stream.len() as u64
    }

    fn room(&self) -> usize {
        self.limits.mtu as usize - HEAD_LEN
    }

    /// The index of the segment that is to leave next.
    fn choose(&mut self, now: Instant) -> Option<usize> {
        if std::mem::take(&mut self.probe) {
            return Some(0);
        }
        if self.in_flight >= self.window.size() {
            return None;
        }
        if self.due == 0 {
            let open = self.segments.len() < self.limits.segments as usize
                && self.cut - self.acknowledged < u64::from(self.limits.bytes);
            return (open && self.cut < self.end()).then(|| self.cut_segment(now));
        }
        self.segments.iter().position(|segment| matches!(segment.state, State::Unsent | State::Lost))
    }

    fn cut_segment(&mut self, now: Instant) -> usize {
        let span = Span { start: self.cut, len: self.room().min((self.end() - self.cut) as usize) };
        self.cut = span.end();
        self.due += 1;
        self.segments.push_back(Segment {
            span,
            state: State::Unsent,
            serial: self.next_serial,
            sent_at: now,
        });
        self.segments.len() - 1
    }

    /// Says whether it is news that the segment has arrived.
    fn arrived(&mut self, index: usize, now: Instant, echo: u32) -> bool {
        if self.set_state(index, State::Arrived) == State::Arrived {
            return false;
        }
        let segment = &self.segments[index];
        self.window.acknowledged(segment.serial);
        if segment.serial == echo {
            self.round_trip.sample(now.saturating_duration_since(segment.sent_at));
        }
        true
    }

    /// Decides whether a segment that had not arrived when the serial `echo` had is lost.
    fn judge(&mut self, index: usize, now: Instant, echo: u32) {
        let Segment { state, serial, sent_at, .. } = self.segments[index];
        let overtaken = distance(echo, serial);
        if state == State::InFlight
            && overtaken > 0
            && (overtaken >= REORDERING || now >= sent_at + self.round_trip.patience())
        {
            self.set_state(index, State::Lost);
            self.window.lost(serial, self.next_serial);
        }
    }

    fn retire(&mut self) {
        if let Some(segment) = self.segments.pop_front() {
            self.first_seq = self.first_seq.wrapping_add(1);
            self.acknowledged = segment.span.end();
            self.stream.drain(..segment.span.len);
        }
    }

    /// Keeps the counts in step, and gives the state that was.
    fn set_state(&mut self, index: usize, state: State) -> State {
        let was = std::mem::replace(&mut self.segments[index].state, state);
        let flies = |state| u32::from(state == State::InFlight);
        let is_due = |state| u32::from(matches!(state, State::Unsent | State::Lost));
        self.in_flight = self.in_flight + flies(state) - flies(was);
        self.due = self.due + is_due(state) - is_due(was);
        was
    }
}
