//! The memory that a buffer, a count and a datatype describe together.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankwire_datatype::Datatype;
use rankwire_runtime::{Buffer, Worker};

use super::datatype::for_count;
use super::{device, predefined};
use crate::abi::*;

/// Checked arguments that describe a program's memory.
#[derive(Clone, Copy)]
pub struct Region {
    /// The first byte, or with a layout the address that its displacements count from.
    start: *mut u8,
    /// The packed length.
    pub len: usize,
    /// `None` if the bytes are contiguous.
    layout: Option<&'static Arc<Datatype>>,
}

const PAGE: usize = 4096;
/// No data lies in so many bytes around address zero, where the buffer constants point.
const NO_DATA: usize = 2 * PAGE;
/// A buffer in so many bytes around address zero gets a closer look.
static SUSPECT: AtomicUsize = AtomicUsize::new(NO_DATA);

#[inline(always)]
fn is_near_zero(address: usize, span: usize) -> bool {
    address.wrapping_add(PAGE) < span
}

/// In a program that uses a GPU, checks from now on where each buffer lies. Others pay nothing for that.
pub fn watch_for_devices() {
    if device::find_driver() {
        SUSPECT.store(usize::MAX, Relaxed);
    }
}

/// Keeps the code of a branch out of the straight path.
#[cold]
fn declined() -> Option<Region> {
    None
}

impl Region {
    pub const EMPTY: Self = Self { start: std::ptr::null_mut(), len: 0, layout: None };

    #[inline(always)]
    pub unsafe fn new(buf: *mut u8, count: Number, datatype: MPI_Datatype) -> Result<Self> {
        Self::scalars(buf, count.value, datatype)
            .map_or_else(|| Self::general(buf, count.value, count.name, datatype), Ok)
    }

    /// The region of some elements of a predefined type, if the arguments are plainly right.
    #[inline(always)]
    pub fn scalars(buf: *mut u8, count: i64, datatype: MPI_Datatype) -> Option<Self> {
        // With such a count the product cannot overflow.
        let Some(size) = predefined::scalar_size(datatype).filter(|_| (count as u64) < 1 << 56) else {
            return declined();
        };
        if is_near_zero(buf.addr(), SUSPECT.load(Relaxed)) {
            return declined().or((count == 0).then_some(Self::EMPTY));
        }
        Some(Self { start: buf, len: size * count as usize, layout: None })
    }

    #[cold]
    #[inline(never)]
    unsafe fn general(buf: *mut u8, count: i64, name: &'static str, datatype: MPI_Datatype) -> Result<Self> {
        let count = Number::new(count, name).count()?;
        let layout = for_count(datatype, count)?;
        let Some(len) = count.checked_mul(layout.size()).filter(|len| *len <= isize::MAX as usize) else {
            bail!(MPI_ERR_COUNT, "{name} is {count}, more than memory can hold");
        };
        if len > 0 && buf == MPI_IN_PLACE {
            bail!(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed as the buffer for {name}");
        }
        let first = buf.addr().wrapping_add_signed(layout.true_bounds().lower);
        if len > 0 && is_near_zero(first, NO_DATA) {
            bail!(MPI_ERR_BUFFER, "the buffer is a null pointer, but {name} is {count}");
        }
        if len > 0 && device::holds(first) {
            bail!(
                MPI_ERR_BUFFER,
                "the buffer is in a GPU's memory, which rankwire cannot use; copy it to the host"
            );
        }
        Ok(match layout.contiguous_at(count) {
            // Through an integer, because `buf` may be `MPI_BOTTOM`.
            Some(offset) => {
                Self { start: (buf as usize).wrapping_add_signed(offset) as *mut u8, len, layout: None }
            }
            None => Self { start: buf, len, layout: Some(layout) },
        })
    }

    /// For the runtime, which may use it after the datatype's handle is freed.
    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        let layout = self.layout.map(|layout| layout.clone() as _);
        Buffer { layout, ..Buffer::contiguous(self.start, self.len) }
    }

    /// [`Region::buffer`] for a send or a receive, whose predefined types `--strict` compares.
    #[inline(always)]
    pub fn message(self, datatype: MPI_Datatype, worker: &Worker) -> Buffer {
        let mut buffer = self.buffer();
        if worker.is_strict() {
            buffer.code = predefined::code(datatype);
        }
        buffer
    }

    /// For a call that keeps nothing. It leaves the layout's count alone, as an atomic change of that
    /// would wait for the stores of the last send to reach their reader's lines.
    pub unsafe fn lend<R>(self, call: impl FnOnce(&Buffer) -> R) -> R {
        let layout = self.layout.map(|layout| std::ptr::read(layout) as _);
        call(&ManuallyDrop::new(Buffer { layout, ..Buffer::contiguous(self.start, self.len) }))
    }

    /// One of `blocks` equal parts, each a whole number of items.
    #[inline(always)]
    pub fn block(self, index: usize, blocks: usize) -> Self {
        let len = self.len / blocks;
        let span = self.layout.map_or(len as isize, |layout| {
            layout.bounds().extent.wrapping_mul((len / layout.size()) as isize)
        });
        Self { start: self.start.wrapping_offset(span.wrapping_mul(index as isize)), len, ..self }
    }

    /// Whether both begin with one and the same byte, and so are sure to overlap.
    #[inline(always)]
    pub fn begins_as(self, other: Self) -> bool {
        let lowest = |region: Self| {
            region.start.wrapping_offset(region.layout.map_or(0, |layout| layout.true_bounds().lower))
        };
        lowest(self) == lowest(other) && self.len > 0 && other.len > 0
    }

    /// The memory itself, if it is contiguous.
    pub fn contiguous(self) -> Option<*mut [u8]> {
        let start = if self.len == 0 { std::ptr::dangling_mut() } else { self.start };
        self.layout.is_none().then(|| std::ptr::slice_from_raw_parts_mut(start, self.len))
    }

    /// `packed` must have this region's length.
    pub unsafe fn pack_into(self, packed: &mut [u8]) {
        match self.layout {
            Some(layout) => layout.pack(self.start, 0, packed),
            None => std::ptr::copy(self.start, packed.as_mut_ptr(), self.len),
        }
    }

    /// `packed` must have this region's length.
    pub unsafe fn unpack_from(self, packed: &[u8]) {
        self.buffer().write(0, packed);
    }

    pub unsafe fn to_vec(self) -> Result<Vec<u8>> {
        let mut packed = zeroed(self.len)?;
        self.pack_into(&mut packed);
        Ok(packed)
    }
}

/// Like `vec![0; len]`, but a length that memory cannot hold is the caller's error and no abort.
pub fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let failed =
        |()| Error::new(MPI_ERR_NO_MEM, format_args!("cannot allocate {len} times {} bytes", size_of::<T>()));
    bytemuck::try_zeroed_vec(len).map_err(failed)
}
