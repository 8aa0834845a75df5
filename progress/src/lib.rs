//! The engine: a PML under one lock, and who drives it.
//!
//! `lock` says who owns the PML, `wait` how a caller waits, and `thread` when the progress thread stands in for
//! the program. `engine` joins them: it is what happens as a thread enters and leaves.

mod call;
mod descriptors;
mod engine;
mod future;
mod lock;
mod paused;
mod policy;
mod record;
mod state;
mod sync;
mod thread;
mod wait;
mod watchdog;

pub use call::Call;
pub use engine::{Engine, Supervisor};
pub use future::Threads;
pub use paused::Paused;
pub use policy::{PARAMETERS, Policy};
pub use record::{Look, Record, thread_number};
pub use state::State;
