//! The frames, and their layout on the wire.
//!
//! A header is two little-endian words. The first starts with the kind, in its low byte.
//!
//! | kind | rest of word 0 | word 1 | payload |
//! | --- | --- | --- | --- |
//! | eager | credit, context | source, tag | the message |
//! | sync | credit, context | source, tag | send handle, the message |
//! | ready, starved | credit, context | source, tag | send handle, length, remote key if any |
//! | clear | send handle | accepted length | receive handle |
//! | data | receive handle | offset | a fragment |
//! | finish, cancel, cancelled, fence, passed | send handle | | |
//! | credit | credit | | |
//! | goodbye, farewell | | | |

use rankwire_ptl::Header;

use crate::{Context, Envelope, Rank, RequestId, Tag};

/// The first byte of a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A whole message.
    Eager = 1,
    /// A whole message whose sender waits for a finish, as its match ack.
    Sync,
    /// The envelope of a message that stays with its sender until it is matched.
    Ready,
    /// The envelope of a message that would have been eager, had its sender had credit.
    Starved,
    /// Asks for the data of an announced message.
    Clear,
    Data,
    /// The receiver needs no more from the send.
    Finish,
    Credit,
    Cancel,
    /// The message was withdrawn unmatched. A cancel that comes too late has no answer.
    Cancelled,
    /// Its sender starts no more sends and matches no more messages.
    Goodbye,
    /// Acknowledges a goodbye: all that came before it has arrived.
    Farewell,
    /// Asks for word once all that came before it has arrived.
    Fence,
    /// Answers a fence.
    Passed,
}

/// A frame that was read, and whose lengths were checked.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    Whole { envelope: Envelope, credit: u32, ack: Option<RequestId>, bytes: &'a [u8] },
    Ready { envelope: Envelope, credit: u32, send: RequestId, len: usize, starved: bool, key: &'a [u8] },
    Clear { send: RequestId, receive: RequestId, len: usize },
    Data { receive: RequestId, offset: usize, bytes: &'a [u8] },
    Finish(RequestId),
    Credit(u32),
    Cancel(RequestId),
    Cancelled(RequestId),
    Goodbye,
    Farewell,
    Fence(RequestId),
    Passed(RequestId),
}

/// How a peer broke the protocol.
pub(crate) type Breach = &'static str;

/// The length of a handle or a length in a payload.
pub(crate) const WORD: usize = 8;
const MAX_KEY: usize = 128;

#[inline]
fn join(first: u64, second: u64) -> Header {
    (u128::from(first) | u128::from(second) << 64).to_le_bytes()
}

#[inline]
fn words(header: &Header) -> (u64, u64) {
    let both = u128::from_le_bytes(*header);
    (both as u64, (both >> 64) as u64)
}

/// The header of a frame that carries an envelope or credit. `credit` is below 2^24.
#[inline]
pub(crate) fn addressed(kind: Kind, credit: u32, envelope: &Envelope) -> Header {
    join(
        kind as u64 | u64::from(credit) << 8 | u64::from(envelope.context.0) << 32,
        u64::from(envelope.source.0 as u32) | u64::from(envelope.tag.0 as u32) << 32,
    )
}

/// The header of a frame about one request.
pub(crate) fn about(kind: Kind, request: RequestId, number: usize) -> Header {
    join(kind as u64 | request.to_bits() << 8, number as u64)
}

/// The header of a frame that is only its kind.
pub(crate) fn bare(kind: Kind) -> Header {
    join(kind as u64, 0)
}

#[inline]
fn address(header: &Header) -> Option<(Envelope, u32)> {
    let (first, second) = words(header);
    let (source, tag) = (second as i32, (second >> 32) as i32);
    let envelope = Envelope { context: Context((first >> 32) as u32), source: Rank(source), tag: Tag(tag) };
    (source | tag >= 0).then_some((envelope, first as u32 >> 8))
}

/// The envelope and the credit of a well-formed eager frame.
#[inline]
pub(crate) fn eager(header: &Header) -> Option<(Envelope, u32)> {
    if header[0] == Kind::Eager as u8 { address(header) } else { None }
}

/// Whether this is the header of a well-formed eager frame with just this envelope, and no credit.
#[inline(always)]
pub(crate) fn is_bare_eager(header: &Header, envelope: &Envelope) -> bool {
    const SIGNS: u64 = 1 << 31 | 1 << 63;
    let (theirs, ours) = (words(header), words(&addressed(Kind::Eager, 0, envelope)));
    theirs == ours && ours.1 & SIGNS == 0
}

/// The envelope of the message that a frame carries or announces, if it does.
pub fn envelope_of(header: &Header) -> Option<Envelope> {
    (Kind::Eager as u8..=Kind::Starved as u8).contains(&header[0]).then(|| Some(address(header)?.0))?
}

fn take_word(payload: &[u8]) -> Result<(u64, &[u8]), Breach> {
    let (word, rest) = payload.split_first_chunk().ok_or("a frame is too short")?;
    Ok((u64::from_le_bytes(*word), rest))
}

fn length(word: u64) -> Result<usize, Breach> {
    isize::try_from(word).map(|len| len as usize).map_err(|_| "a length is past the address space")
}

impl<'a> Frame<'a> {
    pub fn parse(header: &Header, payload: &'a [u8]) -> Result<Self, Breach> {
        use Kind::*;
        const KINDS: [Kind; 14] = [
            Eager, Sync, Ready, Starved, Clear, Data, Finish, Credit, Cancel, Cancelled, Goodbye, Farewell,
            Fence, Passed,
        ];
        let kind = *KINDS.get(usize::from(header[0]).wrapping_sub(1)).ok_or("a frame is of no known kind")?;
        let (first, second) = words(header);
        let request = RequestId::from_bits(first >> 8);
        let address = || address(header).ok_or("a message has a negative source or tag");
        Ok(match kind {
            Eager => {
                let (envelope, credit) = address()?;
                Self::Whole { envelope, credit, ack: None, bytes: payload }
            }
            Sync => {
                let ((envelope, credit), (send, bytes)) = (address()?, take_word(payload)?);
                Self::Whole { envelope, credit, ack: Some(RequestId::from_bits(send)), bytes }
            }
            Ready | Starved => {
                let ((envelope, credit), (send, rest)) = (address()?, take_word(payload)?);
                let (len, key) = take_word(rest)?;
                if key.len() > MAX_KEY {
                    return Err("a remote key is too long");
                }
                let send = RequestId::from_bits(send);
                Self::Ready { envelope, credit, send, len: length(len)?, starved: kind == Starved, key }
            }
            Clear => {
                let receive = RequestId::from_bits(take_word(payload)?.0);
                Self::Clear { send: request, receive, len: length(second)? }
            }
            Data => Self::Data { receive: request, offset: length(second)?, bytes: payload },
            Finish => Self::Finish(request),
            Credit => Self::Credit(first as u32 >> 8),
            Cancel => Self::Cancel(request),
            Cancelled => Self::Cancelled(request),
            Goodbye => Self::Goodbye,
            Farewell => Self::Farewell,
            Fence => Self::Fence(request),
            Passed => Self::Passed(request),
        })
    }
}
