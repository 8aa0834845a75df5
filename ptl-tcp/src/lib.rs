//! The TCP transport of rankwire.
//!
//! [`Tcp`] opens a `module` for each interface, which gets its connections from `rankwire-connect`.
//! A `link` holds a peer's `outbox` and `inbox`, and a `connection` is the socket that carries it.
//! `links` chooses the sockets that a turn looks at. `splice` spares bulk data a copy, `stripe` shares
//! it among the links to one peer, and `nagle` joins runs of short frames.

mod component;
mod config;
mod connection;
mod frame;
mod inbox;
mod link;
mod links;
mod module;
mod nagle;
mod outbox;
mod socket;
mod splice;
mod stripe;

pub use component::Tcp;
