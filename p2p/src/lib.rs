//! Point-to-point messages among a rank's peers, on raw buffers and plain numbers.
//!
//! A [`Worker`] is a rank's engine and what it knows of its job. A [`Channel`] starts operations among the members of
//! a [`Group`], and the worker ends their [`Request`]s. `report` and `trace` tell the launcher what the rank does.

mod address;
mod channel;
mod completion;
mod context;
mod counter;
mod error;
mod group;
mod launcher;
mod membership;
mod parameters;
mod partitioned;
mod relatives;
mod report;
mod request;
mod resources;
mod roster;
mod supervisor;
mod trace;
mod worker;

pub use channel::Channel;
pub use completion::Survey;
pub use context::{Agreement, Purpose};
pub use counter::SharedCounter;
pub use error::{Error, ErrorKind};
pub use group::{Group, Similarity};
pub use membership::Membership;
pub use parameters::{Vigilance, declare_parameters};
pub use partitioned::Partitioned;
pub use rankwire_bootstrap::{Facts, Placement};
pub use rankwire_diagnose::hang::Label;
pub use rankwire_diagnose::text::counted;
pub use rankwire_pml::{Buffer, Context, Envelope, Failure, Layout, RequestId, TypeCode};
pub use rankwire_progress::{Call, Paused, Threads, thread_number};
pub use report::Outside;
pub use request::{ANY_SOURCE, ANY_TAG, Completion, Message, NULL_RANK, Request};
pub use resources::Link;
pub use roster::Roster;
pub use trace::Span;
pub use worker::{Callers, Worker};
