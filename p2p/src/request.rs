//! Requests, and how they end.

use rankwire_pml::{Found, MessageId, Rank, RequestId, Tag};

/// As a source, matches every sender. This and the next two are the standard ABI's values.
pub const ANY_SOURCE: i32 = Rank::ANY.0;
/// As a receive's tag, matches every tag.
pub const ANY_TAG: i32 = Tag::ANY.0;
/// The rank that takes every message and sends empty ones, at once.
pub const NULL_RANK: i32 = -3;

/// Names an operation that was started, until a wait or a test takes it.
///
/// It is a plain number: one that is stale or made up gives an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Request(pub(crate) RequestId);

/// Names a message that a matched probe has set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message(pub(crate) MessageId);

/// How a request ended, or what a probe saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// The sender's rank in the communicator, or [`NULL_RANK`].
    pub source: i32,
    /// The message's tag.
    pub tag: i32,
    /// The bytes that were received, or for a probe the message's length.
    pub len: usize,
    /// Whether the request was cancelled before any match.
    pub cancelled: bool,
    /// What a matched probe has set aside. A probe of the null rank sets nothing aside.
    pub message: Option<Message>,
}

impl Completion {
    /// What a receive from the null rank gives.
    pub const NULL: Self = Self { source: NULL_RANK, tag: ANY_TAG, len: 0, cancelled: false, message: None };
}

impl From<Found> for Completion {
    #[inline(always)]
    fn from(Found { source, tag, len }: Found) -> Self {
        Self { source: source.0, tag: tag.0, len, ..Self::NULL }
    }
}

impl Message {
    /// The message as a number: at least 2^32, and below 2^47.
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// A message from any number.
    pub fn from_bits(bits: u64) -> Self {
        Self(MessageId::from_bits(bits))
    }
}

impl Request {
    /// Stands for every operation that was complete as it started: most short sends, and all that
    /// name the null rank. It is never used up, and ends with [`Completion::NULL`]. Waiting for it
    /// still matters, as that flushes batched sends.
    pub const DONE: Self = Self(RequestId::from_bits(Self::LOWEST_BITS + Self::SLOTS as u64 - 1));
    /// How many values [`Request::slot`] has.
    pub const SLOTS: usize = RequestId::SLOTS;
    /// No request is a lower number.
    pub const LOWEST_BITS: u64 = RequestId::LOWEST_BITS;

    /// A small number that no other open request has.
    #[inline]
    pub fn slot(self) -> usize {
        self.0.slot() as usize
    }

    /// The request as a number, which is below 2^32.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// A request from any number.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(RequestId::from_bits(bits))
    }

    /// The request that the PML knows by `id`.
    #[inline]
    pub fn from_id(id: RequestId) -> Self {
        Self(id)
    }

    #[inline]
    pub(crate) fn inborn(self) -> Option<Completion> {
        (self == Self::DONE).then_some(Completion::NULL)
    }
}
