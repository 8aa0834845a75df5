//! Collectives, on packed bytes.
//!
//! A call is described by a [`Collective`]. From its `shape`, the `table` chooses an `algorithm`, which writes a
//! `schedule`. The executor in `run` takes that schedule's steps, through messages or through the `slots` that a
//! host's ranks share. `driver` waits for it in a blocking call, and `task` in the background.

mod agree;
mod algorithm;
mod builder;
mod cache;
mod calls;
mod collective;
mod collectives;
mod driver;
mod errand;
mod fault;
mod kind;
mod memory;
mod note;
mod parameters;
mod plan;
mod problem;
mod reduction;
mod run;
mod schedule;
mod segment;
mod shape;
mod share;
#[cfg(test)]
mod simulator;
mod site;
mod slots;
mod table;
mod tag;
mod task;
mod turn;

pub use calls::{Input, Output};
pub use collective::{Collective, Neighbors, ROOT};
pub use collectives::Collectives;
pub use kind::Kind;
pub use parameters::PARAMETERS;
pub use reduction::{AnyReduction, Combine, OwnedReduction, Reduction};
pub use segment::Segment;
pub use site::Team;
pub use tag::{file_tag, read_tag};
pub use task::Persistent;
