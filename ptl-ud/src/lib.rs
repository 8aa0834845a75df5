//! The datagram transports of rankwire: [`Ud`] on verbs, and [`Udp`].

mod ud;
mod udp;

pub use ud::{Ud, active_rdma_ports};
pub use udp::Udp;
