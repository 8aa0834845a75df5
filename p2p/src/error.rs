//! Errors, as values that name the peer and the cause.

use std::fmt;
use std::sync::Arc;

use rankwire_pml::{Failure, Reason};

use crate::request::Completion;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A parameter is unknown or has a bad value, or a transport that was asked for cannot be used.
    Setting,
    /// The launcher could not be spoken to.
    Launcher,
    /// The operating system refused something.
    System,
    /// No memory, or no handle, is left for another request or window.
    OutOfMemory,
    /// A rank is not in the communicator.
    InvalidRank,
    /// A tag is negative.
    InvalidTag,
    /// A handle names no request or message.
    InvalidHandle,
    /// Some other argument is wrong.
    InvalidArgument,
    /// A partitioned request is not at a point where the call makes sense.
    InvalidState,
    /// An access leaves the memory that its target has in the window.
    OutsideWindow,
    /// An access or a synchronisation does not suit the epochs that are open.
    OutsideEpoch,
    /// A message was longer than its buffer. What fits was received.
    Truncated,
    /// A message of one number type met a receive of another.
    Mistyped,
    /// A peer cannot be reached, or has died.
    PeerLost,
    /// The peer or this end has closed the connection, or finalized.
    Closed,
    /// A deadline passed.
    TimedOut,
    /// The ranks of a job inside one process wait for each other.
    Deadlock,
}

/// What went wrong, where, and what to try.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    world_rank: Option<usize>,
    completion: Option<Completion>,
    failure: Option<Failure>,
}

impl Error {
    /// An error that says `message`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            world_rank: None,
            completion: None,
            failure: None,
        }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The peer that was lost or has closed, by its rank in the world, if it is of this job.
    pub fn peer(&self) -> Option<usize> {
        self.0.world_rank
    }

    /// How far the request that failed had come.
    pub fn completion(&self) -> Option<Completion> {
        self.0.completion
    }

    pub(crate) fn caused_by(mut self, failure: Failure, world_rank: Option<usize>) -> Self {
        (self.0.failure, self.0.world_rank) = (Some(failure), world_rank);
        self
    }

    /// Whether an operation on a communicator gave it.
    pub fn is_failure(&self) -> bool {
        self.0.failure.is_some()
    }

    pub(crate) fn after(mut self, completion: Completion) -> Self {
        self.0.completion = Some(completion);
        self
    }

    /// As the failure of a promise, which gives it back.
    pub fn into_failure(mut self) -> Failure {
        self.0.failure.take().unwrap_or_else(|| Failure::Own(Reason(Arc::new(self))))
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

impl From<rankwire_bootstrap::Error> for Error {
    fn from(cause: rankwire_bootstrap::Error) -> Self {
        Self::new(ErrorKind::Launcher, cause.to_string())
    }
}
