//! Errors, as values that name the peer and the cause.

use std::fmt;

use rankwire_runtime as runtime;

use crate::Status;

/// The result of a call to rankwire.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A parameter is unknown or has a bad value, or a transport that was asked for cannot be used.
    Setting,
    /// The launcher could not be spoken to, or could not do what was asked, such as a spawn.
    Launcher,
    /// The operating system refused something, such as memory.
    System,
    /// A rank is not in the communicator.
    InvalidRank,
    /// A tag is above [`MAX_TAG`](crate::MAX_TAG).
    InvalidTag,
    /// Some other argument is wrong.
    InvalidArgument,
    /// An access leaves its target's array in a [`Window`](crate::Window).
    OutsideWindow,
    /// A message was longer than its buffer, or than the limit. It is used up.
    Truncated,
    /// A message is not of the type that was asked for, or is damaged. It is used up.
    InvalidData,
    /// A peer cannot be reached, or has failed.
    PeerLost,
    /// The peer or this end has closed the connection, or finalized.
    Closed,
    /// A deadline passed.
    TimedOut,
    /// The ranks of [`run_local`](crate::run_local) wait for each other. The message says for what.
    Deadlock,
    /// A task was not submitted, as its client has as many under way as the server allows.
    QueueFull,
    /// A task names a function that its server does not have.
    UnknownFunction,
    /// A task's function returned an error, or panicked.
    TaskFailed,
    /// The program's own error, from [`Error::other`] or a [`std::io::Error`].
    Other,
}

/// What went wrong, where, and what to try.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    peer: Option<usize>,
    status: Option<Status>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), peer: None, status: None }))
    }

    #[cold]
    pub(crate) fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// An error about the message that `status` describes. `problem` ends a sentence about it.
    #[cold]
    pub(crate) fn refusing(kind: ErrorKind, status: Status, problem: &str) -> Self {
        let (bytes, source, tag) =
            (rankwire_runtime::counted(status.bytes(), "byte"), status.source(), status.tag());
        let message = format!("the message of {bytes} from rank {source} with tag {tag} {problem}");
        Self(Box::new(Details { kind, message, peer: None, status: Some(status) }))
    }

    /// Carries an error of the program's own out of a [scope](crate::Communicator::scope) or a
    /// [local job](crate::run_local).
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, cause.to_string())
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The peer that was lost or has closed, by its rank in the world, if it is of this job.
    pub fn peer(&self) -> Option<usize> {
        self.0.peer
    }

    /// The source and tag of a message that was refused as too long or invalid.
    pub fn status(&self) -> Option<Status> {
        self.0.status
    }
}

#[doc(hidden)]
impl From<runtime::Error> for Error {
    #[cold]
    fn from(error: runtime::Error) -> Self {
        use runtime::ErrorKind as Raw;
        let kind = match error.kind() {
            Raw::Setting => ErrorKind::Setting,
            Raw::Launcher => ErrorKind::Launcher,
            Raw::System | Raw::OutOfMemory => ErrorKind::System,
            Raw::InvalidRank => ErrorKind::InvalidRank,
            Raw::InvalidTag => ErrorKind::InvalidTag,
            Raw::OutsideWindow => ErrorKind::OutsideWindow,
            Raw::Truncated => ErrorKind::Truncated,
            Raw::Mistyped => ErrorKind::InvalidData,
            Raw::PeerLost => ErrorKind::PeerLost,
            Raw::Closed => ErrorKind::Closed,
            Raw::TimedOut => ErrorKind::TimedOut,
            Raw::Deadlock => ErrorKind::Deadlock,
            _ => ErrorKind::InvalidArgument,
        };
        let status = error
            .completion()
            .filter(|_| matches!(kind, ErrorKind::Truncated | ErrorKind::InvalidData))
            .map(Status::new);
        Self(Box::new(Details { kind, message: error.to_string(), peer: error.peer(), status }))
    }
}

/// Lets `?` pass on the program's own failures of input and output, as [`ErrorKind::Other`].
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::other(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// The same as `Display`, so that an error returned from `main` reads well.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
