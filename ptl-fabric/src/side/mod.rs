//! Side channels: a TCP connection beside each link, on which the peer's kernel vouches for it.

mod channel;
mod lobby;

pub use channel::{Channel, Record, Source};
pub use lobby::{Greeting, Lobby};
