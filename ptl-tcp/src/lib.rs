//! The TCP transport of rankwire.
//!
//! [`Tcp`] opens a module for each interface, and a module keeps one connection to each peer that
//! it talks to. On the slow path, `route` says which addresses a module dials, `dial` when,
//! `greeting` shakes hands, and `connector` picks the connection that becomes the link. On the fast
//! path, `links` chooses the sockets that a turn looks at, `outbox` writes and `inbox` reads; `splice`
//! spares bulk data a copy, and `stripe` shares it among the links to one peer. `nagle` and `trickle`
//! are the sender's and the receiver's care for runs of short frames.

mod component;
mod config;
mod connector;
mod dial;
mod frame;
mod greeting;
mod inbox;
mod interface;
mod link;
mod links;
mod module;
mod nagle;
mod outbox;
mod reactor;
mod route;
mod socket;
mod splice;
mod stripe;
mod trickle;

pub use component::Tcp;
pub use interface::{Interface, check_interface_list, interfaces};

const NAME: &str = "tcp";
