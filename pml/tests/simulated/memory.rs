//! Buffers with known contents and guard bytes.

use std::sync::Arc;

use rankwire_pml::{Buffer, Layout};

const GUARD: u8 = 0xee;

/// Every second byte.
struct Alternate;

impl Layout for Alternate {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller's promise.
        (offset..).zip(out).for_each(|(at, byte)| *byte = unsafe { *base.add(2 * at) });
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        (offset..).zip(bytes).for_each(|(at, &byte)| unsafe { *base.add(2 * at) = byte });
    }
}

fn byte_of(message: usize, at: usize) -> u8 {
    ((message as u64 * 0x1_0001 + at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

pub struct Memory {
    bytes: Vec<u8>,
    pub len: usize,
    stride: usize,
}

impl Memory {
    pub fn blank(len: usize, strided: bool) -> Self {
        let stride = 1 + usize::from(strided);
        Self { bytes: vec![GUARD; len * stride + 16], len, stride }
    }

    /// The contents of the message with this number.
    pub fn message(number: usize, len: usize, strided: bool) -> Self {
        let mut memory = Self::blank(len, strided);
        (0..len).for_each(|at| memory.bytes[at * memory.stride] = byte_of(number, at));
        memory
    }

    pub fn buffer(&mut self) -> Buffer {
        let layout = (self.stride == 2).then(|| Arc::new(Alternate) as Arc<dyn Layout>);
        Buffer { layout, ..Buffer::contiguous(self.bytes.as_mut_ptr(), self.len) }
    }

    /// Whether it holds the first `len` bytes of a message, and nothing else.
    pub fn holds(&self, number: usize, len: usize) -> bool {
        let expected = |at: usize| {
            if at.is_multiple_of(self.stride) && at / self.stride < len {
                byte_of(number, at / self.stride)
            } else {
                GUARD
            }
        };
        self.bytes.iter().enumerate().all(|(at, &byte)| byte == expected(at))
    }

    /// Overwrites the contents, so that a use after the end of a request shows.
    pub fn spoil(&mut self) {
        std::hint::black_box(&mut self.bytes).fill(0);
        std::hint::black_box(&self.bytes);
    }

    pub fn guard_is_intact(&self) -> bool {
        self.bytes[self.len * self.stride..].iter().all(|&byte| byte == GUARD)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.spoil();
    }
}
