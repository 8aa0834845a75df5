//! What a side channel carries.

use std::io;

use rankwire_connect::Channel;
use serde::{Deserialize, Serialize};

use super::window::Tag;

#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// The tag for frames to the speaker, and its endpoint's name. Each end says this first.
    Offer(Tag, Vec<u8>),
    /// How far the speaker has received. It also wakes a peer whose provider cannot.
    Ack(u16),
    /// Asks whether the peer is running.
    Ping,
    Pong,
    /// The speaker has got the probe.
    Heard,
}

impl Record {
    pub fn send(&self, channel: &mut Channel) {
        channel.send(postcard::to_slice(self, &mut [0; 512]).expect("records are short"));
    }

    pub fn receive(channel: &mut Channel) -> io::Result<Option<Self>> {
        let malformed = |_| io::Error::other("the peer sent a malformed record");
        channel.receive()?.map(postcard::from_bytes).transpose().map_err(malformed)
    }
}
