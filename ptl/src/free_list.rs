//! A bounded pool of things that are costly to make.

use crate::Counter;

/// Keeps items for reuse, grows in steps, and stops at a limit. Empty means "wait", not "fail".
#[derive(Debug)]
pub struct FreeList<T> {
    free: Vec<T>,
    made: usize,
    initial: usize,
    max: usize,
    step: usize,
    exhausted: u64,
}

impl<T> FreeList<T> {
    /// A list that makes `initial` items on first use, then `step` at a time, and `max` in all.
    pub fn new(initial: usize, max: usize, step: usize) -> Self {
        Self { free: Vec::new(), made: 0, initial, max, step, exhausted: 0 }
    }

    /// A free item, or `None` when `max` of them are out. `make` makes the new ones.
    #[inline]
    pub fn take(&mut self, make: impl FnMut() -> T) -> Option<T> {
        self.free.pop().or_else(|| self.grow(make))
    }

    /// Gives back an item from `take`.
    #[inline]
    pub fn give(&mut self, item: T) {
        self.free.push(item);
    }

    /// How many more items `take` would give.
    pub fn available(&self) -> usize {
        self.free.len() + (self.max - self.made)
    }

    /// The list's figures, with names that start with `prefix`.
    pub fn counters(&self, prefix: &str) -> [Counter; 3] {
        [
            Counter::level(format!("{prefix}_allocated"), self.made as u64),
            Counter::level(format!("{prefix}_in_use"), self.made.saturating_sub(self.free.len()) as u64),
            Counter::new(format!("{prefix}_exhausted"), self.exhausted),
        ]
    }

    #[cold]
    fn grow(&mut self, make: impl FnMut() -> T) -> Option<T> {
        let wanted = if self.made == 0 { self.initial } else { self.step };
        let count = wanted.max(1).min(self.max - self.made);
        self.exhausted += u64::from(count == 0);
        self.made += count;
        self.free.extend(std::iter::repeat_with(make).take(count));
        self.free.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grows_in_steps_up_to_its_limit_and_then_reuses() {
        let mut list = FreeList::new(2, 6, 3);
        let mut allocated = Vec::new();
        while list.take(|| 0).is_some() {
            allocated.push(list.counters("x")[0].value);
        }
        assert_eq!(allocated, [2, 2, 5, 5, 5, 6]);
        assert_eq!((list.available(), list.counters("x")[2].value), (0, 1));
        list.give(7);
        assert_eq!(list.take(|| 0), Some(7));
    }
}
