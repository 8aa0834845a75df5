//! One-sided communication: windows, their epochs and their locks.
//!
//! A [`Window`] is made in `create`, accessed in `transfer`, and synchronised in `active` and `locking`, by the
//! rules of `epoch`.
//! An access takes one of three ways to its target:
//!
//! - `shared`: loads and stores on memory that is mapped here. A host's ranks find it in their `table`.
//! - `native`: the transport's own reads and writes.
//! - `messages`: active messages, in the form that `wire` gives, which `target` serves at the other end.
//!
//! The last two run inside the engine, in the `service`, where `origin` keeps count of what is under way.

mod access;
mod active;
mod common;
mod create;
mod epoch;
mod exposure;
mod lock;
mod locking;
mod messages;
mod native;
mod origin;
mod service;
mod shared;
mod signals;
mod stretches;
mod table;
mod target;
mod transfer;
mod update;
mod window;
mod wire;

pub use access::{Access, Operation, Spread};
pub use common::{Flavor, Part};
pub use create::Memory;
pub use lock::LockKind;
pub use service::{NUMBER as HANDLER, Service};
pub use update::{Action, Update};
pub use window::Window;
