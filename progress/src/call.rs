//! What the engine knows of the call that it serves.

use std::panic::Location;
use std::time::Instant;

/// The program's call on whose behalf the engine waits.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The function, as the program knows it.
    pub name: &'static str,
    /// Where it was called, if known.
    pub location: Option<&'static Location<'static>>,
    /// When to stop waiting.
    pub deadline: Option<Instant>,
}

impl Call {
    /// A call from C, with no deadline.
    #[inline]
    pub const fn named(name: &'static str) -> Self {
        Self { name, location: None, deadline: None }
    }

    /// A call from Rust, at the place that `#[track_caller]` leads to.
    #[inline]
    #[track_caller]
    pub fn here(name: &'static str) -> Self {
        Self { name, location: Some(Location::caller()), deadline: None }
    }

    /// The same call with a deadline, or with none.
    #[inline]
    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }
}
