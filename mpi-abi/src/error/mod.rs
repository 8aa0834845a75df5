//! Errors, and their way from an implementation to the caller's error handler.

pub mod code;
pub mod handler;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire_datatype::TypeError;
use rankwire_runtime::ErrorKind;

use crate::abi::*;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Boxed, so that a result fits in a register.
pub struct Error(Box<Failure>);

struct Failure {
    code: c_int,
    message: String,
    /// Whose handler is told, if not that of the call's communicator.
    comm: Option<MPI_Comm>,
}

/// Returns an error of a class, with a formatted message.
macro_rules! bail {
    ($class:expr, $($message:tt)*) => {
        return Err($crate::error::Error::new($class, format_args!($($message)*)))
    };
}
pub(crate) use bail;

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: c_int, message: fmt::Arguments) -> Self {
        Self(Box::new(Failure { code, message: message.to_string(), comm: None }))
    }

    pub fn code(&self) -> c_int {
        self.0.code
    }

    pub fn into_message(self) -> String {
        self.0.message
    }

    /// Directs the error to the handler of `comm`, for calls that have no communicator argument.
    pub fn on(mut self, comm: MPI_Comm) -> Self {
        self.0.comm = Some(comm);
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
        self.0.message = format!("request {index}: {} ({})", self.0.message, code::name(self.0.code));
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

/// Runs the implementation of `call`, and turns its error or panic into a call of the error handler.
#[inline(always)]
pub unsafe fn enter(call: &'static str, comm: MPI_Comm, body: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => MPI_SUCCESS,
        Ok(Err(error)) => raise(call, comm, error),
        Err(panic) => raise(call, comm, panicked(panic)),
    }
}

#[cold]
#[inline(never)]
fn panicked(panic: Box<dyn std::any::Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::new(MPI_ERR_INTERN, format_args!("a bug in rankwire: {}", text.unwrap_or("a panic")))
}

#[cold]
#[inline(never)]
unsafe fn raise(call: &str, comm: MPI_Comm, error: Error) -> c_int {
    let Failure { code, message, comm: chosen } = *error.0;
    // The runtime's collectives name the call themselves.
    let message = if message.starts_with(call) { message } else { format!("{call}: {message}") };
    code::remember(code, &message);
    handler::invoke(chosen.unwrap_or(comm), code, &message);
    code
}

/// The body of every function in `interface/unsupported.txt`. With no `comm`, no handler is called.
#[inline(never)]
pub unsafe fn unsupported(call: &str, comm: Option<MPI_Comm>) -> c_int {
    let (code, why) =
        (MPI_ERR_UNSUPPORTED_OPERATION, "rankwire does not support this function; see its docs/mpi.md");
    match comm {
        Some(comm) => raise(call, comm, Error::new(code, format_args!("{why}"))),
        None => {
            code::remember(code, &format!("{call}: {why}"));
            code
        }
    }
}
