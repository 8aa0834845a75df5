//! Operations in progress, and their table.

use std::ops::{Index, IndexMut};
use std::task::Waker;

use rankwire_ptl::PeerId;

use crate::stream::Pages;
use crate::{Buffer, Envelope, Failure, Found, MessageId, Rank, Tag};

/// Names a request, here and on the wire: a slot, and the generation of its use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(u64);

/// Generations run from 1 up to this, and wrap.
const LAST_GENERATION: u32 = (1 << 15) - 1;

#[inline]
pub(crate) fn next_generation(generation: u32) -> u32 {
    if generation == LAST_GENERATION { 1 } else { generation + 1 }
}

impl RequestId {
    /// The id as a number: at least 2^32, and below 2^47.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// An id from any number. One that names no request is refused where it is used.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    fn new(slot: u32, generation: u32) -> Self {
        Self(u64::from(generation) << 32 | u64::from(slot))
    }

    /// The same slot in its next generation.
    #[inline(always)]
    fn next(self) -> Self {
        let next = self.0 + (1 << 32);
        Self(if next >> 32 > u64::from(LAST_GENERATION) { Self::new(self.slot(), 1).0 } else { next })
    }

    #[inline]
    pub(crate) fn slot(self) -> u32 {
        self.0 as u32
    }
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Sends, and may end before the match.
    Send,
    /// Sends, and ends only after the match.
    SynchronousSend,
    /// Receives into a buffer.
    Receive,
    /// Matches a message, which is received later.
    Claim,
    /// Waits until a message could be received.
    Probe,
    /// Waits for peers to acknowledge our goodbye.
    Close,
    /// Ends when its maker says so.
    Promise,
}

/// How a request ended.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The sender of the message.
    pub source: Rank,
    /// Its tag.
    pub tag: Tag,
    /// The bytes that moved, or for a probe or a claim the message's length.
    pub len: usize,
    /// Whether it was cancelled before any match.
    pub cancelled: bool,
    /// What a claim matched.
    pub message: Option<MessageId>,
    /// Why it failed, if it did.
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Vacant,
    /// A receive, claim or probe with no message yet.
    Posted,
    /// A send in its peer's backlog.
    Queued,
    /// A send whose envelope has left.
    Announced,
    /// A send to ourselves that waits as a message.
    Local,
    /// A send whose fragments are leaving, or a receive whose fragments are arriving.
    Streaming,
    /// A receive that reads the sender's memory.
    Reading,
    /// A transfer that failed, and waits for its loans.
    Failing,
    /// Ended by something else: a promise, a close, or a receive whose message another request holds.
    Dependent,
    Done,
}

/// What becomes of a request when it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It waits to be taken.
    Wanted,
    /// It is freed.
    Detached,
    /// It keeps the bytes of a waiting message.
    Holds,
    /// It passes its bytes to the receive in this slot, and is freed.
    Feeds(u32),
}

/// Which step of the express path is open to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Express {
    Neither,
    /// It is a wanted receive into contiguous memory, with no waker.
    Delivery,
    /// It is done and wanted, has a plain outcome, and is contiguous.
    Taking,
    /// The same with a layout, which has to be dropped.
    Dropping,
}

/// Ends the list of vacant slots.
const NO_SLOT: u32 = u32::MAX;

/// The peer of a request that has none, or none yet.
pub(crate) const NOBODY: PeerId = PeerId(u32::MAX);

/// In a vacant slot every option is `None` and every flag and count is clear.
pub(crate) struct Request {
    /// In a vacant slot, that of its next use.
    id: RequestId,
    next_vacant: u32,
    pub state: State,
    pub role: Role,
    /// On a send that is not done: a cancel was sent.
    pub cancelled: bool,
    pub express: Express,
    pub fate: Fate,
    pub peer: PeerId,
    /// The pattern until the match, then the message's.
    pub envelope: Envelope,
    pub buffer: Buffer,
    /// The bytes that are to move.
    pub len: usize,
    /// The message's place in the order of arrival.
    pub arrival: u64,
    pub message: Option<MessageId>,
    pub failure: Option<Box<Failure>>,
    pub waker: Option<Waker>,
    /// Owns the buffer of a request that nobody waits for.
    pub keep: Option<Keep>,
    /// The bytes that were handed to a module, or that have arrived or been placed.
    pub moved: usize,
    pub loans: u32,
    /// On a send whose fragments are leaving.
    pub pages: Pages,
    /// The request at the other end.
    pub partner: RequestId,
    /// A module, and a send's region or a receive's key in its domain.
    pub registration: Option<(usize, u64)>,
}

impl Request {
    #[inline(always)]
    fn vacate(&mut self, vacant: &mut u32) {
        self.next_vacant = std::mem::replace(vacant, self.id.slot());
        self.id = self.id.next();
        (self.state, self.express) = (State::Vacant, Express::Neither);
    }

    /// Whether it has nothing to report but its message.
    #[inline]
    pub fn has_plain_outcome(&self) -> bool {
        self.failure.is_none() && !self.cancelled && self.message.is_none()
    }

    pub fn is_send(&self) -> bool {
        matches!(self.role, Role::Send | Role::SynchronousSend)
    }
}

/// The owner of a request's buffer.
pub(crate) enum Keep {
    Given {
        _owner: Box<dyn Send>,
    },
    /// One of the spares, whose capacity is the buffer.
    Spare(Vec<u8>),
}

pub(crate) struct Requests {
    slots: Vec<Request>,
    /// The first of a list of vacant slots.
    vacant: u32,
    /// How many are neither vacant nor done.
    pub incomplete: usize,
}

impl Default for Requests {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: NO_SLOT, incomplete: 0 }
    }
}

impl Requests {
    pub fn open(
        &mut self,
        role: Role,
        state: State,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
    ) -> u32 {
        if self.vacant == NO_SLOT {
            self.grow();
        }
        self.reopen(role, state, peer, envelope, buffer, |_| true).expect("a slot is vacant").slot()
    }

    /// Opens a request, if a slot is vacant and `admit` takes it.
    #[inline(always)]
    pub fn reopen(
        &mut self,
        role: Role,
        state: State,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
        admit: impl FnOnce(u32) -> bool,
    ) -> Option<RequestId> {
        let slot = self.vacant;
        let request = self.slots.get_mut(slot as usize).filter(|_| admit(slot))?;
        self.vacant = request.next_vacant;
        self.incomplete += 1;
        (request.role, request.state, request.peer, request.envelope) = (role, state, peer, envelope);
        (request.buffer.ptr, request.buffer.len) = (buffer.ptr, buffer.len);
        request.express = Express::Neither;
        if buffer.layout.is_some() {
            request.buffer.layout = buffer.layout;
        } else if role == Role::Receive {
            request.express = Express::Delivery;
        }
        Some(request.id)
    }

    /// Lends out what it takes to free requests by the express path.
    #[inline(always)]
    pub fn taking<R>(&mut self, work: impl FnOnce(&mut Taker) -> R) -> R {
        let mut taker = Taker { slots: &mut self.slots, vacant: self.vacant };
        let result = work(&mut taker);
        self.vacant = taker.vacant;
        result
    }

    /// Frees a request that is done, and whose waker and keep are gone.
    #[inline]
    pub fn take(&mut self, slot: u32) -> Outcome {
        let request = &mut self.slots[slot as usize];
        request.vacate(&mut self.vacant);
        request.buffer.layout = None;
        Outcome {
            source: request.envelope.source,
            tag: request.envelope.tag,
            len: std::mem::take(&mut request.len),
            cancelled: std::mem::take(&mut request.cancelled),
            message: request.message.take(),
            failure: request.failure.take(),
        }
    }

    /// Frees a request that is done, and that nobody waits for.
    pub fn discard(&mut self, slot: u32) -> Outcome {
        self[slot].keep = None;
        self[slot].fate = Fate::Wanted;
        self.take(slot)
    }

    /// The whole table, for a loop that would otherwise find it anew after each copy.
    #[inline(always)]
    pub fn slots(&mut self) -> &mut [Request] {
        &mut self.slots
    }

    #[inline]
    pub fn id(&self, slot: u32) -> RequestId {
        self[slot].id
    }

    #[inline]
    pub fn get(&self, id: RequestId) -> Option<&Request> {
        let request = self.slots.get(id.slot() as usize)?;
        (request.id == id && request.state != State::Vacant).then_some(request)
    }

    /// Whether a slot, which may be out of range, holds a request that is done.
    #[inline]
    pub fn is_done(&self, slot: u32) -> bool {
        self.slots.get(slot as usize).is_some_and(|request| request.state == State::Done)
    }

    /// A request that its maker still holds.
    #[inline]
    pub fn wanted(&self, id: RequestId) -> Option<&Request> {
        self.get(id).filter(|request| request.fate == Fate::Wanted)
    }

    /// The slots of the requests that `filter` picks.
    pub fn select(&self, filter: impl Fn(&Request) -> bool) -> Vec<u32> {
        let picked = |(_, request): &(u32, &Request)| request.state != State::Vacant && filter(request);
        (0..).zip(&self.slots).filter(picked).map(|(slot, _)| slot).collect()
    }

    #[cold]
    fn grow(&mut self) {
        let slot = u32::try_from(self.slots.len()).expect("memory ends before 2^32 requests");
        self.slots.push(Request {
            id: RequestId::new(slot, 1),
            next_vacant: std::mem::replace(&mut self.vacant, slot),
            state: State::Vacant,
            role: Role::Promise,
            cancelled: false,
            express: Express::Neither,
            fate: Fate::Wanted,
            peer: NOBODY,
            envelope: Envelope::default(),
            buffer: Buffer::EMPTY,
            len: 0,
            arrival: 0,
            message: None,
            failure: None,
            waker: None,
            keep: None,
            moved: 0,
            loans: 0,
            pages: Pages::Private,
            partner: RequestId(0),
            registration: None,
        });
    }
}

/// Frees requests one after another, with the table at hand.
pub struct Taker<'a> {
    slots: &'a mut [Request],
    vacant: u32,
}

impl Taker<'_> {
    /// [`Pml::take`](crate::Pml::take), for a contiguous request that has ended well.
    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Option<Found> {
        let request = self.slots.get_mut(id.slot() as usize)?;
        if request.express != Express::Taking || request.id != id {
            return None;
        }
        request.vacate(&mut self.vacant);
        let Envelope { source, tag, .. } = request.envelope;
        Some(Found { source, tag, len: std::mem::take(&mut request.len) })
    }

    /// As [`Taker::take`], for a request with a layout.
    #[inline(always)]
    pub fn take_with_layout(&mut self, id: RequestId) -> Option<Found> {
        let request = self.slots.get_mut(id.slot() as usize)?;
        if request.express != Express::Dropping || request.id != id {
            return None;
        }
        (request.express, request.buffer.layout) = (Express::Taking, None);
        self.take(id)
    }
}

impl Index<u32> for Requests {
    type Output = Request;

    #[inline]
    fn index(&self, slot: u32) -> &Request {
        &self.slots[slot as usize]
    }
}

impl IndexMut<u32> for Requests {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Request {
        &mut self.slots[slot as usize]
    }
}
