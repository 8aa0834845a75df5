//! Where a rank crashed, or waits.
//!
//! A rank finds only addresses and their files, which takes no allocation and no debug information. The
//! launcher turns those into functions and lines, when a report needs them.

mod crash;
mod frame;
#[cfg(feature = "launcher")]
mod reports;
#[cfg(feature = "launcher")]
mod symbols;
mod unwind;

pub use crash::{Reporter, report_crashes};
pub use frame::{Frame, LONGEST_PATH, caller};
#[cfg(feature = "launcher")]
pub use reports::Stacks;
