//! Communicators.

mod construct;
mod distributed;
mod inter;
mod members;
mod poll;
mod shaped;

pub use members::Comm;
