//! Receives that wait for their messages.
//!
//! A new receive joins a plain queue, where a message that comes in order finds it first. Only when
//! a message misses the first few does the queue move into an index. So every indexed receive is
//! older than every queued one.

use crate::envelope::{Envelope, SHAPES};
use crate::index::Index;
use crate::list::{SCAN, slot_in};

#[derive(Default)]
pub(crate) struct Posted {
    /// Patterns and slots, of which those before `first` are gone.
    queue: Vec<(Envelope, u32)>,
    first: usize,
    /// By slot: its place in the order of posting, or 0 if it is not indexed.
    orders: Vec<u64>,
    index: Index,
    /// How many are indexed, of each shape and in all.
    shapes: [usize; SHAPES],
    indexed: usize,
    last_order: u64,
    /// The greatest length so far.
    pub peak: usize,
}

impl Posted {
    #[inline]
    pub fn len(&self) -> usize {
        self.queue.len() - self.first + self.indexed
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.queue.len() != self.queue.capacity()
    }

    #[inline(always)]
    pub fn push(&mut self, slot: u32, pattern: Envelope) {
        if !self.has_room() {
            self.make_room();
        }
        self.queue.push((pattern, slot));
        self.peak = self.peak.max(self.len());
    }

    #[cold]
    fn make_room(&mut self) {
        if self.first > self.queue.len() / 2 {
            self.queue.drain(..std::mem::take(&mut self.first));
        }
    }

    #[inline(always)]
    fn recent(&self) -> &[(Envelope, u32)] {
        self.queue.get(self.first..).unwrap_or_default()
    }

    /// Removes the first of those that are not indexed.
    #[inline(always)]
    fn remove_first(&mut self) {
        self.first += 1;
        if self.first == self.queue.len() {
            self.queue.clear();
            self.first = 0;
        }
    }

    /// The oldest receive that matches `message`.
    pub fn find(&mut self, message: &Envelope) -> Option<u32> {
        let scan = || self.recent().iter().take(SCAN).find(|(pattern, _)| pattern.matches(message));
        let found = self.look_up(message).or_else(|| Some(scan()?.1));
        if found.is_some() || self.recent().len() <= SCAN {
            return found;
        }
        self.index_recent();
        self.look_up(message)
    }

    /// Finds and removes the oldest receive that matches `message`.
    #[inline(always)]
    pub fn take(&mut self, message: &Envelope) -> Option<u32> {
        match self.queue.get(self.first) {
            Some(&(pattern, slot)) if self.indexed == 0 && pattern.matches(message) => {
                self.remove_first();
                Some(slot)
            }
            _ => self.search(*message),
        }
    }

    #[inline(never)]
    fn search(&mut self, message: Envelope) -> Option<u32> {
        let message = &message;
        // With one shape in the index, one look at it does both.
        if self.indexed != 0
            && let Some(shape) = self.shapes.iter().position(|&count| count == self.indexed)
        {
            if let Some(slot) = self.index.pop(&message.widened(shape)) {
                self.unindex(slot, shape);
                return Some(slot);
            }
            if let Some(&(_, slot)) = self.recent().first().filter(|(pattern, _)| pattern.matches(message)) {
                self.remove_first();
                return Some(slot);
            }
        }
        self.find(message).inspect(|&slot| self.remove(slot))
    }

    pub fn remove(&mut self, slot: u32) {
        if self.orders.get(slot as usize).is_none_or(|&order| order == 0) {
            if let Some(at) = self.recent().iter().take(SCAN).position(|&(_, other)| other == slot) {
                self.queue[self.first..][..=at].rotate_right(1);
                return self.remove_first();
            }
            self.index_recent();
        }
        self.unindex(slot, self.index.pattern(slot).shape());
        self.index.remove(slot);
    }

    fn unindex(&mut self, slot: u32, shape: usize) {
        self.orders[slot as usize] = 0;
        self.shapes[shape] -= 1;
        self.indexed -= 1;
    }

    fn index_recent(&mut self) {
        self.indexed += self.recent().len();
        self.index.reserve(self.recent().len());
        for (pattern, slot) in self.queue.drain(..).skip(std::mem::take(&mut self.first)) {
            self.last_order += 1;
            *slot_in(&mut self.orders, slot) = self.last_order;
            self.shapes[pattern.shape()] += 1;
            self.index.push(pattern, slot);
        }
    }

    fn look_up(&self, message: &Envelope) -> Option<u32> {
        (0..SHAPES)
            .filter(|&shape| self.shapes[shape] != 0)
            .filter_map(|shape| self.index.head(&message.widened(shape)))
            .min_by_key(|&slot| self.orders[slot as usize])
    }
}
