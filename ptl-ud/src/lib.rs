//! The datagram transports of rankwire: [`Ud`] on verbs, and [`Udp`].
//!
//! Both are one module, `endpoint`, on two kinds of `medium`. It runs the reliability `protocol`
//! over the medium, and keeps a TCP `lifeline` to each peer for the handshake and for its death.

mod endpoint;
mod lifeline;
mod medium;
mod parameters;
mod protocol;
mod ud;
mod udp;

pub use ud::Ud;
pub use udp::Udp;
