//! A frame on the wire: the payload's length, the header, and the payload.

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

#[inline]
fn payload_len(word: [u8; 4]) -> usize {
    (u32::from_le_bytes(word) & !(u32::from(AWAITS_ACK) << 24)) as usize
}

#[inline]
fn prefix_len(payload_len: usize) -> usize {
    if payload_len < LONG_PAYLOAD { SHORT_PREFIX } else { LONG_PREFIX }
}

/// What comes before the payload.
#[derive(Clone, Copy)]
pub(crate) struct Prefix([u8; LONG_PREFIX], usize);

impl Prefix {
    #[inline]
    pub fn await_ack(&mut self) {
        self.0[3] |= AWAITS_ACK;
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
    Prefix(prefix, prefix_len(len))
}

/// The header and payload length of the frame that `bytes` start with, and the bytes after its prefix.
#[inline]
pub(crate) fn split(bytes: &[u8]) -> Option<(&Header, usize, &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    let len = payload_len(*len);
    Some((rest.first_chunk()?, len, bytes.get(prefix_len(len)..)?))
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
        (None, Some(len)) => prefix_len(payload_len(*len)) - bytes.len(),
        (None, None) => SHORT_PREFIX - bytes.len(),
    }
}

/// An empty fragment, with room for a frame of 64 KiB. Longer frames grow it.
pub(crate) fn fragment() -> Vec<u8> {
    Vec::with_capacity(LONG_PREFIX + (64 << 10))
}
