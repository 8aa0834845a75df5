//! Why a job hangs or fails, what it is doing, and where its time goes.
//!
//! Ranks describe themselves with the types here, and the launcher draws the conclusions. What only the
//! launcher needs is behind the feature `launcher`, so that a program does not have to build it.

pub mod hang;
pub mod joins;
pub mod stack;
#[cfg(feature = "launcher")]
pub mod status;
pub mod text;
pub mod trace;
pub mod verdict;
