//! The instance, communicators, topologies and ports behind rankwire's Rust and C interfaces.
//!
//! This crate is internal to rankwire, and its items change between releases. It works on raw
//! buffers and plain numbers: an [`Instance`] joins a job, a [`Comm`] starts operations on its
//! [`Channel`] and its [`Collectives`], and the [`Worker`] ends their [`Request`]s.

mod cart;
mod comm;
mod connection;
mod from_group;
mod graph;
mod hardware;
mod instance;
pub mod local;
mod options;
mod service;
mod spawn;
mod topology;

pub use cart::{Cart, dims_create};
pub use comm::Comm;
pub use connection::endpoint::{Endpoint, SECRET_VARIABLE};
pub use connection::tie::{Connection, Tie};
pub use graph::{Adjacency, Edge, Graph};
pub use hardware::Part;
pub use instance::Instance;
pub use options::{Options, PTL_VARIABLE, Setup};
pub use rankwire_bootstrap::{NameRequest, Place, Program, Resource};
pub use rankwire_coll::{
    AnyReduction, Collective, Collectives, Combine, Input, Kind, Neighbors, Output, OwnedReduction,
    Persistent, ROOT, Reduction, Segment, file_tag,
};
pub use rankwire_datatype as datatype;
pub use rankwire_p2p::{
    ANY_SOURCE, ANY_TAG, Buffer, Call, Callers, Channel, Completion, Context, Envelope, Error, ErrorKind,
    Group, Layout, Link, Membership, Message, NULL_RANK, Outside, Partitioned, Purpose, Request,
    SharedCounter, Similarity, Survey, Threads, TypeCode, Worker, counted,
};
pub use rankwire_ptl as ptl;
pub use service::{Listener, Port};
pub use topology::{Shape, Topology};
