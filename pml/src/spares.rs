//! Byte buffers kept for reuse, so that a warm path does not allocate.

use std::collections::VecDeque;

const SMALLEST: usize = 64;
const LARGEST: usize = 128 << 10;
/// The most bytes that are kept.
const LIMIT: usize = 1 << 20;
/// Longer buffers, up to this length, are kept apart, so that a few do not crowd out all the short ones.
const LONGEST: usize = 1 << 20;
const LONG_LIMIT: usize = 2 << 20;
/// Each doubling of size has this many classes, which wastes at most a quarter.
const STEPS: usize = 4;

#[derive(Default)]
pub(crate) struct Spares {
    classes: Vec<Vec<Vec<u8>>>,
    bytes: usize,
    /// The latest first.
    long: VecDeque<Vec<u8>>,
}

/// The class that holds `len` bytes, and its capacity.
fn class(len: usize) -> (usize, usize) {
    let len = len.max(SMALLEST);
    let shift = (len - 1).ilog2() - STEPS.ilog2();
    let steps = ((len - 1) >> shift) + 1;
    (shift as usize * STEPS + steps, steps << shift)
}

impl Spares {
    /// An empty buffer with room for `len` bytes.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        if len > LARGEST {
            return self.take_long(len);
        }
        let (class, capacity) = class(len);
        let spare = self.classes.get_mut(class).and_then(Vec::pop);
        spare.inspect(|_| self.bytes -= capacity).unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    #[cold]
    fn take_long(&mut self, len: usize) -> Vec<u8> {
        let capacity = if len <= LONGEST { class(len).1 } else { len };
        let at = self.long.iter().position(|spare| spare.capacity() == capacity);
        at.and_then(|at| self.long.remove(at)).unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    #[inline(always)]
    pub fn copy_of(&mut self, bytes: &[u8]) -> Vec<u8> {
        if bytes.is_empty() {
            return Vec::new();
        }
        let mut copy = self.take(bytes.len());
        // SAFETY: `take` gave room for the bytes, which initialise it.
        unsafe {
            rankwire_ptl::copy_payload(bytes, copy.as_mut_ptr());
            copy.set_len(bytes.len());
        }
        copy
    }

    #[inline]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let (class, capacity) = class(buffer.capacity().min(LARGEST));
        if capacity == buffer.capacity() && self.bytes + capacity <= LIMIT {
            buffer.clear();
            self.bytes += capacity;
            crate::list::slot_in(&mut self.classes, class as u32).push(buffer);
        } else if (LARGEST + 1..=LONGEST).contains(&buffer.capacity()) {
            buffer.clear();
            self.long.push_front(buffer);
            while self.long.iter().map(Vec::capacity).sum::<usize>() > LONG_LIMIT {
                self.long.pop_back();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_lengths_with_little_waste_and_has_one_capacity() {
        for len in SMALLEST..LARGEST {
            let ((this, capacity), (next, next_capacity)) = (class(len), class(len + 1));
            assert!((len..=len + len / STEPS).contains(&capacity));
            assert_eq!(this.cmp(&next), capacity.cmp(&next_capacity));
        }
    }

    #[test]
    fn the_latest_long_buffers_are_kept_and_leave_room_for_short_ones() {
        let mut spares = Spares::default();
        let buffers = [LONGEST, LONGEST, LONGEST, 300_000, 100].map(|len| spares.take(len));
        buffers.into_iter().for_each(|buffer| spares.give(buffer));
        assert_eq!((spares.long.len(), spares.bytes), (2, 112));
        assert!(spares.take(290_000).capacity() >= 300_000 && spares.long.len() == 1);
    }
}
