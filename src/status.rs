//! What a receive or a probe says about its message.

use std::fmt;

use bytemuck::Pod;
use rankwire_runtime::{Completion, NULL_RANK};

use crate::buffer::element_size;
use crate::{Error, ErrorKind, Result, Tag};

/// The source, tag and length of a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status {
    source: i32,
    tag: i32,
    bytes: usize,
}

impl Status {
    pub(crate) const NULL: Self = Self::new(Completion::NULL);

    #[inline]
    pub(crate) const fn new(completion: Completion) -> Self {
        Self { source: completion.source, tag: completion.tag, bytes: completion.len }
    }

    /// The status of a message that should hold whole elements of `size` bytes.
    #[inline(always)]
    pub(crate) fn of_elements(completion: Completion, size: usize) -> Result<Self> {
        let status = Self::new(completion);
        // The first test saves a division where the size is not known at compile time.
        if (size.is_power_of_two() && status.bytes & (size - 1) == 0) || status.bytes.is_multiple_of(size) {
            return Ok(status);
        }
        Err(Error::refusing(ErrorKind::InvalidData, status, &partial_element(size)))
    }

    /// Whether no message came in: the operation was a send, or named the null peer.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.source == NULL_RANK
    }

    /// The sender's rank in the communicator. It is `usize::MAX` if the status [is null](Self::is_null).
    #[inline]
    pub fn source(&self) -> usize {
        usize::try_from(self.source).unwrap_or(usize::MAX)
    }

    /// The message's tag. It is `Tag::MAX` if the status [is null](Self::is_null).
    #[inline]
    pub fn tag(&self) -> Tag {
        Tag::try_from(self.tag).unwrap_or(Tag::MAX)
    }

    /// The message's length in bytes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The message's length in whole elements of type `T`.
    #[inline]
    pub fn count<T: Pod>(&self) -> usize {
        self.bytes / element_size::<T>()
    }
}

#[cold]
pub(crate) fn partial_element(size: usize) -> String {
    format!("is not a whole number of elements of {size} bytes; check the types at both ends")
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null() {
            return f.write_str("Status(null)");
        }
        let Self { source, tag, bytes } = self;
        f.debug_struct("Status").field("source", source).field("tag", tag).field("bytes", bytes).finish()
    }
}
