//! Records on a stream: a length, and that many bytes, which are encrypted if the connection has keys.
//!
//! A record's nonce is its number, so one that is replayed, dropped or moved fails like one that was changed.
//! The length comes with its complement. A damaged one is then noticed at once, not after bytes that never come.

use std::io;
use std::sync::Arc;

use crate::noise::{KEY_LIFE, Keys, TAG_LEN, forged};

/// One end's count of a connection's records. The default is in clear text.
#[derive(Default)]
pub struct Records {
    keys: Option<Arc<Keys>>,
    sent: u64,
    received: u64,
    bytes_sent: u64,
}

impl Records {
    /// What comes before a record's bytes.
    pub const HEAD_LEN: usize = 4;
    /// The most that a record adds to its content.
    pub const OVERHEAD: usize = Self::HEAD_LEN + TAG_LEN;
    /// The longest content.
    pub const LONGEST: usize = u16::MAX as usize - TAG_LEN;

    /// Records that are encrypted.
    pub fn new(keys: Keys) -> Self {
        Self { keys: Some(Arc::new(keys)), ..Self::default() }
    }

    pub(crate) fn keys(&self) -> Option<&Arc<Keys>> {
        self.keys.as_ref()
    }

    /// Whether they are encrypted.
    pub fn is_encrypted(&self) -> bool {
        self.keys.is_some()
    }

    /// Whether it is time for new keys.
    pub fn is_worn(&self) -> bool {
        self.bytes_sent > KEY_LIFE
    }

    /// Writes the next record to the start of `out`, and gives its length.
    #[inline]
    pub fn seal(&mut self, content: &[u8], out: &mut [u8]) -> usize {
        let len = content.len() + if self.is_encrypted() { TAG_LEN } else { 0 };
        let word = u16::try_from(len).expect("a record is under 64 KiB");
        let (head, body) = out[..Self::HEAD_LEN + len].split_at_mut(Self::HEAD_LEN);
        head.copy_from_slice(&(u32::from(word) | u32::from(!word) << 16).to_le_bytes());
        match &self.keys {
            Some(keys) => keys.seal(self.sent, content, body),
            None => body.copy_from_slice(content),
        }
        self.sent += 1;
        self.bytes_sent += len as u64;
        Self::HEAD_LEN + len
    }

    /// The next record.
    pub fn wrap(&mut self, content: &[u8]) -> Vec<u8> {
        let mut record = vec![0; content.len() + Self::OVERHEAD];
        let len = self.seal(content, &mut record);
        record.truncate(len);
        record
    }

    /// The length of the record that `bytes` start with, or of its head while that is not whole.
    #[inline]
    pub fn length(bytes: &[u8]) -> io::Result<usize> {
        let Some(&[low, high, not_low, not_high]) = bytes.first_chunk() else { return Ok(Self::HEAD_LEN) };
        if [low, high] != [!not_low, !not_high] {
            return Err(forged());
        }
        Ok(Self::HEAD_LEN + usize::from(u16::from_le_bytes([low, high])))
    }

    /// Writes the content of the next whole record to `out`, which is no shorter than that, and gives its length.
    #[inline]
    pub fn open(&mut self, record: &[u8], out: &mut [u8]) -> io::Result<usize> {
        let body = &record[Self::HEAD_LEN..];
        let len = match &self.keys {
            Some(keys) => keys.open(self.received, body, out)?,
            None => {
                out[..body.len()].copy_from_slice(body);
                body.len()
            }
        };
        self.received += 1;
        Ok(len)
    }

    /// The content of the next whole record.
    pub fn unwrap(&mut self, record: &[u8]) -> io::Result<Vec<u8>> {
        let mut content = vec![0; record.len()];
        let len = self.open(record, &mut content)?;
        content.truncate(len);
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::noise::pair;

    fn take(records: &mut Records, bytes: &[u8]) -> io::Result<Vec<u8>> {
        records.unwrap(&bytes[..Records::length(bytes)?])
    }

    #[test]
    fn a_changed_replayed_reordered_reflected_or_foreign_record_is_refused() {
        let [mut sender, mut receiver] = pair().unwrap().map(Records::new);
        let [first, second] = [b"the first", b"and again"].map(|content| sender.wrap(content));
        assert!(!first.windows(5).any(|bytes| bytes == b"first"));
        for bit in 0..8 * first.len() {
            let mut changed = first.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(take(&mut receiver, &changed).is_err(), "bit {bit}");
        }
        let [_, mut stranger] = pair().unwrap().map(Records::new);
        assert!(take(&mut stranger, &first).is_err());
        assert!(take(&mut sender, &first).is_err());
        assert!(take(&mut receiver, &second).is_err());
        assert_eq!(take(&mut receiver, &first).unwrap(), b"the first");
        assert!(take(&mut receiver, &first).is_err());
        assert_eq!(take(&mut receiver, &second).unwrap(), b"and again");
    }
}
