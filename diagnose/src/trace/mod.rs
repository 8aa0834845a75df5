//! `rankwire run --trace`: the calls that ranks record, and the file that the launcher makes of them.

#[cfg(feature = "launcher")]
mod chrome;
mod event;
#[cfg(feature = "launcher")]
mod merge;
#[cfg(feature = "launcher")]
mod timeline;

pub use event::{Batch, Event, Message, Side, clock};
#[cfg(feature = "launcher")]
pub use merge::Trace;
