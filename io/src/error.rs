//! Errors, as values that one rank can pass to another.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// What the calls on a file give.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The operating system refused something, with this `errno`.
    System(i32),
    /// The flags of a mode contradict each other.
    Mode,
    /// The file was opened only for reading.
    ReadOnly,
    /// The file was opened only for writing.
    WriteOnly,
    /// The file was opened for sequential access, which has only the shared pointer.
    Sequential,
    /// A datatype does not suit the view.
    Type,
    /// Some other argument is wrong.
    Argument,
    /// The ranks gave different values where they must give the same.
    NotSame,
    /// Data could not be converted to or from the file's representation.
    Conversion,
    /// A rank cannot be reached, or has died.
    PeerLost,
    /// The ranks could not talk for another reason.
    Messages,
}

/// What went wrong, with the file's path and the cause.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error that says `message`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The failure to do `what` to the file at `path`.
    #[cold]
    pub(crate) fn system(what: impl fmt::Display, path: &Path, cause: impl Into<std::io::Error>) -> Self {
        let cause = cause.into();
        let kind = ErrorKind::System(cause.raw_os_error().unwrap_or(libc::EIO));
        Self::new(kind, format!("cannot {what} {}: {cause}", path.display()))
    }

    /// The error as another rank reports it.
    pub(crate) fn on_rank(self, rank: usize) -> Self {
        Self::new(self.kind, format!("on rank {rank} of the file: {}", self.message))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a number and a text can be encoded")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_else(|_| Self::garbled())
    }

    pub(crate) fn garbled() -> Self {
        Self::new(ErrorKind::Messages, "a message about a file makes no sense")
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)
    }
}

impl std::error::Error for Error {}

impl From<rankwire_runtime::Error> for Error {
    fn from(cause: rankwire_runtime::Error) -> Self {
        let kind = match cause.kind() {
            rankwire_runtime::ErrorKind::PeerLost => ErrorKind::PeerLost,
            rankwire_runtime::ErrorKind::InvalidArgument => ErrorKind::Argument,
            _ => ErrorKind::Messages,
        };
        Self::new(kind, cause.to_string())
    }
}
