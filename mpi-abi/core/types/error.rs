//! Why a call failed.

use std::ffi::c_int;
use std::fmt;

use rankwire_datatype::TypeError;
use rankwire_runtime::ErrorKind;

use super::constants::*;
use super::handle::{MPI_Errhandler, Owner};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Boxed, so that a result fits in a register.
pub struct Error(Box<Failure>);

pub struct Failure {
    pub code: c_int,
    pub message: String,
    /// Whose handler is told, if not that of the call's object.
    pub owner: Option<Owner>,
    /// The handler that is told, if not that of the owner.
    pub handler: Option<MPI_Errhandler>,
}

/// Returns an error of a class, with a formatted message.
macro_rules! bail {
    ($class:expr, $($message:tt)*) => {
        return Err($crate::types::error::Error::new($class, format_args!($($message)*)))
    };
}
pub(crate) use bail;

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: c_int, message: fmt::Arguments) -> Self {
        Self(Box::new(Failure { code, message: message.to_string(), owner: None, handler: None }))
    }

    pub fn code(&self) -> c_int {
        self.0.code
    }

    pub fn into_failure(self) -> Failure {
        *self.0
    }

    /// Directs the error to the handler of `owner`, for calls that are not passed that by value.
    pub fn on(mut self, owner: impl Into<Owner>) -> Self {
        self.0.owner = Some(owner.into());
        self
    }

    /// Directs the error to `handler`, which the call was given for an object that it has failed to make.
    pub fn through(mut self, handler: MPI_Errhandler) -> Self {
        self.0.handler = Some(handler);
        self
    }

    /// Names the parameter at fault.
    pub fn about(mut self, parameter: &str) -> Self {
        self.0.message = format!("{parameter}: {}", self.0.message);
        self
    }

    /// Gives a bad argument the class that the standard has for it.
    pub fn refined(mut self, class: c_int) -> Self {
        if self.0.code == MPI_ERR_ARG {
            self.0.code = class;
        }
        self
    }

    /// The error of a call on many requests, of which the one at `index` failed with this error.
    pub fn in_status(mut self, index: usize) -> Self {
        self.0.message = format!("request {index}: {} ({})", self.0.message, code_name(self.0.code));
        self.0.code = MPI_ERR_IN_STATUS;
        self
    }
}

impl From<rankwire_runtime::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: rankwire_runtime::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::InvalidRank => MPI_ERR_RANK,
            ErrorKind::InvalidTag => MPI_ERR_TAG,
            ErrorKind::InvalidHandle => MPI_ERR_REQUEST,
            ErrorKind::InvalidArgument => MPI_ERR_ARG,
            ErrorKind::Truncated => MPI_ERR_TRUNCATE,
            ErrorKind::Mistyped => MPI_ERR_TYPE,
            ErrorKind::OutOfMemory => MPI_ERR_NO_MEM,
            ErrorKind::OutsideWindow => MPI_ERR_RMA_RANGE,
            ErrorKind::OutsideEpoch => MPI_ERR_RMA_SYNC,
            ErrorKind::InvalidState => MPI_ERR_REQUEST,
            ErrorKind::PeerLost => MPI_ERR_PROC_ABORTED,
            _ => MPI_ERR_OTHER,
        };
        Self::new(class, format_args!("{error}"))
    }
}

impl From<TypeError> for Error {
    fn from(error: TypeError) -> Self {
        let class = if error == TypeError::TooLarge { MPI_ERR_COUNT } else { MPI_ERR_ARG };
        Self::new(class, format_args!("{error}"))
    }
}

pub fn class_name(code: c_int) -> Option<&'static str> {
    ERROR_CLASSES.iter().find(|(class, _)| *class == code).map(|(_, name)| *name)
}

pub fn code_name(code: c_int) -> String {
    class_name(code).map_or_else(|| format!("error code {code}"), str::to_owned)
}
