//! Where a datatype's bytes lie, and the walk through them.

use std::sync::Arc;

use crate::copy::{copy_run, copy_runs};

/// An ordered set of bytes in memory.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// Added to every displacement in `kind`.
    pub offset: isize,
    /// The number of bytes.
    pub len: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Run,
    /// `len / each.len` copies, at least two.
    Repeat {
        stride: isize,
        each: Arc<Shape>,
    },
    /// At least two blocks.
    Sequence(Arc<Blocks>),
}

/// Non-empty blocks in packed order. A type may have millions, so what they have in common is kept once.
#[derive(Debug, Default)]
pub(crate) struct Blocks {
    pub offsets: Vec<isize>,
    /// The packed position at which each ends. It is empty if all are as long as the first.
    pub ends: Vec<usize>,
    pub first_len: usize,
    /// What the blocks are made of, each kind once. `None` is for runs.
    pub rows: Vec<Option<Row>>,
    /// Each block's index in `rows`. It is empty if there is only one.
    pub row_indexes: Vec<u32>,
}

/// Copies of a shape, as many as a block's length says.
#[derive(Debug)]
pub(crate) struct Row {
    pub each: Shape,
    pub stride: isize,
}

impl Shape {
    pub fn run(len: usize) -> Self {
        Self { offset: 0, len, kind: Kind::Run }
    }

    pub fn is_run(&self) -> bool {
        matches!(self.kind, Kind::Run)
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies, `stride` bytes apart. The caller has checked that the total length fits.
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let len = self.len * count;
        let continues = match &self.kind {
            Kind::Run => stride == self.len as isize,
            Kind::Repeat { stride: inner, each } => {
                inner.checked_mul((self.len / each.len) as isize) == Some(stride)
            }
            Kind::Sequence(_) => false,
        };
        if len == 0 {
            Self::run(0)
        } else if count == 1 || continues {
            Self { len, ..self.clone() }
        } else {
            Self { offset: 0, len, kind: Kind::Repeat { stride, each: Arc::new(self.clone()) } }
        }
    }

    /// `blocks`, which are `len` bytes in all.
    pub fn sequence(blocks: Blocks, len: usize) -> Self {
        match (&blocks.offsets[..], &blocks.rows[..]) {
            ([], _) => Self::run(0),
            (&[offset], [None]) => Self::run(len).shifted(offset),
            (&[offset], [Some(Row { each, stride })]) => {
                each.repeated(len / each.len, *stride).shifted(offset)
            }
            _ => Self { offset: 0, len, kind: Kind::Sequence(Arc::new(blocks)) },
        }
    }

    /// Copies bytes `skip..skip + len` of an endless row of this shape, `stride` apart, to `packed` if
    /// `PACK`, and from it otherwise.
    ///
    /// # Safety
    /// Both sides must be valid for that copy, and must not overlap.
    pub unsafe fn copy_items<const PACK: bool>(
        &self,
        base: usize,
        stride: isize,
        skip: usize,
        packed: *mut u8,
        len: usize,
    ) {
        if len == 0 {
            return;
        }
        let item = |index: usize| base.wrapping_add_signed(stride.wrapping_mul(index as isize));
        let (mut index, within) = (skip / self.len, skip % self.len);
        let head = if within == 0 { 0 } else { len.min(self.len - within) };
        let (whole, tail) = ((len - head) / self.len, (len - head) % self.len);
        // SAFETY: the head, the whole items and the tail partition the range that the caller vouches for.
        unsafe {
            if head > 0 {
                self.copy::<PACK>(item(index), within, packed, head);
                index += 1;
            }
            let packed = packed.add(head);
            if self.is_run() {
                copy_runs::<PACK>(
                    item(index).wrapping_add_signed(self.offset),
                    stride,
                    packed,
                    self.len,
                    whole,
                );
            } else if let Kind::Repeat { stride, each } = &self.kind
                && each.is_run()
            {
                // The rows of a box are short, and a walk into each would cost more than its copy.
                let (offset, count) = (self.offset.wrapping_add(each.offset), self.len / each.len);
                for n in 0..whole {
                    let first = item(index + n).wrapping_add_signed(offset);
                    copy_runs::<PACK>(first, *stride, packed.add(n * self.len), each.len, count);
                }
            } else {
                for n in 0..whole {
                    self.copy::<PACK>(item(index + n), 0, packed.add(n * self.len), self.len);
                }
            }
            if tail > 0 {
                self.copy::<PACK>(item(index + whole), 0, packed.add(whole * self.len), tail);
            }
        }
    }

    /// As [`Self::copy_items`], for a range within one item.
    #[inline(always)]
    unsafe fn copy<const PACK: bool>(&self, base: usize, skip: usize, packed: *mut u8, len: usize) {
        let base = base.wrapping_add_signed(self.offset);
        // SAFETY: each arm copies exactly the range that the caller vouches for.
        unsafe {
            match &self.kind {
                Kind::Run => copy_run::<PACK>(base.wrapping_add(skip), packed, len),
                Kind::Repeat { stride, each } => each.copy_items::<PACK>(base, *stride, skip, packed, len),
                Kind::Sequence(blocks) => blocks.copy::<PACK>(base, skip, packed, len),
            }
        }
    }
}

impl Blocks {
    /// The packed position at which a block ends.
    #[inline(always)]
    pub fn end(&self, index: usize) -> usize {
        self.ends.get(index).copied().unwrap_or_else(|| (index + 1) * self.first_len)
    }

    /// The packed position at which a block starts.
    #[inline(always)]
    pub fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.end(before))
    }

    /// The block that holds a packed position.
    #[inline(always)]
    pub fn index_at(&self, position: usize) -> usize {
        match position {
            0 => 0,
            _ if self.ends.is_empty() => position / self.first_len,
            _ => self.ends.partition_point(|end| *end <= position),
        }
    }

    /// A block's index in `rows`.
    #[inline(always)]
    pub fn row_index(&self, index: usize) -> usize {
        self.row_indexes.get(index).map_or(0, |row| *row as usize)
    }

    /// As [`Shape::copy`].
    unsafe fn copy<const PACK: bool>(&self, base: usize, skip: usize, packed: *mut u8, len: usize) {
        let first = self.index_at(skip);
        let (mut within, mut done) = (skip - self.start(first), 0);
        for (offset, index) in self.offsets[first..].iter().zip(first..) {
            let take = (self.end(index) - skip).min(len) - done;
            let block = base.wrapping_add_signed(*offset);
            // SAFETY: this is the share of the caller's range that lies in the block.
            unsafe {
                let packed = packed.add(done);
                match &self.rows[self.row_index(index)] {
                    None => copy_run::<PACK>(block.wrapping_add(within), packed, take),
                    Some(Row { each, .. }) if within + take <= each.len => {
                        each.copy::<PACK>(block, within, packed, take);
                    }
                    Some(Row { each, stride }) => {
                        each.copy_items::<PACK>(block, *stride, within, packed, take)
                    }
                }
            }
            (within, done) = (0, done + take);
            if done == len {
                return;
            }
        }
    }
}
