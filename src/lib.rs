//! MPI-style messaging for Rust, over shared memory, TCP and RDMA.
//!
//! A job is one program that runs as several *ranks*, started by `rankwire run -n 4 PROGRAM`.
//!
//! ```
//! use rankwire::Any;
//!
//! fn main() -> rankwire::Result<()> {
//!     let world = rankwire::init()?;
//!     let right = (world.rank() + 1) % world.size();
//!     let sending = world.isend(right, 0, vec![world.rank() as f64; 3])?;
//!     let (values, status) = world.recv_vec::<f64>(Any, 0)?;
//!     sending.wait()?;
//!     println!("rank {} got {values:?} from rank {}", world.rank(), status.source());
//!     world.finalize()
//! }
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | send or receive, and wait for it | [`Communicator::send`], [`Communicator::recv`], [`Communicator::recv_vec`] |
//! | compute while borrowed buffers travel | [`Communicator::scope`] |
//! | keep an operation for later, or `.await` it | [`Communicator::isend`], [`Communicator::irecv`], [`Request`] |
//! | combine or spread data | [`Communicator::all_reduce`], [`Communicator::broadcast`], [`Communicator::gather`] |
//! | do that while you compute, or `.await` it | [`Communicator::iall_reduce`], [`CollectiveRequest`] |
//! | exchange halos | [`Grid`], [`Graph`], [`Communicator::neighbor_exchange`], [`View`], [`ViewMut::split`] |
//! | read and write other ranks' arrays | [`Communicator::window`], [`Window`] |
//! | keep one copy of a table on each host | [`Communicator::host_table`] |
//! | give up after a time | [`Communicator::with_timeout`] |
//! | talk to a program that was started apart | [`World::listen`], [`World::connect`] |
//! | start more processes | [`World::spawn`], [`World::take_parents`] |
//! | test with no launcher | [`run_local`] |
//!
//! The elements of a message are [`Pod`](trait@Pod), and travel as their bytes. The features `verbs` and `fabric`
//! add the RDMA transports, and `serde` adds messages of any serializable type.

mod blocking;
mod buffer;
mod collective;
mod communicator;
mod connection;
mod envelope;
mod error;
mod graph;
mod grid;
mod host_table;
mod matched;
mod pod {
    pub use bytemuck::Pod;
    #[doc(hidden)]
    pub use bytemuck::Zeroable;
}
mod request;
mod scope;
#[cfg(doctest)]
mod soundness;
mod spawn;
mod status;
#[cfg(feature = "serde")]
pub mod task;
mod timestamp;
#[cfg(feature = "serde")]
mod value;
mod view;
mod wait;
mod window;
mod world;

pub use buffer::{OwnedBuffer, RecvBuffer, SendBuffer};
pub use collective::CollectiveRequest;
pub use communicator::Communicator;
pub use connection::{Connection, Endpoint, Listener};
pub use envelope::{Any, Destination, MAX_TAG, Source, Tag, TagPattern};
pub use error::{Error, ErrorKind, Result};
pub use graph::Graph;
pub use grid::Grid;
pub use host_table::HostTable;
// A glob, so that our derive can take the place of the one that comes with the trait.
pub use pod::*;
pub use rankwire_derive::Pod;
/// The contract that a transport implements. [`Builder::component`] adds one to a world.
pub use rankwire_runtime::ptl;
pub use request::Request;
pub use scope::{Scope, ScopedRequest};
pub use spawn::Program;
pub use status::Status;
pub use timestamp::Timestamp;
pub use view::{View, ViewMut};
pub use wait::{Waitable, test_all, test_any, wait_all, wait_any, wait_any_until};
pub use window::{Epoch, Number, Update, Window};
pub use world::{Builder, World, init, run_local};

#[cfg(all(doctest, feature = "serde"))]
#[doc = include_str!("../docs/rust.md")]
mod guide {}

#[cfg(all(doctest, feature = "serde"))]
#[doc = include_str!("../docs/services.md")]
mod services {}

#[cfg(doctest)]
#[doc = include_str!("../docs/one-sided.md")]
mod one_sided {}
