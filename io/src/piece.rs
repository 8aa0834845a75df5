//! The bytes that one rank accesses in one window of the file.

use std::convert::Infallible;
use std::ops::Range;

use rankwire_datatype::Stretch;

use crate::view::View;

/// Ascending runs that do not overlap. Their offsets count from the start of the window.
#[derive(Default)]
pub struct Piece {
    stretches: Vec<Stretch>,
    len: usize,
}

fn end(stretch: &Stretch) -> usize {
    stretch.offset as usize + (stretch.count - 1) * stretch.stride as usize + stretch.len
}

impl Piece {
    /// Describes `positions` of a view, which ascend and lie in the window that begins at `base`.
    pub fn of(view: &View, positions: Range<u64>, base: u64) -> Self {
        let mut piece = Self { stretches: Vec::new(), len: (positions.end - positions.start) as usize };
        let Ok(()) = view.for_each_stretch::<Infallible>(positions, |stretch| {
            let stride = if stretch.count == 1 { 0 } else { stretch.stride };
            piece.stretches.push(Stretch { offset: stretch.offset - base as isize, stride, ..stretch });
            Ok(())
        });
        piece
    }

    /// Appends its description to a message.
    pub fn encode(&self, message: &mut Vec<u8>) {
        for &Stretch { offset, len, count, stride } in &self.stretches {
            let fields = [offset as u32, len as u32, count as u32, stride as u32];
            message.extend_from_slice(fields.map(u32::to_le_bytes).as_flattened());
        }
    }

    /// The piece that a peer has described, if it is one of a window of `window` bytes.
    pub fn decode(message: &[u8], window: usize) -> Option<Self> {
        let (rows, []) = message.as_chunks::<16>() else { return None };
        let (mut piece, mut reached) = (Self { stretches: Vec::with_capacity(rows.len()), len: 0 }, 0);
        for row in rows {
            let [offset, len, count, stride] =
                std::array::from_fn(|index| u32::from_le_bytes(row.as_chunks().0[index]) as usize);
            let stretch = Stretch { offset: offset as isize, len, count, stride: stride as isize };
            let ascends = offset >= reached && len > 0 && (count == 1 || count > 1 && stride >= len);
            reached = ascends.then(|| end(&stretch)).filter(|end| *end <= window)?;
            piece.len += len * count;
            piece.stretches.push(stretch);
        }
        Some(piece)
    }

    /// The number of its bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    /// From its first byte to the end of its last.
    pub fn span(&self) -> Range<usize> {
        self.stretches.first().map_or(0, |first| first.offset as usize)..self.stretches.last().map_or(0, end)
    }

    /// Drops its bytes from `limit` on.
    pub fn cut_at(&mut self, limit: usize) {
        while let Some(last) = self.stretches.pop_if(|last| end(last) > limit) {
            let count = last.offsets().take_while(|offset| *offset as usize + last.len <= limit).count();
            let torn = last.offsets().nth(count).filter(|offset| (*offset as usize) < limit);
            let rest = torn.map(|offset| Stretch::run(offset, limit - offset as usize));
            self.stretches.extend((count > 0).then_some(Stretch { count, ..last }).into_iter().chain(rest));
        }
        self.len = self.stretches.iter().map(|stretch| stretch.len * stretch.count).sum();
    }

    /// Copies its bytes out of a window, to fill `packed`.
    pub fn gather(&self, window: &[u8], mut packed: &mut [u8]) {
        for stretch in &self.stretches {
            stretch.gather(window, packed.split_off_mut(..stretch.len * stretch.count).expect("it has room"));
        }
    }

    /// Copies `packed` to its bytes in a window.
    pub fn scatter(&self, mut packed: &[u8], window: &mut [u8]) {
        for stretch in &self.stretches {
            stretch.scatter(packed.split_off(..stretch.len * stretch.count).expect("it has enough"), window);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_a_peer_describes_is_refused_or_stays_in_the_window() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut window, mut accepted) = ([0; 64], 0);
        for _ in 0..20_000 {
            let words = 4 * rng.usize(..3) + usize::from(rng.u8(..16) == 0);
            let mut field =
                || if rng.u8(..16) == 0 { u32::MAX - rng.u32(..2) } else { rng.u32(..40) / rng.u32(1..9) };
            let message: Vec<u8> = (0..words).flat_map(|_| field().to_le_bytes()).collect();
            let Some(mut piece) = Piece::decode(&message, window.len()) else { continue };
            window.fill(0);
            piece.scatter(&vec![1; piece.len()], &mut window);
            assert_eq!(window.iter().filter(|byte| **byte == 1).count(), piece.len());
            accepted += usize::from(piece.len() > 0);
            piece.cut_at(20);
            assert_eq!(window[..20].iter().filter(|byte| **byte == 1).count(), piece.len());
        }
        assert!(accepted > 500, "only {accepted} were valid");
    }
}
