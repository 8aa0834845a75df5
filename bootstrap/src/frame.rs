//! Messages on a byte stream: a 32-bit little-endian length, then the value in postcard's format.

use serde::{Serialize, de::DeserializeOwned};

use crate::error::Error;

/// The longest message that a [`Decoder`] accepts, in bytes.
pub const MAX_LEN: usize = 16 << 20;

/// Returns the bytes that carry `message`.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).expect("messages hold only plain data");
    let len = u32::try_from(bytes.len() - 4).unwrap_or(u32::MAX);
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    bytes
}

/// As [`encode`], with no allocation. `None` says that the message does not fit.
pub(crate) fn encode_into<'a>(message: &impl Serialize, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let (header, body) = buffer.split_first_chunk_mut()?;
    let len = postcard::to_slice(message, body).ok()?.len();
    *header = u32::try_from(len).ok()?.to_le_bytes();
    Some(&buffer[..4 + len])
}

/// Gathers bytes into messages. It holds only what it was fed, whatever length a header claims.
#[derive(Debug, Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    start: usize,
}

impl Decoder {
    /// Adds bytes from the stream.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(bytes);
    }

    /// Takes the next message, if all of it has arrived.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        let Some((len, rest)) = self.bytes[self.start..].split_first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(*len) as usize;
        if len > MAX_LEN {
            return Err(Error::Protocol(format!("a message of {len} bytes is past the limit of {MAX_LEN}")));
        }
        let Some(body) = rest.get(..len) else { return Ok(None) };
        self.start += 4 + len;
        postcard::from_bytes(body)
            .map(Some)
            .map_err(|e| Error::Protocol(format!("a malformed message ({e})")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_split() {
        let stream = [encode(&"one"), encode(&""), encode(&"three")].concat();
        for step in 1..=stream.len() {
            let (mut decoder, mut seen) = (Decoder::default(), Vec::new());
            for piece in stream.chunks(step) {
                decoder.feed(piece);
                seen.extend(std::iter::from_fn(|| decoder.take::<String>().unwrap()));
            }
            assert_eq!(seen, ["one", "", "three"]);
        }
    }

    #[test]
    fn a_huge_length_is_refused_at_once() {
        let mut decoder = Decoder::default();
        decoder.feed(&[0xff; 4]);
        assert!(decoder.take::<String>().is_err());
    }
}
