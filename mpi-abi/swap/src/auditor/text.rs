//! A C string that needs no heap.

/// The loader takes no auditor whose path is longer than 255 bytes.
const CAPACITY: usize = 1024;

/// A pointer to it is a pointer to its first byte.
#[repr(C)]
pub struct Text {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Text {
    pub const EMPTY: Self = Self { bytes: [0; CAPACITY], len: 0 };

    /// What does not fit is cut off.
    pub fn join(parts: &[&[u8]]) -> Self {
        let mut text = Self::EMPTY;
        for (slot, &byte) in text.bytes[..CAPACITY - 1].iter_mut().zip(parts.iter().copied().flatten()) {
            *slot = byte;
            text.len += 1;
        }
        text
    }

    pub fn is_cut_off(&self) -> bool {
        self.len == CAPACITY - 1
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
