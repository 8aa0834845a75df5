//! Messages of any serializable type.
//!
//! A value travels as CBOR and its CRC-32. CBOR describes itself, so a receiver that expects
//! another shape gets an error, where a positional format would give it a wrong value.

use std::any::type_name;

use ciborium::de::Error as Undecodable;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::envelope::envelope;
use crate::{Communicator, Destination, Error, ErrorKind, Request, Result, Source, Status, Tag, TagPattern};

/// A peer's bytes cannot take the decoder deeper into the stack than this.
const MOST_LEVELS: usize = 128;

impl Communicator {
    /// Sends any serializable value, for [`Communicator::recv_value`]. It needs the feature `serde`.
    ///
    /// As in JSON, `Some(None)` and `Some(())` arrive as `None`.
    #[track_caller]
    pub fn send_value<T: Serialize + ?Sized>(&self, to: impl Destination, tag: Tag, value: &T) -> Result<()> {
        self.send(to, tag, &encode(value)?)
    }

    /// Starts to send a value. The request owns its serialized form.
    pub fn isend_value<T: Serialize + ?Sized>(
        &self,
        to: impl Destination,
        tag: Tag,
        value: &T,
    ) -> Result<Request<Vec<u8>>> {
        self.isend(to, tag, encode(value)?)
    }

    /// Receives a value of up to the [limit](Communicator::with_limit) in bytes.
    ///
    /// A message that is damaged, has another shape than `T`, or nests more than 128 levels is dropped
    /// with [`ErrorKind::InvalidData`]. The null peer has no value to give, so it is an error here.
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<(T, Status)> {
        unpack(self.recv_matched(envelope(from, tag)?, &self.call("recv_value"))?)
    }

    /// As [`Communicator::recv_value`], as a future that starts when it is first polled. Dropping it
    /// loses no message.
    pub async fn recv_value_async<T: DeserializeOwned>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<(T, Status)> {
        unpack(self.recv_vec_async(from, tag).await?)
    }
}

fn unpack<T: DeserializeOwned>((bytes, status): (Vec<u8>, Status)) -> Result<(T, Status)> {
    if status.is_null() {
        return Err(Error::new(ErrorKind::InvalidRank, "the null peer has no value to receive"));
    }
    let refusal = |problem: String| Error::refusing(ErrorKind::InvalidData, status, &problem);
    Ok((decode(&bytes).map_err(refusal)?, status))
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(64);
    ciborium::into_writer(value, &mut bytes).map_err(|cause| {
        let cause = match cause {
            ciborium::ser::Error::Value(message) => message,
            ciborium::ser::Error::Io(cause) => cause.to_string(),
        };
        Error::invalid_argument(format!("a `{}` cannot be serialized: {cause}", type_name::<T>()))
    })?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

/// The error ends a sentence about the message.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let checked = bytes.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
    let (mut body, _) = checked.ok_or("is damaged, or was not sent as a serialized value")?;
    let cause = match ciborium::de::from_reader_with_recursion_limit(&mut body, MOST_LEVELS) {
        Ok(value) if body.is_empty() => return Ok(value),
        Ok(_) => "it holds more".into(),
        Err(Undecodable::Semantic(_, message)) => message,
        Err(Undecodable::Io(_)) => "it ends too soon".into(),
        Err(Undecodable::Syntax(offset)) => format!("byte {offset} is not valid"),
        Err(Undecodable::RecursionLimitExceeded) => format!("it nests more than {MOST_LEVELS} levels"),
    };
    Err(format!("is not a `{}`: {cause}", type_name::<T>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(body: &[u8]) -> Vec<u8> {
        [body, &crc32fast::hash(body).to_le_bytes()].concat()
    }

    #[test]
    fn a_declared_length_allocates_nothing() {
        let huge = |head: u8| sealed(&[&[head][..], &(1_u64 << 60).to_be_bytes()].concat());
        assert!(decode::<Vec<u64>>(&huge(0x9b)).unwrap_err().contains("ends too soon"));
        assert!(decode::<Vec<()>>(&huge(0x9b)).unwrap_err().contains("ends too soon"));
        assert!(decode::<String>(&huge(0x7b)).unwrap_err().contains("ends too soon"));
        assert!(decode::<Vec<u8>>(&huge(0x5b)).unwrap_err().contains("ends too soon"));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let refusal = decode::<serde::de::IgnoredAny>(&sealed(&[0x81; 100_000])).unwrap_err();
        assert!(refusal.contains("nests more than 128 levels"), "{refusal}");
    }

    #[test]
    fn every_flipped_bit_is_noticed() {
        let bytes = encode(&(1.5, "text", [7, 8])).unwrap();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(decode::<(f64, String, [u8; 2])>(&damaged).is_err());
        }
    }
}
