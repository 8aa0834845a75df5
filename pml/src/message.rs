//! Messages that have arrived and are not yet received, and their table.

use rankwire_datatype::TypeCode;
use rankwire_ptl::PeerId;
use rustc_hash::FxHashMap;

use crate::credit::Charge;
use crate::envelope::{Envelope, Found};
use crate::failure::Failure;
use crate::handle::{MessageId, RequestId};
use crate::list::make_room_in;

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
    pub code: TypeCode,
    pub len: usize,
    pub arrival: u64,
    pub body: Body,
    pub charge: Charge,
    pub claimed: bool,
}

impl Message {
    /// One that takes up none of the budget.
    pub fn new(
        peer: PeerId,
        envelope: Envelope,
        code: TypeCode,
        len: usize,
        arrival: u64,
        body: Body,
    ) -> Self {
        Self { peer, envelope, code, len, arrival, body, charge: Charge::Nothing, claimed: false }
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
    slots: Vec<(MessageId, Option<Message>)>,
    vacant: Vec<u32>,
    /// The messages whose senders wait, and so may cancel.
    pub by_sender: FxHashMap<(PeerId, RequestId), u32>,
}

impl Messages {
    /// Sees that another can be kept, as a send to ourselves needs.
    #[inline]
    pub fn make_room(&mut self) -> bool {
        !self.vacant.is_empty() || make_room_in(&mut self.slots)
    }

    #[inline(always)]
    pub fn insert(&mut self, message: Message) -> u32 {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            let slot = u32::try_from(self.slots.len()).expect("memory ends before 2^32 messages");
            self.slots.push((MessageId::first(slot), None));
            slot
        });
        let message = self.slots[slot as usize].1.get_or_insert(message);
        if let Some(send) = message.sender() {
            self.by_sender.insert((message.peer, send), slot);
        }
        slot
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: u32) -> Message {
        let (id, message) = &mut self.slots[slot as usize];
        *id = id.next();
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
        self.slots[slot as usize].0
    }

    pub fn get(&self, id: MessageId) -> Option<&Message> {
        let (current, message) = self.slots.get(id.slot() as usize)?;
        message.as_ref().filter(|_| *current == id)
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
