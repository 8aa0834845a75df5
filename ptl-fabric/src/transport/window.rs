//! The prefix of each message, and the sequence numbers that order a link and bound it.
//!
//! Providers queue messages for which no receive is posted without limit, and may complete a short
//! message before a longer one that was sent first. So a link counts what it sends, in units.

use std::collections::HashMap;

use rankwire_ptl::{Error, PeerId};
use serde::{Deserialize, Serialize};

/// A message takes one unit, and one more for each whole `UNIT` of its bytes.
const UNIT: usize = 4096;
/// A link sends no more once this many units are unacknowledged.
const WINDOW: u16 = 512;

/// Names a link to the end that made it up. Only the peer learns the cookie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub slot: u32,
    pub cookie: u64,
}

impl Tag {
    pub fn peer(self) -> PeerId {
        PeerId(self.slot)
    }
}

/// What goes before a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prefix {
    pub tag: Tag,
    pub sequence: u16,
    pub ack: u16,
}

impl Prefix {
    pub const LEN: usize = 16;

    #[inline]
    pub fn encode(self) -> [u8; Self::LEN] {
        let low = u64::from(self.tag.slot) << 32 | u64::from(self.sequence) << 16 | u64::from(self.ack);
        (u128::from(self.tag.cookie) << 64 | u128::from(low)).to_le_bytes()
    }

    #[inline]
    pub fn decode(bytes: &[u8; Self::LEN]) -> Self {
        let bits = u128::from_le_bytes(*bytes);
        let tag = Tag { slot: (bits >> 32) as u32, cookie: (bits >> 64) as u64 };
        Self { tag, sequence: (bits >> 16) as u16, ack: bits as u16 }
    }
}

/// Both directions of one link. Lengths are those of frames, with their header.
#[derive(Default)]
pub struct Window {
    sent: u16,
    acked: u16,
    received: u16,
    told: u16,
    early: HashMap<u16, Vec<u8>>,
}

impl Window {
    #[inline]
    pub fn is_full(&self) -> bool {
        self.sent.wrapping_sub(self.acked) >= WINDOW
    }

    #[inline]
    pub fn awaits_ack(&self) -> bool {
        self.sent != self.acked
    }

    #[inline]
    pub fn owes_ack(&self) -> bool {
        self.received != self.told
    }

    /// Whether so much is owed that the acknowledgement should not wait for a frame to ride on.
    #[inline]
    pub fn ack_is_due(&self) -> bool {
        self.received.wrapping_sub(self.told) >= WINDOW / 4
    }

    /// Numbers a frame that will be sent.
    #[inline]
    pub fn send(&mut self, tag: Tag, len: usize) -> Prefix {
        let sequence = self.sent;
        self.sent = sequence.wrapping_add(units(len));
        Prefix { tag, sequence, ack: self.tell() }
    }

    /// The acknowledgement, which will be sent.
    #[inline]
    pub fn tell(&mut self) -> u16 {
        self.told = self.received;
        self.told
    }

    /// Takes an acknowledgement, and says whether it was news. They come by two paths, in any order.
    #[inline]
    pub fn acknowledge(&mut self, ack: u16) -> bool {
        let news = (1..=self.sent.wrapping_sub(self.acked)).contains(&ack.wrapping_sub(self.acked));
        if news {
            self.acked = ack;
        }
        news
    }

    /// Counts a frame as delivered, if it is the next.
    #[inline]
    pub fn accept(&mut self, sequence: u16, len: usize) -> bool {
        let next = sequence == self.received;
        if next {
            self.received = sequence.wrapping_add(units(len));
        }
        next
    }

    /// Keeps a frame that came before its turn.
    pub fn keep(&mut self, sequence: u16, frame: &[u8]) -> Result<(), Error> {
        if sequence.wrapping_sub(self.received) >= WINDOW || self.early.len() >= WINDOW.into() {
            return Err(Error::new("the peer sent a frame outside the link's window"));
        }
        self.early.insert(sequence, frame.to_vec());
        Ok(())
    }

    /// The kept frame whose turn has come, counted as delivered.
    #[inline]
    pub fn next_kept(&mut self) -> Option<Vec<u8>> {
        if self.early.is_empty() {
            return None;
        }
        let frame = self.early.remove(&self.received)?;
        self.accept(self.received, frame.len());
        Some(frame)
    }
}

#[inline]
fn units(len: usize) -> u16 {
    (1 + len / UNIT) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_is_restored_and_old_acks_are_ignored_across_the_wrap() {
        let (mut sender, mut receiver) = (Window::default(), Window::default());
        let tag = Tag { slot: u32::MAX - 1, cookie: u64::MAX - 2 };
        for _ in 0..10_000 {
            let (long, short) = (sender.send(tag, 40_000), sender.send(tag, 20));
            assert_eq!(Prefix::decode(&short.encode()), short);
            assert!(!receiver.accept(short.sequence, 20));
            receiver.keep(short.sequence, &[7; 20]).unwrap();
            assert_eq!(receiver.next_kept(), None);
            assert!(receiver.accept(long.sequence, 40_000));
            let old = receiver.tell();
            assert_eq!(receiver.next_kept(), Some(vec![7; 20]));
            assert!(sender.acknowledge(receiver.tell()) && !sender.acknowledge(old) && !sender.awaits_ack());
        }
    }

    #[test]
    fn both_ends_hold_to_the_window() {
        let (mut sender, mut receiver) = (Window::default(), Window::default());
        while !sender.is_full() {
            receiver.keep(sender.send(Tag::default(), 16).sequence, &[0; 16]).unwrap();
        }
        assert!(receiver.keep(sender.send(Tag::default(), 16).sequence, &[0; 16]).is_err());
        assert!(!sender.acknowledge(WINDOW + 2));
    }
}
