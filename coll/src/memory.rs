//! The bytes that spans stand for, and the copies and reductions on them.

use std::sync::Arc;

use rankwire_p2p::{Buffer, Error, ErrorKind, Layout};
use rankwire_ptl::copy_payload;

use crate::builder::ALIGNMENT;
use crate::reduction::AnyReduction;

/// Memory with gaps is packed this much at a time, which stays in the nearest cache.
const PIECE: usize = 8 << 10;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is read as bytes")] [u8; ALIGNMENT]);

/// Temporary bytes of no particular value.
#[derive(Default)]
pub struct Scratch(Vec<Line>);

impl Scratch {
    /// The start of at least `len` bytes.
    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> Result<*mut u8, Error> {
        if len > self.0.len() * ALIGNMENT {
            self.grow(len)?;
        }
        Ok(self.start())
    }

    #[inline(always)]
    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    #[cold]
    fn grow(&mut self, len: usize) -> Result<(), Error> {
        let message = || format!("there is no memory for a collective's {len} temporary bytes");
        self.0 = Vec::new();
        self.0
            .try_reserve_exact(len.div_ceil(ALIGNMENT))
            .map_err(|_| Error::new(ErrorKind::System, message()))?;
        self.0.resize(len.div_ceil(ALIGNMENT), Line([0; ALIGNMENT]));
        Ok(())
    }
}

/// A layout from one of its packed bytes on.
struct Tail(Arc<dyn Layout>, usize);

impl Layout for Tail {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller's promise, for a range that lies within the whole layout too.
        unsafe { self.0.pack(base, self.1 + offset, out) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the same.
        unsafe { self.0.unpack(base, self.1 + offset, bytes) }
    }
}

/// Some packed bytes of a buffer.
///
/// Its unsafe functions need the bytes that they read to be readable, and those that they write to be writable and
/// not in use otherwise. Parts that meet in one function have one length.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    /// The first byte, or the layout's base.
    ptr: *mut u8,
    /// The layout, and where in its packed bytes the part begins.
    layout: Option<(&'a Arc<dyn Layout>, usize)>,
    pub len: usize,
}

impl<'a> Part<'a> {
    #[inline(always)]
    pub fn contiguous(ptr: *mut u8, len: usize) -> Self {
        Self { ptr, layout: None, len }
    }

    #[inline(always)]
    pub fn of(buffer: &'a Buffer, start: usize, len: usize) -> Self {
        Self { ptr: buffer.ptr, layout: buffer.layout.as_ref().map(|layout| (layout, 0)), len }
            .cut(start, len)
    }

    #[inline(always)]
    fn cut(self, start: usize, len: usize) -> Self {
        match self.layout {
            None => Self::contiguous(self.ptr.wrapping_add(start), len),
            Some((layout, offset)) => Self { layout: Some((layout, offset + start)), len, ..self },
        }
    }

    /// For a send or a receive.
    #[inline]
    pub fn buffer(self) -> Buffer {
        let layout = self.layout.filter(|_| self.len != 0).map(|(layout, offset)| match offset {
            0 => Arc::clone(layout),
            _ => Arc::new(Tail(Arc::clone(layout), offset)),
        });
        Buffer { layout, ..Buffer::contiguous(self.ptr, self.len) }
    }

    /// The bytes of a part that is contiguous and not empty.
    #[inline(always)]
    pub fn bytes(self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.ptr, self.len)
    }

    #[inline(always)]
    pub unsafe fn copy_to(self, target: Self) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.layout, target.layout) {
                _ if target.len == 0 => {}
                (None, None) => copy_payload(&*self.bytes(), target.ptr),
                _ => self.copy_with_gaps(target),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_with_gaps(self, target: Self) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.layout, target.layout) {
                (None, Some((layout, offset))) => layout.unpack(target.ptr, offset, &*self.bytes()),
                (Some((layout, offset)), None) => layout.pack(self.ptr, offset, &mut *target.bytes()),
                _ => self.buffer().copy_to(&target.buffer(), target.len),
            }
        }
    }

    /// Stores `left op right` in this part, which is one of them or apart from both, and is not empty.
    #[inline(always)]
    pub unsafe fn reduce(self, left: Self, right: Self, reduction: &AnyReduction<'_>) -> Result<(), Error> {
        let is_contiguous = self.layout.is_none() && left.layout.is_none() && right.layout.is_none();
        // SAFETY: the caller's promise. No arm has a shared reference to the bytes that it writes.
        unsafe {
            if is_contiguous && self.ptr == right.ptr {
                reduction.combine.combine(&*left.bytes(), &mut *self.bytes());
            } else if is_contiguous && self.ptr != left.ptr {
                reduction.combine.combine_into(&*left.bytes(), &*right.bytes(), &mut *self.bytes());
            } else if is_contiguous && reduction.commutative {
                reduction.combine.combine(&*right.bytes(), &mut *self.bytes());
            } else {
                return self.reduce_in_pieces(left, right, reduction);
            }
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn reduce_in_pieces(
        self,
        left: Self,
        right: Self,
        reduction: &AnyReduction<'_>,
    ) -> Result<(), Error> {
        let piece = ((PIECE / reduction.element).max(1) * reduction.element).min(self.len);
        let mut scratch = [Scratch::default(), Scratch::default()];
        let starts = [scratch[0].reserve(piece)?, scratch[1].reserve(piece)?];
        for start in (0..self.len).step_by(piece) {
            let len = piece.min(self.len - start);
            let [first, second] = starts.map(|ptr| Part::contiguous(ptr, len));
            // SAFETY: the caller's promise, and each scratch holds a piece.
            unsafe {
                left.cut(start, len).copy_to(first);
                right.cut(start, len).copy_to(second);
                reduction.combine.combine(&*first.bytes(), &mut *second.bytes());
                second.copy_to(self.cut(start, len));
            }
        }
        Ok(())
    }
}
