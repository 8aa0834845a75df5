//! Records calls for `rankwire run --trace`.
//!
//! A call that may be traced tests one flag. If that is set it goes to its twin in `calls`, which
//! opens a [`Span`] and makes the call again. Calls inside a span are not recorded.

mod calls;
pub(crate) mod log;
mod span;

pub use span::Span;
