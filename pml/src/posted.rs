//! Receives that wait for their messages.
//!
//! A new receive joins a plain queue, where a message that comes in order finds it first. Only when
//! a message misses the first few does the queue move into an index. So every indexed receive is
//! older than every queued one.

use std::collections::VecDeque;

use crate::Envelope;
use crate::envelope::SHAPES;
use crate::list::{Index, SCAN, slot_in};

#[derive(Clone, Copy, Default)]
struct Indexed {
    pattern: Envelope,
    /// Its place in the order of posting, or 0 if the slot is not indexed.
    order: u64,
}

#[derive(Default)]
pub(crate) struct Posted {
    recent: VecDeque<(Envelope, u32)>,
    /// By slot.
    entries: Vec<Indexed>,
    index: Index,
    /// How many are indexed, of each shape and in all.
    shapes: [usize; SHAPES],
    indexed: usize,
    last_order: u64,
    pub peak: usize,
}

impl Posted {
    #[inline]
    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed
    }

    #[inline]
    pub fn push(&mut self, slot: u32, pattern: Envelope) {
        self.recent.push_back((pattern, slot));
        if self.len() > self.peak {
            self.peak = self.len();
        }
    }

    /// The oldest receive of all, if it matches `message` and is not indexed.
    #[inline]
    pub fn first(&self, message: &Envelope) -> Option<u32> {
        let (pattern, slot) = self.recent.front()?;
        (self.indexed == 0 && pattern.matches(message)).then_some(*slot)
    }

    /// Removes what [`Posted::first`] found.
    #[inline]
    pub fn remove_first(&mut self) {
        self.recent.pop_front();
    }

    /// The oldest receive that matches `message`.
    pub fn find(&mut self, message: &Envelope) -> Option<u32> {
        let scan = || self.recent.iter().take(SCAN).find(|(pattern, _)| pattern.matches(message));
        let found = self.look_up(message).or_else(|| Some(scan()?.1));
        if found.is_some() || self.recent.len() <= SCAN {
            return found;
        }
        self.index_recent();
        self.look_up(message)
    }

    pub fn remove(&mut self, slot: u32) {
        if self.entries.get(slot as usize).is_none_or(|entry| entry.order == 0) {
            if let Some(at) = self.recent.iter().take(SCAN).position(|&(_, other)| other == slot) {
                self.recent.remove(at);
                return;
            }
            self.index_recent();
        }
        let Indexed { pattern, .. } = std::mem::take(&mut self.entries[slot as usize]);
        self.index.remove(pattern, slot);
        self.shapes[pattern.shape()] -= 1;
        self.indexed -= 1;
    }

    fn index_recent(&mut self) {
        self.indexed += self.recent.len();
        for (pattern, slot) in self.recent.drain(..) {
            self.last_order += 1;
            *slot_in(&mut self.entries, slot) = Indexed { pattern, order: self.last_order };
            self.shapes[pattern.shape()] += 1;
            self.index.push(pattern, slot);
        }
    }

    fn look_up(&self, message: &Envelope) -> Option<u32> {
        (0..SHAPES)
            .filter(|&shape| self.shapes[shape] != 0)
            .filter_map(|shape| self.index.head(&message.widened(shape)))
            .min_by_key(|&slot| self.entries[slot as usize].order)
    }
}
