//! The contract between rankwire and its transports (PTLs).
//!
//! A [`Component`] is a kind of transport. It opens one [`Module`] for each resource that it finds:
//! an interface, a port, a provider. A module keeps one *link* to each peer that it talks to, and
//! hands what arrives to a [`Sink`]. It may also offer a [`MemoryDomain`]. A transport knows nothing
//! of tags, communicators or requests.

mod component;
#[cfg(feature = "conformance")]
pub mod conformance;
mod copy;
mod domain;
mod error;
mod free_list;
pub mod handshake;
mod link;
mod module;
mod parameter;
mod peer;
mod settings;

pub use component::{Component, Registry, Resource, Site};
pub use copy::copy_payload;
pub use domain::{Access, MemoryDomain, Region, RemoteKey, Transfer};
pub use error::Error;
pub use free_list::FreeList;
pub use link::LinkPolicy;
pub use module::{
    Arm, Clock, Counter, Direction, HEADER_LEN, Header, Lent, Module, Placement, Profile, Sent, Sink,
    Timestamp, Token, Turn,
};
pub use parameter::{Kind, Parameter, Values, parse_duration, parse_size};
pub use peer::{Directory, Identity, Peer, PeerId, PeerMap, Secret};
pub use settings::{Settings, nearest};

/// The version of all that ranks send each other. Ranks that differ in it refuse each other.
pub const WIRE_VERSION: u32 = 7;
