//! How gfortran, since version 8, describes an array of any type and rank.

use rankwire_datatype::Section;

use super::argument::Argument;
use crate::abi::*;

/// One [`Axis`] for each rank follows it.
#[repr(C)]
struct Descriptor {
    base: *mut u8,
    offset: isize,
    element: usize,
    version: c_int,
    rank: u8,
    type_and_attribute: [u8; 3],
    /// The bytes in one step of a stride.
    span: isize,
}

#[repr(C)]
struct Axis {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// For an argument that is a descriptor.
impl Argument {
    #[inline(always)]
    unsafe fn descriptor(&self) -> &Descriptor {
        &*self.pointer()
    }

    /// The first element.
    #[inline(always)]
    pub unsafe fn base(self) -> Self {
        Self(self.descriptor().base)
    }

    #[inline(always)]
    pub unsafe fn element_size(self) -> usize {
        self.descriptor().element
    }

    /// For each axis, the number of elements and their distance in bytes.
    #[inline(always)]
    unsafe fn axes(self) -> impl Iterator<Item = (usize, isize)> + Clone {
        let &Descriptor { rank, span, .. } = self.descriptor();
        let axes =
            std::slice::from_raw_parts(self.pointer::<Descriptor>().add(1).cast::<Axis>(), rank.into());
        axes.iter().map(move |axis| ((axis.upper - axis.lower + 1).max(0) as usize, axis.stride * span))
    }

    /// Whether it is a scalar or a contiguous vector. That takes no register that an argument is in.
    #[inline(always)]
    pub unsafe fn is_plain(self) -> bool {
        match self.descriptor().rank {
            0 => true,
            1 => self.axes().all(|(_, stride)| stride == self.element_size() as isize),
            _ => false,
        }
    }

    /// An array of assumed size, which is contiguous, looks like an empty one.
    pub unsafe fn is_contiguous(self) -> bool {
        let abuts =
            |row: usize, (count, stride)| (count == 1 || stride == row as isize).then_some(row * count);
        self.axes().any(|(count, _)| count == 0) || self.axes().try_fold(self.element_size(), abuts).is_some()
    }

    pub unsafe fn section(self) -> Result<Section> {
        Ok(Section::new(self.element_size(), self.axes())?)
    }
}
