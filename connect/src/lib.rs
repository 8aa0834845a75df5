//! Dialling, listening, authenticating and encrypting, for everything in rankwire that starts on a stream socket.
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
//! | Who is at the other end? | `greeting`, `terms` |
//! | How is traffic kept from others? | `noise`, `records`, `datagrams` |
//! | How many may wait unauthenticated, and for how long? | `pending` |
//! | Which of several connections is kept? | `connector` |
//! | How does a link get another, and on which rail? | `bond`, `connector::healing`, `siblings` |
//! | Which RDMA port does the link beside a channel take? | `adapter` |

pub mod adapter;
mod address;
mod bond;
mod channel;
mod connector;
mod datagrams;
mod dial;
mod failure;
mod greeting;
mod host;
mod interface;
pub mod noise;
mod options;
mod pending;
pub mod port;
mod range;
mod reactor;
mod records;
mod route;
mod siblings;
mod socket;
mod terms;

pub use bond::Need;
pub use channel::Channel;
pub use connector::{Connection, Connector, Event};
pub use datagrams::Datagrams;
pub use dial::{Plan, Unreachable};
pub use failure::{is_hang_up, plain};
pub use host::{Host, Rail};
pub use interface::{IF_EXCLUDE, IF_INCLUDE, Selection};
pub use options::Options;
pub use range::{PORT_RANGE, PortRange};
pub use reactor::{Reactor, Readiness, Source};
pub use records::Records;
pub use route::{decode_addresses, encode_addresses};
pub use socket::{discard_input, unacknowledged};
