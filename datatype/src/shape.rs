//! Where a datatype's bytes lie, and the loops that copy them.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// An ordered set of bytes in memory.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// Added to every displacement in `kind`.
    pub offset: isize,
    /// The number of bytes.
    pub len: usize,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Run,
    /// `len / each.len` copies, at least two.
    Repeat {
        stride: isize,
        each: Arc<Shape>,
    },
    /// Non-empty shapes, each with the packed position at which it starts.
    Sequence(Arc<[(usize, Shape)]>),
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

    /// The shapes one after the other. The caller has checked that the total length fits.
    pub fn sequence(shapes: Vec<Shape>) -> Self {
        let mut parts: Vec<(usize, Shape)> = Vec::new();
        let mut len = 0;
        for shape in shapes.into_iter().filter(|shape| shape.len > 0) {
            let start = len;
            len += shape.len;
            match parts.last_mut() {
                Some((_, last)) if last.is_continued_by(&shape) => last.len += shape.len,
                _ => parts.push((start, shape)),
            }
        }
        match parts.len() {
            0 => Self::run(0),
            1 => parts.remove(0).1,
            _ => Self { offset: 0, len, kind: Kind::Sequence(parts.into()) },
        }
    }

    fn is_continued_by(&self, next: &Shape) -> bool {
        self.is_run() && next.is_run() && self.offset.wrapping_add_unsigned(self.len) == next.offset
    }

    /// Copies bytes `skip..skip + len` of an endless row of this shape, `stride` apart, to `packed` if
    /// `PACK`, and from it otherwise. Addresses are integers because `MPI_BOTTOM` makes the base null.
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
                Kind::Sequence(parts) => copy_parts::<PACK>(parts, base, skip, packed, len),
            }
        }
    }
}

unsafe fn copy_parts<const PACK: bool>(
    parts: &[(usize, Shape)],
    base: usize,
    skip: usize,
    packed: *mut u8,
    len: usize,
) {
    let first = if skip == 0 { 0 } else { parts.partition_point(|(start, _)| *start <= skip) - 1 };
    let (mut within, mut done) = (skip - parts[first].0, 0);
    for (_, part) in &parts[first..] {
        let take = (part.len - within).min(len - done);
        // SAFETY: this is the share of the caller's range that lies in `part`.
        unsafe { part.copy::<PACK>(base, within, packed.add(done), take) };
        (within, done) = (0, done + take);
        if done == len {
            return;
        }
    }
}

/// Copies `count` runs. For the common lengths the loop is compiled with the length as a constant.
unsafe fn copy_runs<const PACK: bool>(
    first: usize,
    stride: isize,
    packed: *mut u8,
    len: usize,
    count: usize,
) {
    // A long column touches more pages than the TLB holds. Going back and forth starts each pass on the
    // pages that the last one ended on.
    static BACKWARDS: AtomicBool = AtomicBool::new(false);
    let is_long_column = count >= 1024 && stride.unsigned_abs() >= len.max(4096);
    let backwards = is_long_column && BACKWARDS.fetch_not(Relaxed);
    macro_rules! copy_each {
        ($len:expr) => {
            if backwards { copy_each!($len, (0..count).rev()) } else { copy_each!($len, 0..count) }
        };
        ($len:expr, $runs:expr) => {
            for n in $runs {
                let address = first.wrapping_add_signed(stride.wrapping_mul(n as isize));
                // SAFETY: run `n` is part of the range that the caller vouches for.
                unsafe { copy_run::<PACK>(address, packed.add(n * $len), $len) }
            }
        };
    }
    match len {
        1 => copy_each!(1),
        2 => copy_each!(2),
        4 => copy_each!(4),
        8 => copy_each!(8),
        16 => copy_each!(16),
        _ => copy_each!(len),
    }
}

/// Copies one run. A short one is one move, or two that may overlap, which saves the call to `memcpy`.
#[inline(always)]
unsafe fn copy_run<const PACK: bool>(address: usize, packed: *mut u8, len: usize) {
    let memory = ptr::with_exposed_provenance_mut::<u8>(address);
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: both sides are valid for `len` bytes and apart, and no arm's `half` exceeds `len`.
    unsafe {
        let both_ends = |half: usize| {
            ptr::copy_nonoverlapping(from, to, half);
            if len != half {
                ptr::copy_nonoverlapping(from.add(len - half), to.add(len - half), half);
            }
        };
        match len {
            4..8 => both_ends(4),
            8..16 => both_ends(8),
            16..=32 => both_ends(16),
            _ => ptr::copy_nonoverlapping(from, to, len),
        }
    }
}
