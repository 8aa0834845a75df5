//! Operations in progress, and their table.

use std::ops::{Index, IndexMut};
use std::task::Waker;

use rankwire_datatype::TypeCode;
use rankwire_ptl::{PeerId, Token};

use crate::buffer::Buffer;
use crate::coverage::Coverage;
use crate::envelope::{Envelope, Found, Rank, Tag};
use crate::failure::Failure;
use crate::handle::{MessageId, RequestId};
use crate::list::make_room_in;

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Sends, and may end before the match.
    Send,
    /// Sends, and ends only after the match.
    SynchronousSend,
    /// Sends an active message, or reads or writes a peer's memory for a handler.
    Active,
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
    /// A receive that reads the sender's memory, or a handler's read or write.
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
    /// It is freed, and this handler of active messages hears of it.
    Handled(u8, Token),
}

/// Whether the peer may still read a send's own pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pages {
    Private,
    Shown,
    /// A fence follows them, and the send is out of its peer's streams until the answer.
    Fenced,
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
    pub fate: Fate,
    pub peer: PeerId,
    /// The pattern until the match, then the message's.
    pub envelope: Envelope,
    pub buffer: Buffer,
    /// The bytes that are to move.
    pub len: usize,
    /// The message's, once a receive has matched it.
    pub code: TypeCode,
    /// The message's place in the order of arrival.
    pub arrival: u64,
    pub message: Option<MessageId>,
    pub failure: Option<Box<Failure>>,
    pub waker: Option<Waker>,
    /// Owns the buffer of a request that nobody waits for.
    pub keep: Option<Keep>,
    /// The bytes that were handed to a module, or that have arrived or been placed.
    pub moved: Coverage,
    pub loans: u32,
    /// On a send whose fragments are leaving.
    pub pages: Pages,
    /// The request at the other end.
    pub partner: RequestId,
    /// A module, and a send's region or a receive's key in its domain.
    pub registration: Option<(usize, u64)>,
    /// On an active message that has not left.
    pub header: Vec<u8>,
}

impl Request {
    #[inline(always)]
    fn vacate(&mut self, vacant: &mut u32) {
        self.next_vacant = std::mem::replace(vacant, self.id.slot());
        self.id = self.id.next();
        self.state = State::Vacant;
        self.buffer.layout = None;
    }

    /// Records the match in a receive, and returns how many of the message's `len` bytes it takes.
    #[inline(always)]
    pub fn accept(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        code: TypeCode,
        len: usize,
        arrival: u64,
    ) -> usize {
        (self.peer, self.envelope, self.code, self.len, self.arrival) = (peer, envelope, code, len, arrival);
        if len > self.buffer.len || code != self.buffer.code { self.check_fit() } else { len }
    }

    #[inline(never)]
    fn check_fit(&mut self) -> usize {
        let (len, capacity, sent, expected) = (self.len, self.buffer.len, self.code, self.buffer.code);
        if len != 0 && !sent.suits(expected) {
            self.failure = Some(Box::new(Failure::Mistyped { len, sent, expected }));
        } else if len > capacity {
            self.failure = Some(Box::new(Failure::Truncated { len, capacity }));
        }
        self.len = len.min(capacity);
        self.len
    }

    /// Marks it as done, and says whether anything has to follow from that.
    #[inline(always)]
    pub fn end(&mut self) -> bool {
        self.state = State::Done;
        self.waker.is_some() || !matches!(self.fate, Fate::Wanted)
    }

    pub fn is_send(&self) -> bool {
        matches!(self.role, Role::Send | Role::SynchronousSend | Role::Active)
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
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        (self.vacant as usize) < self.slots.len()
    }

    /// Sees that a request can be opened, and some more after it. If not, gives how many are open.
    #[inline]
    pub fn make_room(&mut self) -> Result<(), usize> {
        /// The ids that are kept for blocking calls and for what peers send.
        const SPARE_IDS: usize = 1 << 16;
        let open = self.slots.len();
        let fits = self.has_room() || open + SPARE_IDS < RequestId::SLOTS && make_room_in(&mut self.slots);
        if fits { Ok(()) } else { Err(open) }
    }

    #[inline(always)]
    pub fn open(
        &mut self,
        role: Role,
        state: State,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
    ) -> RequestId {
        let request = match self.vacant as usize {
            slot if slot < self.slots.len() => &mut self.slots[slot],
            _ => grow(&mut self.slots),
        };
        self.vacant = request.next_vacant;
        self.incomplete += 1;
        (request.role, request.state, request.peer, request.envelope) = (role, state, peer, envelope);
        (request.buffer.ptr, request.buffer.len, request.buffer.code) = (buffer.ptr, buffer.len, buffer.code);
        if buffer.layout.is_some() {
            request.buffer.layout = buffer.layout;
        }
        request.id
    }

    /// Frees a request that has ended well, with nothing to report but its message.
    #[inline(always)]
    pub fn take_found(&mut self, id: RequestId) -> Option<Found> {
        let request = self.slots.get_mut(id.slot() as usize)?;
        let is_plain = request.state == State::Done
            && request.id == id
            && matches!(request.fate, Fate::Wanted)
            && request.failure.is_none()
            && !request.cancelled
            && request.message.is_none();
        is_plain.then(|| {
            request.vacate(&mut self.vacant);
            Found {
                source: request.envelope.source,
                tag: request.envelope.tag,
                len: std::mem::take(&mut request.len),
            }
        })
    }

    /// Frees a request that is done, and whose waker and keep are gone.
    #[inline]
    pub fn take(&mut self, slot: u32) -> Outcome {
        let request = &mut self.slots[slot as usize];
        request.vacate(&mut self.vacant);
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
}

/// Adds a vacant slot, when no other is.
#[cold]
fn grow(slots: &mut Vec<Request>) -> &mut Request {
    // The last slot is left for callers' own use.
    assert!(slots.len() < RequestId::SLOTS - 1, "more than {} requests are open", slots.len());
    let slot = slots.len() as u32;
    slots.push(Request {
        id: RequestId::first(slot),
        next_vacant: NO_SLOT,
        state: State::Vacant,
        role: Role::Promise,
        cancelled: false,
        fate: Fate::Wanted,
        peer: NOBODY,
        envelope: Envelope::default(),
        buffer: Buffer::EMPTY,
        len: 0,
        code: TypeCode::ANY,
        arrival: 0,
        message: None,
        failure: None,
        waker: None,
        keep: None,
        moved: Coverage::default(),
        loans: 0,
        pages: Pages::Private,
        partner: RequestId::from_bits(0),
        registration: None,
        header: Vec::new(),
    });
    &mut slots[slot as usize]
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
