//! What one call does to one target.

use std::sync::Arc;

use rankwire_datatype::Datatype;
use rankwire_pml::Buffer;

use crate::update::Update;

/// What is done to the target's bytes. Each buffer has as many as the access, but for the operand of
/// [`Action::Keep`](crate::Action::Keep), which is not read.
#[allow(missing_docs)]
pub enum Operation {
    /// They are replaced with the buffer's.
    Put(Buffer),
    /// They are copied to the buffer.
    Get(Buffer),
    /// Each element is updated atomically, and its old value goes to `result`.
    Accumulate { update: Update, operand: Buffer, result: Option<Buffer> },
    /// If they equal `expected`, they are replaced with `new`, atomically. All buffers are contiguous, and at most
    /// [`Operation::LONGEST_SWAP`] long.
    CompareAndSwap { new: Buffer, expected: Buffer, result: Buffer },
}

impl Operation {
    /// The most bytes that are compared and swapped.
    pub const LONGEST_SWAP: usize = 32;
}

/// How the target's bytes lie, from the displacement on.
#[derive(Clone, Copy)]
pub enum Spread<'a> {
    /// In one run, which starts this many bytes further.
    Run(isize),
    /// As items of a datatype. The last may be cut short.
    Items(&'a Arc<Datatype>),
}

/// An operation, and its target.
pub struct Access<'a> {
    /// The target's rank in the window.
    pub rank: i32,
    /// In the target's units, or an address in a dynamic window.
    pub displacement: isize,
    /// How the bytes lie there.
    pub spread: Spread<'a>,
    /// How many there are.
    pub len: usize,
    /// What is done to them.
    pub operation: Operation,
}

impl Access<'_> {
    /// Where the bytes start and end, from the displacement on. There is at least one.
    pub(crate) fn hull(&self) -> (i128, i128) {
        match self.spread {
            Spread::Run(offset) => (offset as i128, offset as i128 + self.len as i128),
            Spread::Items(datatype) => {
                let last = ((self.len - 1) / datatype.size()) as i128 * datatype.bounds().extent as i128;
                let (lower, extent) =
                    (datatype.true_bounds().lower as i128, datatype.true_bounds().extent as i128);
                (lower + last.min(0), lower + extent + last.max(0))
            }
        }
    }

    /// The bytes, where the displacement leads to `start`.
    pub(crate) fn memory(&self, start: *mut u8) -> Buffer {
        match self.spread {
            Spread::Run(offset) => Buffer::contiguous(start.wrapping_offset(offset), self.len),
            Spread::Items(datatype) => {
                Buffer { layout: Some(datatype.clone()), ..Buffer::contiguous(start, self.len) }
            }
        }
    }
}
