//! A rank's side of deadlock reports, of `rankwire status` and of `--strict`.

mod naming;
mod snapshot;
mod stall;
mod strict;

pub use stall::Outside;
