//! Messages that wait for their receives.
//!
//! They are listed in order of arrival. When a receive misses the first few, all are indexed for
//! patterns of its shape, and that index is kept until the queue is empty.

use crate::envelope::{Envelope, SHAPES};
use crate::index::Index;
use crate::list::{Links, List, SCAN, slot_in};

#[derive(Clone, Copy, Default)]
struct Entry {
    envelope: Envelope,
    arrival: u64,
}

#[derive(Default)]
pub(crate) struct Unexpected {
    entries: Vec<Entry>,
    order: List,
    links: Links,
    indexes: [Index; SHAPES],
    built: [bool; SHAPES],
    /// No message in the queue arrived after this.
    latest: u64,
    pub len: usize,
    pub peak: usize,
}

impl Unexpected {
    /// Adds a message. One that is put back has an early `arrival`, and goes to its old place.
    #[inline]
    pub fn insert(&mut self, slot: u32, envelope: Envelope, arrival: u64) {
        *slot_in(&mut self.entries, slot) = Entry { envelope, arrival };
        let is_last = arrival > self.latest;
        self.latest = self.latest.max(arrival);
        let later = |other: u32| self.entries[other as usize].arrival > arrival;
        if is_last {
            self.order.push(&mut self.links, slot);
        } else {
            self.order.insert(&mut self.links, slot, later);
        }
        for shape in (0..SHAPES).filter(|&shape| self.built[shape]) {
            if is_last {
                self.indexes[shape].push(envelope.widened(shape), slot);
            } else {
                self.indexes[shape].insert(envelope.widened(shape), slot, later);
            }
        }
        self.len += 1;
        self.peak = self.peak.max(self.len);
    }

    /// The oldest message that `pattern` matches.
    #[inline]
    pub fn find(&mut self, pattern: &Envelope) -> Option<u32> {
        if self.len == 0 { None } else { self.search(pattern) }
    }

    pub fn remove(&mut self, slot: u32) {
        self.order.remove(&mut self.links, slot);
        for shape in (0..SHAPES).filter(|&shape| self.built[shape]) {
            self.indexes[shape].remove(slot);
        }
        self.len -= 1;
        if self.len == 0 {
            self.built = [false; SHAPES];
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.order.iter(&self.links)
    }

    #[inline(never)]
    fn search(&mut self, pattern: &Envelope) -> Option<u32> {
        let shape = pattern.shape();
        if !self.built[shape] {
            let found =
                self.iter().take(SCAN).find(|&slot| pattern.matches(&self.entries[slot as usize].envelope));
            if found.is_some() || self.len <= SCAN {
                return found;
            }
            self.indexes[shape].reserve(self.len);
            for slot in self.order.iter(&self.links) {
                self.indexes[shape].push(self.entries[slot as usize].envelope.widened(shape), slot);
            }
            self.built[shape] = true;
        }
        self.indexes[shape].head(pattern)
    }
}
