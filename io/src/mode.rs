//! What a file is opened for.

use crate::error::{Error, ErrorKind, Result};

/// Which way data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file to memory.
    Read,
    /// From memory to the file.
    Write,
}

/// How a file is opened. All ranks give the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It is made if it does not exist.
    pub create: bool,
    /// With `create`, it must not exist.
    pub exclusive: bool,
    /// It is removed when it is closed.
    pub delete_on_close: bool,
    /// Its pointers start at its end.
    pub append: bool,
    /// It is accessed only through the shared pointer.
    pub sequential: bool,
}

impl Mode {
    /// A direction that it allows.
    pub(crate) fn any_direction(self) -> Direction {
        if self.read { Direction::Read } else { Direction::Write }
    }

    /// The flags as one number, if they make sense together.
    pub(crate) fn checked(self) -> Result<u64> {
        let Self { read, write, create, exclusive, delete_on_close, append, sequential } = self;
        let fault = if !read && !write {
            "the mode must be exactly one of read-only, write-only and read-write"
        } else if !write && (create || exclusive) {
            "a file that is opened read-only cannot be created"
        } else if read && write && sequential {
            "a sequential file is either read or written, not both"
        } else {
            let flags = [read, write, create, exclusive, delete_on_close, append, sequential];
            return Ok(flags.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag)));
        };
        Err(Error::new(ErrorKind::Mode, fault))
    }
}
