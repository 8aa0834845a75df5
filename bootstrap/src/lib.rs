//! How a rank finds its job.
//!
//! A rank speaks PMI-1 on the socket in `PMI_FD` to whoever started it: `rankwire run`, Slurm,
//! Hydra or Flux. With no such socket it speaks PMIx, if that is offered. With no launcher it is a
//! world of one. Under `rankwire run` a second socket, the
//! [`Control`] channel, carries what PMI has no words for.
//!
//! The modules [`pmi`], [`control`], [`frame`] and [`survey`] hold the wire formats, which the launcher shares.

mod ahead;
pub mod control;
mod environment;
mod error;
mod escort;
mod foreign;
pub mod frame;
mod hardware;
mod host;
mod job;
mod names;
mod placement;
pub mod pmi;
mod pmix;
mod quota;
mod request;
mod store;
pub mod survey;

pub use control::{Control, FromRank, ToRank};
pub use error::Error;
pub use hardware::{Place, Resource};
pub use host::{allowed_cpus, cores, host_key, host_name};
pub use job::{Facts, Identity, Job, abort_status, flush_stdout};
pub use names::Names;
pub use placement::Placement;
pub use request::{Answer, NameRequest, Program, Request};
