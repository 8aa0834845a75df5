//! What the engine needs to know of memory that is not contiguous.

/// Maps the bytes of a message to memory that is not contiguous.
///
/// Both functions take any offset into the packed message, in any order. They run inside the
/// engine, so they call no user code.
pub trait Layout: Send + Sync {
    /// Fills `out` with the packed bytes from `offset` on.
    ///
    /// # Safety
    /// `base` is valid for reads of all that the layout covers, and the range is within the message.
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]);

    /// Stores `bytes` as the packed bytes from `offset` on.
    ///
    /// # Safety
    /// `base` is valid for writes of all that the layout covers, and the range is within the message.
    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]);
}
