//! The program's memory, as a message's source or destination.

use std::sync::Arc;

use rankwire_datatype::{Layout, TypeCode};
use rankwire_ptl::copy_payload;

/// Memory that a send reads or a receive writes. Making one is safe; using it is not.
#[derive(Clone)]
pub struct Buffer {
    /// The first byte, or the layout's base. It may be null when `len` is 0.
    pub ptr: *mut u8,
    /// The length of the packed bytes.
    pub len: usize,
    /// `None` for contiguous memory.
    pub layout: Option<Arc<dyn Layout>>,
    /// The type of its elements, where a receive is to check that.
    pub code: TypeCode,
}

// SAFETY: whoever starts an operation lends the memory to it, whichever thread then drives it.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives out only its address.
unsafe impl Sync for Buffer {}

/// A layout from a packed offset on.
struct Tail(Arc<dyn Layout>, usize);

impl Layout for Tail {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the contract is the same.
        unsafe { self.0.pack(base, self.1 + offset, out) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the contract is the same.
        unsafe { self.0.unpack(base, self.1 + offset, bytes) }
    }
}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self = Self::contiguous(std::ptr::null_mut(), 0);

    /// `len` bytes at `ptr`.
    #[inline]
    pub const fn contiguous(ptr: *mut u8, len: usize) -> Self {
        Self { ptr, len, layout: None, code: TypeCode::ANY }
    }

    /// A slice, to be sent and never written.
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self::contiguous(bytes.as_ptr().cast_mut(), bytes.len())
    }

    /// A slice, to be received into.
    #[inline]
    pub fn of_mut(bytes: &mut [u8]) -> Self {
        Self::contiguous(bytes.as_mut_ptr(), bytes.len())
    }

    /// The `len` packed bytes from `offset` on, as a buffer of their own.
    #[inline]
    pub fn part(&self, offset: usize, len: usize) -> Self {
        let (ptr, layout) = match &self.layout {
            Some(layout) if offset != 0 => (self.ptr, Some(Arc::new(Tail(layout.clone(), offset)) as _)),
            layout => (self.ptr.wrapping_add(offset), layout.clone()),
        };
        Self { ptr, len, layout, code: TypeCode::ANY }
    }

    /// A part of a contiguous buffer.
    ///
    /// # Safety
    /// The buffer is contiguous, holds the range, and is readable and unchanged for `'a`.
    #[inline]
    pub unsafe fn slice<'a>(&self, offset: usize, len: usize) -> &'a [u8] {
        if self.ptr.is_null() {
            &[]
        } else {
            // SAFETY: the caller's promise; the pointer can be null only with no bytes.
            unsafe { std::slice::from_raw_parts(self.ptr.wrapping_add(offset), len) }
        }
    }

    /// Appends `len` packed bytes, from `offset` on, to `out`.
    ///
    /// # Safety
    /// The buffer is readable, and holds the range.
    pub unsafe fn append_to(&self, offset: usize, len: usize, out: &mut Vec<u8>) {
        match &self.layout {
            // SAFETY: the caller's promise.
            None => out.extend_from_slice(unsafe { self.slice(offset, len) }),
            Some(_) => {
                let start = out.len();
                out.resize(start + len, 0);
                // SAFETY: the caller's promise.
                unsafe { self.read(offset, &mut out[start..]) }
            }
        }
    }

    /// Fills `out` with the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The buffer is readable, and holds the range.
    pub unsafe fn read(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.layout {
                None => out.copy_from_slice(self.slice(offset, out.len())),
                Some(layout) => layout.pack(self.ptr, offset, out),
            }
        }
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The buffer is writable, and holds the range.
    #[inline(always)]
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise. A C program's send to itself may overlap, which the copy allows.
        unsafe {
            match &self.layout {
                None => copy_payload(bytes, self.ptr.wrapping_add(offset)),
                Some(_) if bytes.is_empty() => {}
                Some(layout) => layout.unpack(self.ptr, offset, bytes),
            }
        }
    }

    /// Copies the first `len` packed bytes to `target`, with no full-size temporary.
    ///
    /// # Safety
    /// This buffer is readable, `target` is writable, and both hold `len` bytes.
    pub unsafe fn copy_to(&self, target: &Self, len: usize) {
        const STEP: usize = 32 << 10;
        if self.layout.is_none() {
            // SAFETY: the caller's promise.
            return unsafe { target.write(0, self.slice(0, len)) };
        }
        let mut piece = Vec::new();
        for offset in (0..len).step_by(STEP) {
            piece.clear();
            // SAFETY: the caller's promise, for a part of the range.
            unsafe {
                self.append_to(offset, STEP.min(len - offset), &mut piece);
                target.write(offset, &piece);
            }
        }
    }
}
