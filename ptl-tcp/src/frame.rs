//! A frame on the wire: the payload's length, the header, and the payload.

use rankwire_ptl::{HEADER_LEN, Header};

/// The longest payload that any rank sends, and so the most that a peer can make us allocate.
pub(crate) const MAX_PAYLOAD: usize = 16 << 20;
pub(crate) const PREFIX_LEN: usize = 4 + HEADER_LEN;

/// What comes before the payload.
pub(crate) type Prefix = [u8; PREFIX_LEN];

#[inline]
pub(crate) fn prefix(header: &Header, len: usize) -> Prefix {
    let mut prefix = [0; PREFIX_LEN];
    prefix[..4].copy_from_slice(&(len as u32).to_le_bytes());
    prefix[4..].copy_from_slice(header);
    prefix
}

/// The header and payload length of the frame that `bytes` start with, and the bytes after them.
#[inline]
pub(crate) fn split(bytes: &[u8]) -> Option<(&Header, usize, &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (header, rest) = rest.split_first_chunk()?;
    Some((header, u32::from_le_bytes(*len) as usize, rest))
}

/// An empty fragment, with room for a frame at the default eager limit. Longer frames grow it.
pub(crate) fn fragment() -> Vec<u8> {
    Vec::with_capacity(PREFIX_LEN + (64 << 10))
}
