//! The engine, communicators and collectives behind rankwire's Rust and C interfaces.
//!
//! This crate is internal to rankwire, and its items change between releases. It works on raw
//! buffers and plain numbers: a [`World`] joins a job, a [`Comm`] starts operations on its
//! [`Channel`], and the [`Engine`] ends their [`Request`]s.

mod card;
mod cart;
mod channel;
mod collective;
mod comm;
mod connection;
mod engine;
mod error;
mod group;
pub mod local;
mod membership;
mod naming;
mod options;
mod request;
mod resources;
mod roster;
mod strict;
mod trace;
mod world;

pub use cart::{Cart, dims_create};
pub use channel::{ANY_SOURCE, ANY_TAG, Channel, NULL_RANK, Purpose, Route};
pub use collective::{AnyReduction, Input, Output, ROOT, Reduction};
pub use comm::Comm;
pub use connection::{Connection, Endpoint, Listener, Port, SECRET_VARIABLE, Tie};
pub use engine::{Call, Engine, Outside, Threads};
pub use error::{Error, ErrorKind};
pub use group::{Group, Similarity};
pub use membership::Membership;
pub use options::{Options, PTL_VARIABLE, Setup};
pub use rankwire_datatype as datatype;
pub use rankwire_pml::{Buffer, Context, Envelope, Layout};
pub use rankwire_ptl as ptl;
pub use request::{Completion, Message, Request, Survey};
pub use resources::Link;
pub use world::World;
