//! Receives that wait for their messages.
//!
//! A new receive joins a plain list, where a message that comes in order finds it first. Only when
//! a message misses the first few does the list move into an index. So every indexed receive is
//! older than every listed one.

use crate::Envelope;
use crate::envelope::SHAPES;
use crate::list::{Index, Links, List, SCAN, slot_in};

#[derive(Clone, Copy, Default)]
struct Entry {
    pattern: Envelope,
    /// Its place in the order of posting, or 0 until it is indexed.
    order: u64,
}

#[derive(Default)]
pub(crate) struct Posted {
    entries: Vec<Entry>,
    recent: List,
    links: Links,
    index: Index,
    /// How many are indexed, of each shape and in all.
    shapes: [usize; SHAPES],
    indexed: usize,
    last_order: u64,
    pub len: usize,
    pub peak: usize,
}

impl Posted {
    #[inline]
    pub fn push(&mut self, slot: u32, pattern: Envelope) {
        *slot_in(&mut self.entries, slot) = Entry { pattern, order: 0 };
        self.recent.push(&mut self.links, slot);
        self.len += 1;
        self.peak = self.peak.max(self.len);
    }

    /// The oldest receive that matches `message`.
    #[inline]
    pub fn find(&mut self, message: &Envelope) -> Option<u32> {
        if self.indexed == 0 {
            let head = self.recent.head()?;
            if self.entries[head as usize].pattern.matches(message) {
                return Some(head);
            }
        }
        self.search(message)
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) {
        self.len -= 1;
        if self.entries[slot as usize].order == 0 {
            self.recent.remove(&mut self.links, slot);
        } else {
            self.unindex(slot);
        }
    }

    #[inline(never)]
    fn unindex(&mut self, slot: u32) {
        let pattern = self.entries[slot as usize].pattern;
        self.index.remove(pattern, slot);
        self.shapes[pattern.shape()] -= 1;
        self.indexed -= 1;
    }

    #[inline(never)]
    fn search(&mut self, message: &Envelope) -> Option<u32> {
        let matches = |&slot: &u32| self.entries[slot as usize].pattern.matches(message);
        let found = self.look_up(message).or_else(|| self.recent.iter(&self.links).take(SCAN).find(matches));
        if found.is_some() || self.len - self.indexed <= SCAN {
            return found;
        }
        for slot in std::mem::take(&mut self.recent).iter(&self.links) {
            let entry = &mut self.entries[slot as usize];
            self.last_order += 1;
            entry.order = self.last_order;
            self.shapes[entry.pattern.shape()] += 1;
            self.index.push(entry.pattern, slot);
        }
        self.indexed = self.len;
        self.look_up(message)
    }

    fn look_up(&self, message: &Envelope) -> Option<u32> {
        (0..SHAPES)
            .filter(|&shape| self.shapes[shape] != 0)
            .filter_map(|shape| self.index.head(&message.widened(shape)))
            .min_by_key(|&slot| self.entries[slot as usize].order)
    }
}
