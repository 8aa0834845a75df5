//! Why a job waits.
//!
//! Each rank describes itself in a [`Snapshot`]. The proof of a deadlock and the text of a report
//! are pure functions of those, shared by the launcher and by jobs inside one process.

mod hints;
#[cfg(feature = "launcher")]
mod inquiry;
mod phrase;
mod picture;
mod proof;
mod ranks;
mod snapshot;
#[cfg(test)]
mod tests;

#[cfg(feature = "launcher")]
pub use inquiry::{Inquiry, Question, Step};
pub use phrase::{doing, operation};
pub use picture::Picture;
pub use proof::{Standing, deadlocked};
pub use ranks::Ranks;
pub use snapshot::{
    Buffering, Doubt, Figures, Kind, Label, Link, ModuleFigures, Operation, Queue, Snapshot, Transport, Wait,
};
