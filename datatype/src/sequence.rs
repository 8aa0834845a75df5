//! Builds the shape of a list of blocks, in one pass and with no copy of the list.

use rustc_hash::FxHashMap;

use crate::shape::{Blocks, Row, Shape};

/// What a block is made of: plain bytes, or copies of a shape at a stride.
type Items<'a> = Option<(&'a Shape, isize)>;

#[derive(Default)]
pub struct Sequence<'a> {
    blocks: Blocks,
    /// The bytes in `blocks`.
    len: usize,
    /// The latest block, which the next may continue: its offset, length and items.
    open: (isize, usize, Items<'a>),
    /// The index of each row, by its shape's address and its stride.
    rows: FxHashMap<(usize, isize), u32>,
    latest_row: Option<((usize, isize), u32)>,
}

impl<'a> Sequence<'a> {
    /// For about this many blocks.
    pub fn new(blocks: usize) -> Self {
        Self {
            blocks: Blocks { offsets: Vec::with_capacity(blocks), ..Blocks::default() },
            ..Self::default()
        }
    }

    /// Adds `count` copies of `each`, `stride` bytes apart. The caller checks that the total length fits.
    #[inline(always)]
    pub fn push(&mut self, offset: isize, each: &'a Shape, count: usize, stride: isize) {
        let len = each.len * count;
        if len == 0 {
            return;
        }
        let is_run = each.is_run() && (count == 1 || stride == each.len as isize);
        let (offset, items) =
            if is_run { (offset.wrapping_add(each.offset), None) } else { (offset, Some((each, stride))) };
        match &mut self.open {
            (start, so_far, None) if is_run && start.wrapping_add_unsigned(*so_far) == offset => {
                *so_far += len
            }
            _ => {
                self.close();
                self.open = (offset, len, items);
            }
        }
    }

    #[inline(always)]
    fn close(&mut self) {
        let (offset, len, items) = self.open;
        if len == 0 {
            return;
        }
        let row = self.row(items);
        let (index, blocks) = (self.blocks.offsets.len(), &mut self.blocks);
        self.len += len;
        if index == 0 {
            blocks.first_len = len;
        } else if !blocks.ends.is_empty() {
            blocks.ends.push(self.len);
        } else if len != blocks.first_len {
            let mut ends = Vec::with_capacity(blocks.offsets.capacity());
            ends.extend((0..index).map(|earlier| blocks.end(earlier)).chain([self.len]));
            blocks.ends = ends;
        }
        if blocks.rows.len() > 1 {
            blocks.row_indexes.resize(index, 0);
            blocks.row_indexes.push(row);
        }
        blocks.offsets.push(offset);
    }

    #[inline(always)]
    fn row(&mut self, items: Items<'a>) -> u32 {
        let key = items.map_or((0, 0), |(each, stride)| (std::ptr::from_ref(each).addr(), stride));
        match self.latest_row {
            Some((latest, row)) if latest == key => row,
            _ => self.other_row(key, items),
        }
    }

    #[inline(never)]
    fn other_row(&mut self, key: (usize, isize), items: Items<'a>) -> u32 {
        let rows = &mut self.blocks.rows;
        let row = *self.rows.entry(key).or_insert_with(|| {
            rows.push(items.map(|(each, stride)| Row { each: each.clone(), stride }));
            u32::try_from(rows.len() - 1).expect("memory ends before 2^32 datatypes")
        });
        self.latest_row = Some((key, row));
        row
    }

    pub fn finish(mut self) -> Shape {
        self.close();
        self.blocks.offsets.shrink_to_fit();
        self.blocks.ends.shrink_to_fit();
        Shape::sequence(self.blocks, self.len)
    }
}
