//! The TCP transport of rankwire.
//!
//! [`Tcp`] opens a `module` for each interface, which gets its connections from `rankwire-connect`.
//! A `link` holds a peer's `outbox` and `inbox`, and the `stream` of bytes under them. That may have a `cipher`, and
//! a `replay` with which it goes on over another `connection`.
//! `links` chooses the sockets that a turn looks at. `splice` spares bulk data a copy, `stripe` shares
//! it among the links to one peer, and `nagle` joins runs of short frames.

mod cipher;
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
mod replay;
#[cfg(test)]
mod simulator;
mod socket;
mod splice;
mod stream;
mod stripe;

pub use component::Tcp;
