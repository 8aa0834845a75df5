//! The receiving half: it drops duplicates, restores order, and decides when to acknowledge.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::limits::{Limits, MAX_SEGMENTS};
use super::tally::Tally;
use super::wire::{Head, Kind, SACK_LEN, distance};

/// How long an acknowledgement waits for a segment to ride on.
const ACK_DELAY: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owed {
    Nothing,
    By(Instant),
    Now,
}

pub(super) struct Receiver {
    next_seq: u32,
    echo: u32,
    /// The segments from `next_seq` on. It is empty unless there is a gap.
    held: VecDeque<Option<Box<[u8]>>>,
    /// How many more bytes may be held.
    room: usize,
    owed: Owed,
}

impl Receiver {
    pub fn new(first: u32, limits: Limits) -> Self {
        Self {
            next_seq: first,
            echo: first.wrapping_sub(1),
            held: VecDeque::new(),
            room: limits.bytes as usize + limits.mtu as usize,
            owed: Owed::Nothing,
        }
    }

    /// Says whether the segment is the next in order. If so the caller consumes it, and then all
    /// that `pop_held` gives.
    pub fn handle_segment(&mut self, now: Instant, head: &Head, body: &[u8], tally: &mut Tally) -> bool {
        if distance(head.serial, self.echo) > 0 {
            self.echo = head.serial;
        }
        let ahead = distance(head.seq, self.next_seq);
        if ahead != 0 || !self.held.is_empty() || head.kind == Kind::UrgentData {
            self.owed = Owed::Now;
        } else if self.owed == Owed::Nothing {
            self.owed = Owed::By(now + ACK_DELAY);
        }
        match usize::try_from(ahead) {
            Ok(0) => {
                self.advance();
            }
            Ok(index) if self.held.get(index).is_none_or(Option::is_none) => self.hold(index, body, tally),
            _ => tally.duplicates += 1,
        }
        ahead == 0
    }

    pub fn pop_held(&mut self) -> Option<Box<[u8]>> {
        self.held.front()?.as_ref()?;
        let segment = self.advance()?;
        self.room += segment.len();
        Some(segment)
    }

    /// The `ack` and the `echo` of a datagram that leaves now.
    pub fn position(&self) -> (u32, u32) {
        (self.next_seq, self.echo)
    }

    /// The map, and its length, of an acknowledgement that cannot wait.
    pub fn poll_ack(&mut self) -> Option<([u8; SACK_LEN], usize)> {
        if self.owed != Owed::Now {
            return None;
        }
        self.owed = Owed::Nothing;
        let mut bits = [0; SACK_LEN];
        for (bit, segment) in self.held.iter().enumerate() {
            bits[bit / 8] |= u8::from(segment.is_some()) << (bit % 8);
        }
        Some((bits, self.held.len().div_ceil(8)))
    }

    pub fn ack_rides_along(&mut self) {
        self.owed = Owed::Nothing;
    }

    pub fn ack_now(&mut self) {
        self.owed = Owed::Now;
    }

    pub fn hasten_ack(&mut self) {
        if self.owes_ack() {
            self.ack_now();
        }
    }

    pub fn owes_ack(&self) -> bool {
        self.owed != Owed::Nothing
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.deadline().is_some_and(|deadline| now >= deadline) {
            self.ack_now();
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.owed {
            Owed::By(deadline) => Some(deadline),
            Owed::Nothing | Owed::Now => None,
        }
    }

    fn advance(&mut self) -> Option<Box<[u8]>> {
        self.next_seq = self.next_seq.wrapping_add(1);
        self.held.pop_front()?
    }

    /// A sender that keeps to the limits never finds them in its way.
    fn hold(&mut self, index: usize, body: &[u8], tally: &mut Tally) {
        if index < MAX_SEGMENTS as usize && body.len() <= self.room {
            tally.out_of_order += 1;
            self.room -= body.len();
            self.held.resize(self.held.len().max(index + 1), None);
            self.held[index] = Some(body.into());
        }
    }
}
