//! A datatype as runs of bytes, for memory that is not this process's: a file, or another rank's window.

use std::ops::Range;

use crate::Datatype;
use crate::copy::copy_runs;
use crate::shape::{Blocks, Kind, Row, Shape};

/// Equally spaced runs of one length. Neither their length nor their number is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// The displacement of the first.
    pub offset: isize,
    /// The bytes in each.
    pub len: usize,
    /// How many there are.
    pub count: usize,
    /// The distance from the start of one to that of the next.
    pub stride: isize,
}

impl Stretch {
    /// One run.
    pub fn run(offset: isize, len: usize) -> Self {
        Self { offset, len, count: 1, stride: 0 }
    }

    /// The displacement of each run.
    pub fn offsets(self) -> impl Iterator<Item = isize> {
        (0..self.count).map(move |index| step(self.offset, self.stride, index))
    }

    /// Copies the runs out of `spread`, to fill `packed`.
    ///
    /// # Panics
    /// Unless they lie within `spread`, and are as long as `packed` together.
    pub fn gather(self, spread: &[u8], packed: &mut [u8]) {
        let first = self.checked_start(spread.as_ptr().expose_provenance(), spread.len(), packed.len());
        // SAFETY: both sides were just checked, and a mutable slice overlaps no other.
        unsafe { copy_runs::<true>(first, self.stride, packed.as_mut_ptr(), self.len, self.count) }
    }

    /// Copies `packed` to the runs in `spread`.
    ///
    /// # Panics
    /// As [`Stretch::gather`] does.
    pub fn scatter(self, packed: &[u8], spread: &mut [u8]) {
        let first = self.checked_start(spread.as_mut_ptr().expose_provenance(), spread.len(), packed.len());
        // SAFETY: as in `gather`, and unpacking only reads `packed`.
        unsafe { copy_runs::<false>(first, self.stride, packed.as_ptr().cast_mut(), self.len, self.count) }
    }

    fn checked_start(self, base: usize, spread: usize, packed: usize) -> usize {
        let first = self.offset as i128;
        let last = first + self.count.saturating_sub(1) as i128 * self.stride as i128;
        let is_inside = first.min(last) >= 0 && first.max(last) + self.len as i128 <= spread as i128;
        assert!(is_inside && self.len.checked_mul(self.count) == Some(packed), "{self:?} is out of bounds");
        base + self.offset as usize
    }
}

/// What the runs of one item are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Texture {
    /// How many there are.
    pub runs: usize,
    /// Whether each begins at or after the end of the one before it.
    pub ascends: bool,
}

impl Datatype {
    /// Visits in packed order the runs that hold the `packed` bytes of an endless row of items, until `visit` fails.
    ///
    /// # Panics
    /// If the type is empty and the range is not.
    pub fn for_each_stretch<E>(
        &self,
        packed: Range<usize>,
        visit: &mut impl FnMut(Stretch) -> Result<(), E>,
    ) -> Result<(), E> {
        self.shape.visit_items(0, self.bounds.extent, packed, visit)
    }

    /// What the runs of one item are like. It takes time in proportion to the type's description.
    pub fn texture(&self) -> Texture {
        self.shape.outline().texture
    }
}

fn step(first: isize, stride: isize, index: usize) -> isize {
    first.wrapping_add(stride.wrapping_mul(index as isize))
}

/// A texture, with the start of the first run and the end of the last.
#[derive(Clone, Copy)]
struct Outline {
    texture: Texture,
    first: isize,
    end: isize,
}

impl Outline {
    fn run(len: usize) -> Self {
        Self { texture: Texture { runs: 1, ascends: true }, first: 0, end: len as isize }
    }

    fn shifted(self, by: isize) -> Self {
        Self { first: self.first.wrapping_add(by), end: self.end.wrapping_add(by), ..self }
    }

    fn repeated(self, count: usize, stride: isize) -> Self {
        let ascends = self.texture.ascends && (count == 1 || stride >= self.end.wrapping_sub(self.first));
        let texture = Texture { runs: self.texture.runs * count, ascends };
        Self { texture, end: step(self.end, stride, count - 1), ..self }
    }

    fn then(self, next: Self) -> Self {
        let ascends = self.texture.ascends && next.texture.ascends && self.end <= next.first;
        let texture = Texture { runs: self.texture.runs + next.texture.runs, ascends };
        Self { texture, end: next.end, ..self }
    }
}

impl Shape {
    fn outline(&self) -> Outline {
        let outline = match &self.kind {
            Kind::Run => Outline::run(self.len),
            Kind::Repeat { stride, each } => each.outline().repeated(self.len / each.len, *stride),
            Kind::Sequence(blocks) => blocks.outline(),
        };
        outline.shifted(self.offset)
    }

    /// Visits the `packed` bytes of an endless row of this shape, `stride` apart.
    fn visit_items<E>(
        &self,
        base: isize,
        stride: isize,
        mut packed: Range<usize>,
        visit: &mut impl FnMut(Stretch) -> Result<(), E>,
    ) -> Result<(), E> {
        while !packed.is_empty() {
            let (index, within) = (packed.start / self.len, packed.start % self.len);
            let offset = step(base.wrapping_add(self.offset), stride, index);
            let mut part = within..within + packed.len().min(self.len - within);
            match &self.kind {
                Kind::Run if stride == self.len as isize || part.len() == packed.len() => {
                    return visit(Stretch::run(offset.wrapping_add_unsigned(within), packed.len()));
                }
                Kind::Run if within == 0 => {
                    let count = packed.len() / self.len;
                    part.end = count * self.len;
                    visit(Stretch { offset, len: self.len, count, stride })?;
                }
                Kind::Run => visit(Stretch::run(offset.wrapping_add_unsigned(within), part.len()))?,
                Kind::Repeat { stride, each } => each.visit_items(offset, *stride, part.clone(), visit)?,
                Kind::Sequence(blocks) => blocks.visit(offset, part.clone(), visit)?,
            }
            packed.start += part.len();
        }
        Ok(())
    }
}

impl Blocks {
    fn outline(&self) -> Outline {
        let rows: Vec<_> =
            self.rows.iter().map(|row| row.as_ref().map(|row| (row, row.each.outline()))).collect();
        let block = |(index, offset): (usize, &isize)| {
            let len = self.end(index) - self.start(index);
            let of_row = |(row, each): (&Row, Outline)| each.repeated(len / row.each.len, row.stride);
            rows[self.row_index(index)].map_or(Outline::run(len), of_row).shifted(*offset)
        };
        self.offsets.iter().enumerate().map(block).reduce(Outline::then).expect("a sequence has blocks")
    }

    /// Visits `packed` bytes that lie within one copy of the blocks.
    fn visit<E>(
        &self,
        base: isize,
        packed: Range<usize>,
        visit: &mut impl FnMut(Stretch) -> Result<(), E>,
    ) -> Result<(), E> {
        for index in self.index_at(packed.start)..=self.index_at(packed.end - 1) {
            let (offset, start) = (base.wrapping_add(self.offsets[index]), self.start(index));
            let part = packed.start.saturating_sub(start)..packed.end.min(self.end(index)) - start;
            match &self.rows[self.row_index(index)] {
                None => visit(Stretch::run(offset.wrapping_add_unsigned(part.start), part.len()))?,
                Some(Row { each, stride }) => each.visit_items(offset, *stride, part, visit)?,
            }
        }
        Ok(())
    }
}
