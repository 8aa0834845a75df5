//! Messages that have arrived and are not yet received, and their table.

use std::num::NonZeroU64;

use rankwire_ptl::PeerId;
use rustc_hash::FxHashMap;

use crate::credit::{self, Charge};
use crate::request::next_generation;
use crate::{Envelope, Failure, Rank, RequestId, Tag};

/// Names a message that was claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId(NonZeroU64);

impl MessageId {
    /// The id as a number: at least 2^32, and below 2^47.
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// An id from any number. One that names no claimed message is refused where it is used.
    pub fn from_bits(bits: u64) -> Self {
        Self(NonZeroU64::new(bits).unwrap_or(NonZeroU64::MAX))
    }

    pub(crate) fn slot(self) -> u32 {
        self.0.get() as u32
    }
}

/// What a probe sees of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// Its sender.
    pub source: Rank,
    /// Its tag.
    pub tag: Tag,
    /// Its length in bytes.
    pub len: usize,
}

/// A message that is still with its sender.
pub(crate) struct Offer {
    pub send: RequestId,
    /// The module that it was announced on, and a key for that one's domain, or no bytes.
    pub module: usize,
    pub key: Vec<u8>,
}

/// Where a message's bytes are.
pub(crate) enum Body {
    /// Here. A synchronous sender waits for `ack`.
    Bytes {
        bytes: Vec<u8>,
        ack: Option<RequestId>,
    },
    Offered(Offer),
    /// In the buffer of our own send, in this slot.
    Local(u32),
    /// In, or on their way to, the buffer of the receive in this slot: a holder, or one that was dropped.
    Held(u32),
    /// Gone, with their sender, after the message was claimed or seen.
    Failed(Failure),
}

pub(crate) struct Message {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub len: usize,
    pub arrival: u64,
    pub body: Body,
    pub charge: Charge,
    pub claimed: bool,
}

impl Message {
    /// One that came whole, on its sender's credit.
    #[inline(always)]
    pub fn eager(
        peer: PeerId,
        envelope: Envelope,
        arrival: u64,
        bytes: Vec<u8>,
        ack: Option<RequestId>,
    ) -> Self {
        let (len, charge) = (bytes.len(), Charge::Share(credit::cost(bytes.len())));
        Self { peer, envelope, len, arrival, body: Body::Bytes { bytes, ack }, charge, claimed: false }
    }

    pub fn found(&self) -> Found {
        Found { source: self.envelope.source, tag: self.envelope.tag, len: self.len }
    }

    /// The send that waits for this message's match.
    pub fn sender(&self) -> Option<RequestId> {
        match self.body {
            Body::Bytes { ack, .. } => ack,
            Body::Offered(Offer { send, .. }) => Some(send),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Messages {
    slots: Vec<(u32, Option<Message>)>,
    vacant: Vec<u32>,
    /// The messages whose senders wait, and so may cancel.
    pub by_sender: FxHashMap<(PeerId, RequestId), u32>,
}

impl Messages {
    pub fn insert(&mut self, message: Message) -> u32 {
        self.insert_with(|| message)
    }

    /// Has the message made in its slot. To move one that has just been made stalls the processor.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> Message) -> u32 {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push((1, None));
            u32::try_from(self.slots.len() - 1).expect("memory ends before 2^32 messages")
        });
        let message = self.slots[slot as usize].1.get_or_insert_with(make);
        if let Some(send) = message.sender() {
            self.by_sender.insert((message.peer, send), slot);
        }
        slot
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: u32) -> Message {
        let (generation, message) = &mut self.slots[slot as usize];
        *generation = next_generation(*generation);
        let message = message.take().expect("the slot holds a message");
        self.vacant.push(slot);
        if let Some(send) = message.sender() {
            self.by_sender.remove(&(message.peer, send));
        }
        message
    }

    /// Gives a message a body whose sender no longer waits, and returns its old one.
    pub fn replace_body(&mut self, slot: u32, body: Body) -> Body {
        if let Some(send) = self[slot].sender() {
            self.by_sender.remove(&(self[slot].peer, send));
        }
        std::mem::replace(&mut self[slot].body, body)
    }

    pub fn id(&self, slot: u32) -> MessageId {
        MessageId::from_bits(u64::from(self.slots[slot as usize].0) << 32 | u64::from(slot))
    }

    pub fn get(&self, id: MessageId) -> Option<&Message> {
        let (generation, message) = self.slots.get(id.slot() as usize)?;
        message.as_ref().filter(|_| u64::from(*generation) == id.to_bits() >> 32)
    }

    /// The slots of the messages that `filter` picks.
    pub fn select(&self, filter: impl Fn(&Message) -> bool) -> Vec<u32> {
        let picked = (0..).zip(&self.slots).filter(|(_, (_, message))| message.as_ref().is_some_and(&filter));
        picked.map(|(slot, _)| slot).collect()
    }
}

impl std::ops::Index<u32> for Messages {
    type Output = Message;

    fn index(&self, slot: u32) -> &Message {
        self.slots[slot as usize].1.as_ref().expect("the slot holds a message")
    }
}

impl std::ops::IndexMut<u32> for Messages {
    fn index_mut(&mut self, slot: u32) -> &mut Message {
        self.slots[slot as usize].1.as_mut().expect("the slot holds a message")
    }
}
