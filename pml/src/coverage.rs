//! Which bytes of a message have moved. Fragments on several rails come in any order.

use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Coverage {
    /// All before this have moved.
    pub prefix: usize,
    /// The start and end of each range beyond that.
    ahead: BTreeMap<usize, usize>,
}

impl Coverage {
    /// Whether any of `len` bytes at `offset` have moved.
    pub fn overlaps(&self, offset: usize, len: usize) -> bool {
        offset < self.prefix
            || self.ahead.range(..offset + len).next_back().is_some_and(|(_, &end)| end > offset)
    }

    /// Adds a range that overlaps none.
    pub fn add(&mut self, offset: usize, len: usize) {
        if offset == self.prefix {
            self.prefix += len;
            while let Some(end) = self.ahead.remove(&self.prefix) {
                self.prefix = end;
            }
        } else if len != 0 {
            self.ahead.insert(offset, offset + len);
        }
    }
}
