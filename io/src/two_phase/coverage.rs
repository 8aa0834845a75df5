//! Which bytes of a window some rank has given. Only those are written.

use std::ops::Range;

use crate::piece::Piece;

const BITS: usize = u64::BITS as usize;

/// A bit for each byte.
#[derive(Default)]
pub struct Coverage(Vec<u64>);

impl Coverage {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn add(&mut self, piece: &Piece) {
        self.0.resize(self.0.len().max(piece.span().end.div_ceil(BITS)), 0);
        for stretch in piece.stretches() {
            stretch
                .offsets()
                .for_each(|offset| self.add_run(offset as usize, offset as usize + stretch.len - 1));
        }
    }

    #[inline]
    fn add_run(&mut self, first: usize, last: usize) {
        let (head, tail) = (u64::MAX << (first % BITS), u64::MAX >> (BITS - 1 - last % BITS));
        match &mut self.0[first / BITS..=last / BITS] {
            [] => {}
            [only] => *only |= head & tail,
            [first, middle @ .., last] => {
                *first |= head;
                middle.fill(u64::MAX);
                *last |= tail;
            }
        }
    }

    /// The first byte from `start` on whose bit is `bit`.
    fn find(&self, start: usize, bit: bool) -> Option<usize> {
        let (flip, index) = (if bit { 0 } else { u64::MAX }, start / BITS);
        let first = (self.0.get(index)? ^ flip) & u64::MAX << (start % BITS);
        let (index, word) = match first {
            0 => {
                let later = index + 1 + self.0[index + 1..].iter().position(|word| *word != flip)?;
                (later, self.0[later] ^ flip)
            }
            word => (index, word),
        };
        Some(index * BITS + word.trailing_zeros() as usize)
    }

    /// The longest runs that have no gap, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let run_from = |from| {
            let start = self.find(from, true)?;
            Some(start..self.find(start, false).unwrap_or(self.0.len() * BITS))
        };
        std::iter::successors(run_from(0), move |run| run_from(run.end))
    }
}
