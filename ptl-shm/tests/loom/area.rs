//! Shared memory as loom's atomics. Plain bytes are relaxed words, so a missing edge shows as old data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicU64;
pub use loom::sync::atomic::fence;

#[derive(Clone)]
pub struct Area {
    words: Arc<BTreeMap<usize, AtomicU64>>,
    start: usize,
}

impl Area {
    /// Only the first `used` bytes of each of `lines` cache lines exist, which keeps the model small.
    pub fn new(lines: impl IntoIterator<Item = usize>, used: usize) -> Self {
        let offsets = lines.into_iter().flat_map(|line| (line * 64..line * 64 + used).step_by(8));
        Self { words: Arc::new(offsets.map(|offset| (offset, AtomicU64::new(0))).collect()), start: 0 }
    }

    pub fn part(&self, offset: usize, _len: usize) -> Self {
        Self { words: self.words.clone(), start: self.start + offset }
    }

    pub fn view(&self, offset: usize, _len: usize) -> View<'_> {
        View { words: &self.words, start: self.start + offset }
    }

    pub fn word(&self, offset: usize) -> &AtomicU64 {
        self.view(offset, 8).word(0)
    }

    pub fn prefetch_to_write(&self, _offset: usize) {}
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    words: &'a BTreeMap<usize, AtomicU64>,
    start: usize,
}

impl<'a> View<'a> {
    pub fn view(self, offset: usize, _len: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }

    pub fn word(self, offset: usize) -> &'a AtomicU64 {
        &self.words[&(self.start + offset)]
    }

    pub fn write(self, offset: usize, bytes: &[u8]) {
        for (at, word) in (offset..).step_by(8).zip(bytes.chunks(8)) {
            self.word(at).store(u64::from_le_bytes(word.try_into().unwrap()), Relaxed);
        }
    }

    pub fn fill(self, offset: usize, len: usize, fill: &dyn Fn(&mut [u8])) {
        let mut bytes = vec![0; len];
        fill(&mut bytes);
        self.write(offset, &bytes);
    }

    pub fn bytes(self, offset: usize, len: usize) -> &'a [u8] {
        let words = (offset..offset + len).step_by(8);
        words.flat_map(|at| self.word(at).load(Relaxed).to_le_bytes()).collect::<Vec<_>>().leak()
    }
}
