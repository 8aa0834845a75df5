//! Dialling, listening and authenticating, for everything in rankwire that starts on a stream socket.
//!
//! A transport surveys its [`Host`], and opens a [`Connector`] that listens there. For each peer the
//! connector yields one authenticated [`Connection`], whichever end dialled. `tcp` carries frames on
//! it, and the other transports keep it as a [`Channel`] beside their link. A [`port`] uses the same
//! connector between programs that were started apart.
//!
//! | question | module |
//! | --- | --- |
//! | Where do we listen? | `interface`, `host`, `range` |
//! | Which of a peer's addresses do we dial, and when? | `route`, `dial` |
//! | Who is at the other end? | `greeting` |
//! | How many may wait unauthenticated, and for how long? | `pending` |
//! | Which of several connections is kept? | `connector` |
//! | Which RDMA port does the link beside a channel take? | `adapter` |

pub mod adapter;
mod address;
mod channel;
mod connector;
mod dial;
mod failure;
mod greeting;
mod host;
mod interface;
mod options;
mod pending;
pub mod port;
mod range;
mod reactor;
mod route;
mod socket;

pub use channel::Channel;
pub use connector::{Connection, Connector, Event};
pub use dial::{Plan, Unreachable};
pub use failure::{is_hang_up, plain};
pub use host::{Host, Rail};
pub use interface::{IF_EXCLUDE, IF_INCLUDE, Selection};
pub use options::Options;
pub use range::{PORT_RANGE, PortRange};
pub use reactor::{Reactor, Readiness, Source};
pub use route::{decode_addresses, encode_addresses};
pub use socket::discard_input;
