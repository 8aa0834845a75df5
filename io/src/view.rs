//! Which bytes of a file a rank sees.
//!
//! An *offset* counts the file's bytes. A *position* counts only those that the view shows.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use rankwire_datatype::{Datatype, Element, Scalar, Stretch, Texture};

use crate::error::{Error, ErrorKind, Result};

/// A file type, repeated from a displacement on. Its datatypes are laid out as in the file's representation.
#[derive(Clone, Debug)]
pub struct View {
    displacement: u64,
    /// The size of the elementary type, in which the program counts positions.
    unit: u64,
    filetype: Arc<Datatype>,
    texture: Texture,
}

impl Default for View {
    /// All bytes.
    fn default() -> Self {
        let byte = Datatype::of(Element::Scalar(Scalar::integer(1, false)));
        Self { displacement: 0, unit: 1, texture: byte.texture(), filetype: Arc::new(byte) }
    }
}

#[cold]
fn too_far() -> Error {
    Error::new(ErrorKind::Argument, "the position lies past the largest offset that a file can have")
}

impl View {
    /// A view whose positions are counted in `etype`s.
    pub fn new(displacement: u64, etype: &Datatype, filetype: Arc<Datatype>) -> Result<Self> {
        let (unit, size, lowest) = (etype.size(), filetype.size(), filetype.true_bounds().lower);
        let fault = if unit == 0 {
            "the etype is empty".into()
        } else if !size.is_multiple_of(unit) {
            format!("the filetype has {size} bytes, which is no whole number of etypes of {unit}")
        } else if lowest < 0 {
            format!("the filetype has the negative displacement {lowest}")
        } else if filetype.bounds().extent < 0 {
            "the filetype has a negative extent".into()
        } else {
            return Ok(Self { displacement, unit: unit as u64, texture: filetype.texture(), filetype });
        };
        Err(Error::new(ErrorKind::Type, fault))
    }

    /// The offset at which it begins.
    pub fn displacement(&self) -> u64 {
        self.displacement
    }

    /// The offset of the etype with this index.
    pub fn byte_offset(&self, etypes: u64) -> Result<u64> {
        if self.size() == 0 {
            return Ok(self.displacement);
        }
        Ok(self.offset(self.range(self.bytes(etypes)?, 1)?.start))
    }

    pub(crate) fn bytes(&self, etypes: u64) -> Result<u64> {
        etypes.checked_mul(self.unit).filter(|bytes| *bytes <= i64::MAX as u64).ok_or_else(too_far)
    }

    pub(crate) fn etypes(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.unit)
    }

    /// Fails unless an access can have this length.
    pub(crate) fn check_len(&self, len: u64) -> Result {
        let fault = if !len.is_multiple_of(self.unit) {
            format!(
                "the data has {len} bytes, which is no whole number of the view's etypes of {}",
                self.unit
            )
        } else if len > 0 && self.size() == 0 {
            "the view's filetype is empty, so no data can be accessed through it".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Type, fault))
    }

    /// `len` positions from `start` on, if their offsets can exist. The methods below take only such ranges.
    pub(crate) fn range(&self, start: u64, len: u64) -> Result<Range<u64>> {
        let end = start.checked_add(len).filter(|end| *end <= i64::MAX as u64).ok_or_else(too_far)?;
        if len > 0 && self.tile_bounds((end - 1) / self.size()).end > i64::MAX as u128 {
            return Err(too_far());
        }
        Ok(start..end)
    }

    fn size(&self) -> u64 {
        self.filetype.size() as u64
    }

    /// The offsets within which one copy of the file type lies.
    fn tile_bounds(&self, tile: u64) -> Range<u128> {
        let (bounds, extent) = (self.filetype.true_bounds(), self.filetype.bounds().extent as u128);
        let start = u128::from(self.displacement) + u128::from(tile) * extent + bounds.lower as u128;
        start..start + bounds.extent as u128
    }

    /// Visits the runs of `positions` in order, with their offsets, until `visit` fails.
    pub(crate) fn for_each_stretch<E>(
        &self,
        positions: Range<u64>,
        mut visit: impl FnMut(Stretch) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.filetype.for_each_stretch(positions.start as usize..positions.end as usize, &mut |stretch| {
            visit(Stretch { offset: stretch.offset + self.displacement as isize, ..stretch })
        })
    }

    pub(crate) fn offset(&self, position: u64) -> u64 {
        let mut offset = 0;
        let Ok(()) = self.for_each_stretch::<Infallible>(position..position + 1, |run| {
            offset = run.offset as u64;
            Ok(())
        });
        offset
    }

    fn is_in_one_tile(&self, positions: &Range<u64>) -> bool {
        positions.is_empty() || positions.start / self.size() == (positions.end - 1) / self.size()
    }

    /// Whether later ones of `positions` have greater offsets.
    pub(crate) fn ascends(&self, positions: &Range<u64>) -> bool {
        let are_tiles_apart = self.filetype.bounds().extent >= self.filetype.true_bounds().extent;
        positions.is_empty() || self.texture.ascends && (are_tiles_apart || self.is_in_one_tile(positions))
    }

    /// Offsets within which all of `positions` lie. If they ascend, it is the least such range.
    pub(crate) fn span(&self, positions: &Range<u64>) -> Range<u64> {
        if positions.is_empty() {
            0..0
        } else if self.ascends(positions) {
            self.offset(positions.start)..self.offset(positions.end - 1) + 1
        } else {
            let bounds = |position| self.tile_bounds(position / self.size());
            bounds(positions.start).start as u64..bounds(positions.end - 1).end as u64
        }
    }

    /// About how many runs `positions` lie in, and at least one.
    pub(crate) fn runs(&self, positions: &Range<u64>) -> u64 {
        if positions.is_empty() || self.filetype.contiguous_at(2).is_some() {
            return 1;
        }
        (positions.end - positions.start).div_ceil(self.size() / self.texture.runs as u64)
    }

    /// The first of `positions`, which ascend, that lies at `offset` or later. With none, their end.
    pub(crate) fn position_at(&self, offset: u64, positions: Range<u64>) -> u64 {
        partition_point(positions, |position| self.offset(position) < offset)
    }

    /// The position of the first etype that starts at or after the end of a file of `len` bytes.
    pub(crate) fn end(&self, len: u64) -> u64 {
        if self.size() == 0 {
            return 0;
        }
        let is_inside = |etypes| self.byte_offset(etypes).is_ok_and(|offset| offset < len);
        partition_point(0..i64::MAX as u64 / self.unit, is_inside) * self.unit
    }
}

/// The first number that is not `before`, of a range in which all that are come first.
fn partition_point(Range { mut start, mut end }: Range<u64>, before: impl Fn(u64) -> bool) -> u64 {
    while start < end {
        let middle = start.midpoint(end);
        if before(middle) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    start
}
