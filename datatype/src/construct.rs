//! MPI's datatype constructors, in terms of three steps: repeat, join and resize.

use crate::datatype::{Bounds, Datatype, MAX_DEPTH, TypeError};
use crate::element::{Element, Fields, Signature};
use crate::sequence::Sequence;
use crate::shape::Shape;

type Built = Result<Datatype, TypeError>;

/// Bounds in arithmetic that products of two addresses cannot overflow.
#[derive(Clone, Copy)]
struct Interval {
    lower: i128,
    upper: i128,
}

impl Interval {
    fn of(bounds: Bounds) -> Self {
        Self { lower: bounds.lower as i128, upper: bounds.lower as i128 + bounds.extent as i128 }
    }

    fn shifted(self, by: i128) -> Self {
        Self { lower: self.lower + by, upper: self.upper + by }
    }

    fn hull(self, other: Self) -> Self {
        Self { lower: self.lower.min(other.lower), upper: self.upper.max(other.upper) }
    }

    fn bounds(self) -> Result<Bounds, TypeError> {
        fit(self.upper)?;
        Ok(Bounds { lower: fit(self.lower)?, extent: fit(self.upper - self.lower)? })
    }
}

fn fit(value: i128) -> Result<isize, TypeError> {
    isize::try_from(value).map_err(|_| TypeError::TooLarge)
}

/// Items of one type, and the range in which their origins lie.
struct Copies<'a> {
    old: &'a Datatype,
    /// They and their packed bytes both fit in an `isize`.
    count: usize,
    origins: Interval,
}

impl<'a> Copies<'a> {
    fn none(old: &'a Datatype) -> Self {
        Self { old, count: 0, origins: Interval { lower: i128::MAX, upper: i128::MIN } }
    }

    /// Adds `count` more, from `offset` on and `stride` apart.
    #[inline(always)]
    fn add(&mut self, offset: isize, count: usize, stride: isize) -> Result<(), TypeError> {
        if count > 0 {
            let fits = |total: &usize| total.saturating_mul(self.old.size().max(1)) <= isize::MAX as usize;
            self.count = self.count.checked_add(count).filter(fits).ok_or(TypeError::TooLarge)?;
            let (first, reach) = (offset as i128, (count - 1) as isize as i128 * stride as i128);
            let (lower, upper) = if stride < 0 { (first + reach, first) } else { (first, first + reach) };
            self.origins = self.origins.hull(Interval { lower, upper });
        }
        Ok(())
    }
}

/// The size and bounds of a type under construction.
#[derive(Default)]
struct Measure {
    size: usize,
    data: Option<Interval>,
    /// The data with each item's own padding. The standard's formula drops that padding where an item is misaligned,
    /// but other libraries keep it, and programs count on whole items within an extent.
    items: Option<Interval>,
    markers: Option<Interval>,
    alignment: usize,
    depth: usize,
}

impl Measure {
    fn add(&mut self, Copies { old, count, origins }: Copies<'_>) -> Result<(), TypeError> {
        self.depth = self.depth.max(old.depth);
        if count == 0 {
            return Ok(());
        }
        self.size = fit(self.size as i128 + count as i128 * old.size() as i128)? as usize;
        let cover = |so_far: Option<Interval>, bounds| {
            let one = Interval::of(bounds);
            let all = one.shifted(origins.lower).hull(one.shifted(origins.upper));
            Some(so_far.map_or(all, |so_far| so_far.hull(all)))
        };
        if old.size() > 0 {
            self.data = cover(self.data, old.true_bounds);
            self.items = cover(self.items, old.bounds);
            self.alignment = self.alignment.max(old.alignment);
        }
        if old.resized {
            self.markers = cover(self.markers, old.bounds);
        }
        Ok(())
    }

    fn finish(self, shape: Shape, signature: Signature) -> Built {
        let alignment = self.alignment.max(1);
        let true_bounds = self.data.map_or(Ok(Bounds::default()), Interval::bounds)?;
        let items =
            self.items.filter(|_| self.markers.is_none()).map_or(Ok(Bounds::default()), Interval::bounds)?;
        let padded = (items.extent as usize).next_multiple_of(alignment);
        let natural = Interval { lower: 0, upper: padded as i128 }.shifted(items.lower as i128);
        let (bounds, resized) = (self.markers.unwrap_or(natural).bounds()?, self.markers.is_some());
        Ok(Datatype { shape, signature, bounds, true_bounds, resized, alignment, depth: self.depth })
    }
}

impl Datatype {
    /// A predefined type.
    pub fn of(element: Element) -> Self {
        let (shape, end, alignment) = match element {
            Element::Scalar(scalar) => (Shape::run(scalar.size()), scalar.size(), scalar.alignment()),
            Element::Pair(value, index) => {
                let at = value.size().next_multiple_of(index.alignment());
                let (byte, mut runs) = (Shape::run(1), Sequence::new(2));
                runs.push(0, &byte, value.size(), 1);
                runs.push(at as isize, &byte, index.size(), 1);
                (runs.finish(), at + index.size(), value.alignment().max(index.alignment()))
            }
        };
        Self {
            shape,
            signature: Signature::Uniform(element),
            bounds: Bounds { lower: 0, extent: end.next_multiple_of(alignment) as isize },
            true_bounds: Bounds { lower: 0, extent: end as isize },
            resized: false,
            alignment,
            depth: 0,
        }
    }

    /// The distance in bytes that `items` of this type span.
    pub fn distance(&self, items: isize) -> Result<isize, TypeError> {
        items.checked_mul(self.bounds.extent).ok_or(TypeError::TooLarge)
    }

    /// `count` items in a row.
    pub fn contiguous(&self, count: usize) -> Built {
        self.repeated(count, self.bounds.extent)?.nested()
    }

    /// `count` blocks of `block` items, `stride` bytes apart.
    pub fn vector(&self, count: usize, block: usize, stride: isize) -> Built {
        self.repeated(block, self.bounds.extent)?.repeated(count, stride)?.nested()
    }

    /// Blocks in the order given, each a displacement in bytes, a number of items and their type.
    pub fn structure<'a>(blocks: impl IntoIterator<Item = (isize, usize, &'a Datatype)>) -> Built {
        Self::joined(blocks)?.nested()
    }

    /// The same bytes within other bounds.
    pub fn resized(&self, bounds: Bounds) -> Built {
        self.clone().within(bounds)?.nested()
    }

    /// The same type, as one more level of construction.
    pub fn duplicate(&self) -> Built {
        self.clone().nested()
    }

    pub(crate) fn repeated(&self, count: usize, stride: isize) -> Built {
        let (mut measure, mut copies) = (Measure::default(), Copies::none(self));
        copies.add(0, count, stride)?;
        measure.add(copies)?;
        measure.finish(self.shape.repeated(count, stride), self.signature.clone())
    }

    pub(crate) fn joined<'a>(blocks: impl IntoIterator<Item = (isize, usize, &'a Datatype)>) -> Built {
        let mut blocks = blocks.into_iter().peekable();
        let mut shapes = Sequence::new(blocks.size_hint().1.unwrap_or(0));
        let (mut measure, mut fields) = (Measure::default(), Fields::default());
        while let Some(&(_, _, old)) = blocks.peek() {
            let mut copies = Copies::none(old);
            while let Some((offset, count, _)) = blocks.next_if(|block| std::ptr::eq(block.2, old)) {
                copies.add(offset, count, old.bounds.extent)?;
                fit(measure.size as i128 + (copies.count * old.size()) as i128)?;
                shapes.push(offset, &old.shape, count, old.bounds.extent);
            }
            fields.push(&old.signature, copies.count * old.size());
            measure.add(copies)?;
        }
        measure.finish(shapes.finish(), fields.finish())
    }

    pub(crate) fn within(self, bounds: Bounds) -> Built {
        Ok(Self { bounds: Interval::of(bounds).bounds()?, resized: true, ..self })
    }

    /// Copying and dropping recurse once for each level, so levels are counted.
    pub(crate) fn nested(self) -> Built {
        if self.depth == MAX_DEPTH {
            Err(TypeError::TooDeep)
        } else {
            Ok(Self { depth: self.depth + 1, ..self })
        }
    }
}
