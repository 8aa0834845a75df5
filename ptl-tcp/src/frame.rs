//! A frame on the wire: the payload's length, the header, and the payload.
//!
//! The length's last byte has flags. On a link that heals they carry [`Notes`], whose count follows the header.

use rankwire_ptl::{HEADER_LEN, Header};

/// The longest payload that any rank sends, and so the most that a peer can make us allocate.
pub(crate) const MAX_PAYLOAD: usize = 16 << 20;
const SHORT_PREFIX: usize = 4 + HEADER_LEN;
/// A long payload comes after padding. The kernel mostly copies a write to the start of a page, and on
/// some processors a copy that moves bytes forward in their page by 1 to 31 is several times slower.
/// This length avoids that for buffers at the start of a page, and for those 16 bytes in, as `malloc`'s are.
const LONG_PREFIX: usize = 48;
const LONG_PAYLOAD: usize = 1 << 10;
/// In the length's last byte: later frames may be waiting in the sender's kernel for this one's acknowledgement.
const AWAITS_ACK: u8 = 0x80;
const HAS_COUNT: u8 = 0x40;
const ASKS: u8 = 0x20;
const IS_LAST: u8 = 0x10;
/// The frame has nothing but its notes.
const IS_BARE: u8 = 0x08;
const NOTES: u8 = HAS_COUNT | ASKS | IS_LAST | IS_BARE;
const COUNTED_PREFIX: usize = SHORT_PREFIX + 8;

/// What one end of a link that heals tells the other.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Notes {
    /// The bytes of the stream that it has read.
    pub count: Option<u64>,
    /// It wants the other end's count, once that has all of this frame.
    pub asks: bool,
    /// It drops the link.
    pub is_last: bool,
}

impl Notes {
    pub fn add(&mut self, later: Self) {
        let count = self.count.max(later.count);
        *self = Self { count, asks: self.asks || later.asks, is_last: self.is_last || later.is_last };
    }
}

#[inline]
fn payload_len(word: [u8; 4]) -> usize {
    (u32::from_le_bytes(word) & !(u32::from(AWAITS_ACK | NOTES) << 24)) as usize
}

#[inline]
fn prefix_len(word: [u8; 4]) -> usize {
    match payload_len(word) {
        LONG_PAYLOAD.. => LONG_PREFIX,
        _ if word[3] & HAS_COUNT != 0 => COUNTED_PREFIX,
        _ => SHORT_PREFIX,
    }
}

/// What comes before the payload.
#[derive(Clone, Copy)]
pub(crate) struct Prefix([u8; LONG_PREFIX], usize);

impl Prefix {
    #[inline]
    pub fn await_ack(&mut self) {
        self.0[3] |= AWAITS_ACK;
    }

    #[inline]
    pub fn annotate(&mut self, Notes { count, asks, is_last }: Notes) {
        self.0[3] |= (ASKS * u8::from(asks)) | (IS_LAST * u8::from(is_last));
        if let Some(count) = count {
            self.0[3] |= HAS_COUNT;
            self.0[SHORT_PREFIX..COUNTED_PREFIX].copy_from_slice(&count.to_le_bytes());
            self.1 = self.1.max(COUNTED_PREFIX);
        }
    }
}

impl std::ops::Deref for Prefix {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

#[inline]
pub(crate) fn prefix(header: &Header, len: usize) -> Prefix {
    let mut prefix = [0; LONG_PREFIX];
    prefix[..4].copy_from_slice(&(len as u32).to_le_bytes());
    prefix[4..SHORT_PREFIX].copy_from_slice(header);
    Prefix(prefix, if len < LONG_PAYLOAD { SHORT_PREFIX } else { LONG_PREFIX })
}

/// A frame that only carries notes.
pub(crate) fn bare(notes: Notes) -> Prefix {
    let mut frame = prefix(&[0; HEADER_LEN], 0);
    frame.0[3] |= IS_BARE;
    frame.annotate(notes);
    frame
}

/// The notes of the frame whose whole prefix `bytes` start with, if it has any, and whether it has nothing else.
#[inline]
pub(crate) fn notes(bytes: &[u8]) -> Option<(Notes, bool)> {
    let has = |flags| bytes[3] & flags != 0;
    has(NOTES).then(|| {
        let count =
            bytes[SHORT_PREFIX..].first_chunk().filter(|_| has(HAS_COUNT)).map(|it| u64::from_le_bytes(*it));
        (Notes { count, asks: has(ASKS), is_last: has(IS_LAST) }, has(IS_BARE))
    })
}

/// The header and payload length of the frame that `bytes` start with, and the bytes after its prefix.
#[inline]
pub(crate) fn split(bytes: &[u8]) -> Option<(&Header, usize, &[u8])> {
    let (&word, rest) = bytes.split_first_chunk()?;
    Some((rest.first_chunk()?, payload_len(word), bytes.get(prefix_len(word)..)?))
}

/// Whether the whole frame that `bytes` start with is to be acknowledged at once.
#[inline]
pub(crate) fn awaits_ack(bytes: &[u8]) -> bool {
    bytes[3] & AWAITS_ACK != 0
}

/// How many bytes the frame that `bytes` start with lacks: of its prefix, or if that is whole, of all.
#[inline]
pub(crate) fn missing(bytes: &[u8]) -> usize {
    match (split(bytes), bytes.first_chunk()) {
        (Some((_, len, after)), _) => len - after.len(),
        (None, Some(&word)) => prefix_len(word) - bytes.len(),
        (None, None) => SHORT_PREFIX - bytes.len(),
    }
}

/// An empty fragment, with room for a frame of 64 KiB. Longer frames grow it.
pub(crate) fn fragment() -> Vec<u8> {
    Vec::with_capacity(LONG_PREFIX + (64 << 10))
}
