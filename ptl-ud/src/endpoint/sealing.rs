//! Encrypted datagrams. The link's tag stays in clear text, as it says which keys to use.

use rankwire_connect::Datagrams;

use crate::medium::{BATCH, Parts};

const TAG_LEN: usize = size_of::<u64>();

/// The tag that a datagram starts with, encrypted or not.
pub(super) fn tag_of(datagram: &[u8]) -> Option<u64> {
    datagram.first_chunk().copied().map(u64::from_le_bytes)
}

/// Room for a batch of datagrams on their way out.
#[derive(Default)]
pub(super) struct Sealer {
    joined: Vec<u8>,
    sealed: Vec<u8>,
}

impl Sealer {
    /// Encrypts up to [`BATCH`] datagrams, and gives what `transmit` says to them.
    pub fn transmit(
        &mut self,
        cipher: &mut Datagrams,
        datagrams: &[Parts],
        transmit: impl FnOnce(&[Parts]) -> usize,
    ) -> usize {
        let len = |parts: &Parts| parts.iter().map(|part| part.len()).sum::<usize>() + Datagrams::OVERHEAD;
        self.sealed.resize(self.sealed.len().max(datagrams.iter().map(len).sum()), 0);
        let (mut room, mut batch) = (&mut self.sealed[..], [Parts::default(); BATCH]);
        for (parts, entry) in datagrams.iter().zip(&mut batch) {
            self.joined.clear();
            parts.iter().for_each(|part| self.joined.extend_from_slice(part));
            let ((tag, content), (out, rest)) =
                (self.joined.split_at(TAG_LEN), room.split_at_mut(len(parts)));
            out[..TAG_LEN].copy_from_slice(tag);
            cipher.seal(content, &mut out[TAG_LEN..]);
            (entry[0], room) = (out, rest);
        }
        transmit(&batch[..datagrams.len()])
    }
}

/// The datagram as it was before it was encrypted, if it is the peer's and new.
pub(super) fn open<'a>(cipher: &mut Datagrams, datagram: &[u8], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let (tag, sealed) = datagram.split_at_checked(TAG_LEN)?;
    out.resize(out.len().max(datagram.len()), 0);
    out[..TAG_LEN].copy_from_slice(tag);
    let len = cipher.open(sealed, &mut out[TAG_LEN..])?.len();
    Some(&out[..TAG_LEN + len])
}
