//! Collectives, on packed bytes.
//!
//! `plan` has the algorithms, as series of steps on one buffer. `run` takes steps and blocks, and
//! `background` takes the same steps in a future. `hub` is for oversubscribed hosts. The other files are the calls.

mod agree;
mod background;
mod broadcast;
mod collectives;
mod exchange;
mod gather;
mod hub;
mod lengths;
mod memory;
mod plan;
mod reduce;
mod reduction;
mod run;
mod segment;
mod tag;

pub use collectives::{Collectives, ROOT};
pub use memory::{Input, Output};
pub use plan::Team;
pub use reduction::{AnyReduction, Reduction};
pub use segment::Segment;
pub use tag::read_tag;
