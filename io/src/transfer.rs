//! Bytes that move unchanged between memory and a range of a view.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use rankwire_runtime::{Buffer, Layout};

use crate::mode::Direction;
use crate::piece::Piece;
use crate::view::View;

pub struct Transfer<'a> {
    pub direction: Direction,
    pub view: &'a View,
    pub positions: Range<u64>,
    buffer: Buffer,
}

/// A layout's bytes from a packed position on.
struct Tail(Arc<dyn Layout>, usize);

impl Layout for Tail {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: a range within the tail is within the whole.
        unsafe { self.0.pack(base, self.1 + offset, out) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: as above.
        unsafe { self.0.unpack(base, self.1 + offset, bytes) }
    }
}

/// The first `len` bytes of `space`, which grows if it must. They have no particular value.
pub fn room(space: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if space.len() < len {
        *space = vec![0; len];
    }
    &mut space[..len]
}

impl<'a> Transfer<'a> {
    /// # Safety
    /// For as long as it lives, the buffer is readable, and for a read writable and touched by nothing else. The view
    /// has as many positions from `start` on as the buffer has bytes.
    pub unsafe fn new(direction: Direction, view: &'a View, start: u64, buffer: Buffer) -> Self {
        Self { direction, view, positions: start..start + buffer.len as u64, buffer }
    }

    pub fn len(&self) -> usize {
        self.buffer.len
    }

    pub fn is_contiguous_in_memory(&self) -> bool {
        self.buffer.layout.is_none()
    }

    pub fn span(&self) -> Range<u64> {
        self.view.span(&self.positions)
    }

    /// Its positions at `offsets`, if they ascend.
    pub fn positions_in(&self, offsets: Range<u64>) -> Range<u64> {
        let start = self.view.position_at(offsets.start, self.positions.clone());
        let most = self.positions.end.min(start.saturating_add(offsets.end - offsets.start));
        start..self.view.position_at(offsets.end, start..most)
    }

    /// The offset of its first byte at or after `offset`, if its positions ascend.
    pub fn next_offset(&self, offset: u64) -> Option<u64> {
        let position = self.view.position_at(offset, self.positions.clone());
        (position < self.positions.end).then(|| self.view.offset(position))
    }

    /// The memory of some of its positions.
    pub fn part(&self, positions: Range<u64>) -> Buffer {
        assert!(self.positions.start <= positions.start && positions.end <= self.positions.end);
        let skip = (positions.start - self.positions.start) as usize;
        let len = positions.end.saturating_sub(positions.start) as usize;
        match self.buffer.layout.clone() {
            None => Buffer::contiguous(self.buffer.ptr.wrapping_add(skip), len),
            Some(layout) => Buffer {
                layout: Some(Arc::new(Tail(layout, skip))),
                ..Buffer::contiguous(self.buffer.ptr, len)
            },
        }
    }

    /// The bytes to be written at `positions`. Unless they are contiguous, they are packed into `space`.
    pub fn source<'b>(&'b self, positions: Range<u64>, space: &'b mut Vec<u8>) -> &'b [u8] {
        let part = self.part(positions);
        // SAFETY: it is a part of the buffer, which `new` was promised to be readable.
        unsafe {
            if self.is_contiguous_in_memory() {
                return part.slice(0, part.len);
            }
            let packed = room(space, part.len);
            part.read(0, packed);
            packed
        }
    }

    /// Lets `fill` store the bytes that are read at `positions`, or as many of the first ones as it returns.
    pub fn deliver<E>(
        &self,
        positions: Range<u64>,
        space: &mut Vec<u8>,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<usize, E> {
        assert_eq!(self.direction, Direction::Read);
        let part = self.part(positions);
        if self.is_contiguous_in_memory() && part.len > 0 {
            // SAFETY: it is a part of the buffer, which `new` was promised to be ours to write.
            return fill(unsafe { std::slice::from_raw_parts_mut(part.ptr, part.len) });
        }
        let packed = room(space, part.len);
        let len = fill(packed)?;
        // SAFETY: as above.
        unsafe { part.write(0, &packed[..len]) };
        Ok(len)
    }

    /// Takes the piece that begins at the position `start` out of a window that was read.
    pub fn deliver_piece(&self, start: u64, piece: &Piece, window: &[u8], space: &mut Vec<u8>) {
        let Ok(_) = self.deliver::<Infallible>(start..start + piece.len() as u64, space, |bytes| {
            piece.gather(window, bytes);
            Ok(bytes.len())
        });
    }
}
