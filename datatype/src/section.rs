//! Fortran's array sections, which a datatype describes as if their elements lay in a row.

use crate::datatype::{Bounds, Datatype, TypeError};
use crate::element::{Element, Scalar};

/// A displacement, a number of items and their type.
type Block<'a> = (isize, usize, &'a Datatype);

/// Elements of an array that are evenly spaced along each axis.
pub struct Section {
    /// A byte, an element, a column and so on up to the whole. The extent of each leads to its next neighbour.
    parts: Vec<Datatype>,
}

impl Section {
    /// Each axis is a number of elements and their distance in bytes. The first varies fastest.
    pub fn new(element: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Result<Self, TypeError> {
        let mut parts = vec![Datatype::of(Element::Scalar(Scalar::integer(1, false)))];
        let mut whole = parts[0].repeated(element, 1)?;
        for (count, stride) in axes {
            let part = whole.within(Bounds { lower: 0, extent: stride })?;
            whole = part.repeated(count, stride)?;
            parts.push(part);
        }
        parts.push(whole);
        Ok(Self { parts })
    }

    /// All its bytes, in order.
    pub fn whole(&self) -> &Datatype {
        &self.parts[self.parts.len() - 1]
    }

    /// One item that stands for `count` items of `datatype` in the section. `None` if they reach outside it.
    pub fn select(&self, count: usize, datatype: &Datatype) -> Result<Option<Datatype>, TypeError> {
        let items = datatype.repeated(count, datatype.bounds.extent)?;
        if items.size() == 0 {
            return Ok(Some(items));
        }
        let Bounds { lower, extent } = items.true_bounds;
        if lower < 0 || (lower + extent) as usize > self.whole().size() {
            return Ok(None);
        }
        let mut blocks = Vec::new();
        let Ok(()) = items.for_each_stretch(0..items.size(), &mut |stretch| {
            for at in stretch.offsets() {
                cover(&self.parts, 0, at as usize, at as usize + stretch.len, &mut blocks);
            }
            Ok::<_, std::convert::Infallible>(())
        });
        let bytes = Datatype::joined(blocks)?;
        let bounds = bytes.true_bounds;
        Ok(Some(Datatype { signature: items.signature, bounds, resized: false, ..bytes }))
    }
}

/// Adds the blocks for bytes `from..to` of a row of the last of `parts`, which starts at `base`.
fn cover<'a>(parts: &'a [Datatype], base: isize, from: usize, to: usize, blocks: &mut Vec<Block<'a>>) {
    let [smaller @ .., part] = parts else { return };
    let (size, at) = (part.size(), |index: usize| base + index as isize * part.bounds.extent);
    let (first, end) = (from.div_ceil(size), to / size);
    if first > end {
        return cover(smaller, at(end), from % size, to % size, blocks);
    }
    if !from.is_multiple_of(size) {
        cover(smaller, at(first - 1), from % size, size, blocks);
    }
    if first < end {
        blocks.push((at(first), end - first, part));
    }
    if !to.is_multiple_of(size) {
        cover(smaller, at(end), 0, to % size, blocks);
    }
}
