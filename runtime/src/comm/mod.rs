//! Communicators.

mod construct;
mod inter;
mod members;

pub use members::Comm;
