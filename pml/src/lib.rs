//! The point-to-point messaging layer: matching, fragmentation, acks and credits over any transport.
//!
//! A [`Pml`] has one owner at a time and no lock. It makes no system call and reads no clock of its
//! own, so the same code runs under a seeded simulator.
//!
//! A send starts in `send`, and what cannot leave at once waits in `backlog`. Frames come in through
//! `intake`, and meet receives in `receive`, or their handlers in `active`, which answer through `port`. Long messages go on in
//! `rendezvous`, and their fragments leave in `stream`.

mod active;
mod alarm;
mod backlog;
mod buffer;
mod burst;
mod cancel;
mod coverage;
mod credit;
mod ending;
mod envelope;
mod failure;
mod frame;
mod handle;
mod handler;
mod index;
mod inspect;
mod intake;
mod layer;
mod ledger;
mod link;
mod list;
mod message;
mod port;
mod posted;
mod progress;
mod receive;
mod remote;
mod rendezvous;
mod request;
mod send;
mod spares;
mod stream;
mod unexpected;

pub use alarm::Reach;
pub use buffer::Buffer;
pub use envelope::{Context, Envelope, Found, Rank, Tag};
pub use failure::{Failure, Reason};
pub use frame::{Breach, envelope_of};
pub use handle::{MessageId, RequestId};
pub use handler::{Affairs, Handler, Promised};
pub use inspect::{Depths, PeerReport, RequestReport, WaitingMessage};
pub use layer::{MAX_MODULES, Pml};
pub use ledger::{Config, News};
pub use port::{ActiveMessage, Port, RemotePlace};
pub use rankwire_datatype::{Layout, TypeCode};
pub use request::{Outcome, Role};
pub use send::{Mode, SELF_EAGER_LIMIT};
