//! The frames, and their layout on the wire.
//!
//! A header is two little-endian words. The first starts with the kind, in its low byte.
//!
//! | kind | rest of word 0 | word 1 | payload |
//! | --- | --- | --- | --- |
//! | eager | type code, credit, context | source, tag | the message |
//! | sync | the same | the same | send handle, the message |
//! | RTS, starved | the same | the same | send handle, length, remote key if any |
//! | active: eager, RTS | header's length, handler, a short header | its rest | a long header, and then as above |
//! | CTS | send handle | accepted length | receive handle |
//! | data | receive handle | offset | a fragment |
//! | finish, cancel, cancelled, fence, passed | send handle | | |
//! | grant, credit | a zero byte, credit | | |
//! | goodbye, farewell | | | |

use rankwire_datatype::TypeCode;
use rankwire_ptl::{HEADER_LEN, Header};

use crate::envelope::{Context, Envelope, Rank, Tag};
use crate::handle::RequestId;

/// The first byte of a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A whole message.
    Eager = 1,
    /// A whole message whose sender waits for a finish, as its match ack.
    Sync,
    /// Request to send: the envelope of a message that stays with its sender until it is matched.
    Rts,
    /// The RTS of a message that would have been eager, had its sender had credit.
    Starved,
    /// Clear to send: asks for the data of an announced message.
    Cts,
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
    /// The first credit, which may be none. It opens a link, and comes again if that link fails unused.
    Grant,
    ActiveEager,
    ActiveRts,
}

/// What the header of a message says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Heading {
    pub envelope: Envelope,
    pub code: TypeCode,
    pub credit: u32,
}

/// The payload of an RTS.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Rts<'a> {
    pub send: RequestId,
    pub len: usize,
    pub starved: bool,
    pub key: &'a [u8],
}

/// A frame that was read, and whose lengths were checked.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    Whole { heading: Heading, ack: Option<RequestId>, bytes: &'a [u8] },
    Rts(Heading, Rts<'a>),
    ActiveWhole { handler: u8, header: &'a [u8], bytes: &'a [u8] },
    ActiveRts { handler: u8, header: &'a [u8], rts: Rts<'a> },
    Cts { send: RequestId, receive: RequestId, len: usize },
    Data { receive: RequestId, offset: usize, bytes: &'a [u8] },
    Finish(RequestId),
    Grant(u32),
    Credit(u32),
    Cancel(RequestId),
    Cancelled(RequestId),
    Goodbye,
    Farewell,
    Fence(RequestId),
    Passed(RequestId),
}

/// How a peer broke the protocol.
pub type Breach = &'static str;

/// The length of a handle or a length in a payload.
pub(crate) const WORD: usize = 8;
/// The most credit that a frame carries.
pub(crate) const MAX_CREDIT: u32 = u16::MAX as u32;
const MAX_KEY: usize = 128;
/// The longest header of an active message, and the longest that fits into its frame's header.
pub(crate) const MAX_HEADER: usize = 64;
pub(crate) const INLINE: usize = HEADER_LEN - 3;

#[inline]
fn join(first: u64, second: u64) -> Header {
    (u128::from(first) | u128::from(second) << 64).to_le_bytes()
}

#[inline]
fn words(header: &Header) -> (u64, u64) {
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
    (word(0), word(WORD))
}

/// The header of a frame that carries an envelope or credit. `detail` is a type code.
#[inline]
pub(crate) fn addressed(kind: Kind, detail: u8, credit: u32, envelope: &Envelope) -> Header {
    join(
        u64::from(kind as u32 | u32::from(detail) << 8 | credit << 16) | u64::from(envelope.context.0) << 32,
        u64::from(envelope.source.0 as u32) | u64::from(envelope.tag.0 as u32) << 32,
    )
}

/// The header of an active message's frame, and what its payload starts with.
#[inline]
pub(crate) fn active(kind: Kind, handler: u8, header: &[u8]) -> (Header, &[u8]) {
    assert!(header.len() <= MAX_HEADER, "the header of an active message is too long");
    let mut frame = [0; HEADER_LEN];
    frame[..3].copy_from_slice(&[kind as u8, header.len() as u8, handler]);
    if header.len() > INLINE {
        return (frame, header);
    }
    frame[3..][..header.len()].copy_from_slice(header);
    (frame, &[])
}

/// The header of a frame about one request.
pub(crate) fn about(kind: Kind, request: RequestId, number: usize) -> Header {
    join(kind as u64 | request.to_bits() << 8, number as u64)
}

/// The header of a frame that is only its kind.
pub(crate) fn bare(kind: Kind) -> Header {
    join(kind as u64, 0)
}

/// What a header says, if it is a message's.
#[inline(always)]
pub(crate) fn heading_of(header: &Header) -> Heading {
    let (first, second) = words(header);
    let (source, tag) = (Rank(second as i32), Tag((second >> 32) as i32));
    let envelope = Envelope { context: Context((first >> 32) as u32), source, tag };
    Heading { envelope, code: TypeCode((first >> 8) as u8), credit: first as u32 >> 16 }
}

#[inline(always)]
fn has_envelope(header: &Header) -> bool {
    let second = words(header).1;
    second as i32 | (second >> 32) as i32 >= 0
}

fn heading(header: &Header) -> Option<Heading> {
    has_envelope(header).then(|| heading_of(header))
}

/// Whether it is a well-formed eager frame's.
#[inline(always)]
pub(crate) fn is_eager(header: &Header) -> bool {
    header[0] == Kind::Eager as u8 && has_envelope(header)
}

/// The envelope of the message that a frame carries or announces, if it does.
pub fn envelope_of(header: &Header) -> Option<Envelope> {
    (Kind::Eager as u8..=Kind::Starved as u8).contains(&header[0]).then(|| Some(heading(header)?.envelope))?
}

fn take_word(payload: &[u8]) -> Result<(u64, &[u8]), Breach> {
    let (word, rest) = payload.split_first_chunk().ok_or("a frame is too short")?;
    Ok((u64::from_le_bytes(*word), rest))
}

fn length(word: u64) -> Result<usize, Breach> {
    isize::try_from(word).map(|len| len as usize).map_err(|_| "a length is past the address space")
}

fn rts(payload: &[u8], starved: bool) -> Result<Rts<'_>, Breach> {
    let (send, rest) = take_word(payload)?;
    let (len, key) = take_word(rest)?;
    if key.len() > MAX_KEY {
        return Err("a remote key is too long");
    }
    Ok(Rts { send: RequestId::from_bits(send), len: length(len)?, starved, key })
}

impl<'a> Frame<'a> {
    pub fn parse(header: &'a Header, payload: &'a [u8]) -> Result<Self, Breach> {
        use Kind::*;
        const KINDS: [Kind; 17] = [
            Eager,
            Sync,
            Rts,
            Starved,
            Cts,
            Data,
            Finish,
            Credit,
            Cancel,
            Cancelled,
            Goodbye,
            Farewell,
            Fence,
            Passed,
            Grant,
            ActiveEager,
            ActiveRts,
        ];
        let kind = *KINDS.get(usize::from(header[0]).wrapping_sub(1)).ok_or("a frame is of no known kind")?;
        let (first, second) = words(header);
        let (request, credit) = (RequestId::from_bits(first >> 8), first as u32 >> 16);
        let heading = || heading(header).ok_or("a message has a negative source or tag");
        Ok(match kind {
            Eager => Self::Whole { heading: heading()?, ack: None, bytes: payload },
            Sync => {
                let (send, bytes) = take_word(payload)?;
                Self::Whole { heading: heading()?, ack: Some(RequestId::from_bits(send)), bytes }
            }
            Rts | Starved => Self::Rts(heading()?, rts(payload, kind == Starved)?),
            ActiveEager | ActiveRts => {
                let (len, handler) = (usize::from(header[1]), header[2]);
                let parts = match len {
                    ..=INLINE => Some((&header[3..][..len], payload)),
                    _ => payload.split_at_checked(len).filter(|_| len <= MAX_HEADER),
                };
                let (header, bytes) = parts.ok_or("the header of an active message is too long")?;
                match kind {
                    ActiveEager => Self::ActiveWhole { handler, header, bytes },
                    _ => Self::ActiveRts { handler, header, rts: rts(bytes, false)? },
                }
            }
            Cts => {
                let receive = RequestId::from_bits(take_word(payload)?.0);
                Self::Cts { send: request, receive, len: length(second)? }
            }
            Data => Self::Data { receive: request, offset: length(second)?, bytes: payload },
            Finish => Self::Finish(request),
            Grant => Self::Grant(credit),
            Credit => Self::Credit(credit),
            Cancel => Self::Cancel(request),
            Cancelled => Self::Cancelled(request),
            Goodbye => Self::Goodbye,
            Farewell => Self::Farewell,
            Fence => Self::Fence(request),
            Passed => Self::Passed(request),
        })
    }
}
