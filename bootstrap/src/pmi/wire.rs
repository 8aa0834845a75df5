//! The lines, keys and values that both ends of PMI-1 use.

use serde::{Serialize, de::DeserializeOwned};

use crate::error::Error;

/// The longest line that either end accepts, in bytes.
pub const MAX_LINE: usize = 4096;

/// The name of the key-value store, by which a rank knows that `rankwire run` started it.
pub const STORE_NAME: &str = "rankwire";

/// The key under which a job's [`Identity`](crate::Identity) is stored. `rankwire run` sets it for
/// each host; under other launchers rank 0 does.
pub const IDENTITY_KEY: &str = "rw-identity";

/// The key under which `rankwire run` stores the name that the user gave the host.
pub const HOST_NAME_KEY: &str = "rw-host-name";

/// Launchers advertise values of 1024 bytes, but Slurm hangs on one of 1023.
const CHUNK_BYTES: usize = 250;

/// Bounds a value to about 1 MiB.
const MAX_CHUNKS: usize = 4096;

/// One request or reply, without its newline.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a>(pub &'a str);

impl<'a> Line<'a> {
    /// The value of a field. Fields come in any order, and words that are not fields are skipped.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }
}

/// The pairs that store `value` under `key`. Each holds a chunk in hexadecimal, after a letter that
/// says whether **m**ore follow or it is the **l**ast.
pub fn pairs(key: &str, value: &impl Serialize) -> Vec<(String, String)> {
    let bytes = postcard::to_stdvec(value).expect("values hold only plain data");
    let last = bytes.len().saturating_sub(1) / CHUNK_BYTES;
    let pair = |(index, chunk)| {
        (chunk_key(key, index), format!("{}{}", if index == last { 'l' } else { 'm' }, hex::encode(chunk)))
    };
    bytes.chunks(CHUNK_BYTES).enumerate().map(pair).collect()
}

/// The value that [`pairs`] has stored under `key`. `get` finds each of them.
pub(crate) fn assemble<T: DeserializeOwned>(
    key: &str,
    mut get: impl FnMut(&str) -> Result<String, Error>,
) -> Result<T, Error> {
    let malformed = || Error::malformed(key);
    let mut bytes = Vec::new();
    for index in 0..MAX_CHUNKS {
        let value = get(&chunk_key(key, index))?;
        let (mark, chunk) = value.split_at_checked(1).ok_or_else(malformed)?;
        bytes.extend(hex::decode(chunk).map_err(|_| malformed())?);
        if mark == "l" {
            return postcard::from_bytes(&bytes).map_err(|_| malformed());
        }
    }
    Err(malformed())
}

pub(super) fn chunk_key(key: &str, index: usize) -> String {
    format!("{key}.{index}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_their_whole_name() {
        let line = Line("  keylen=3 stray  value=a=b key=k cmd=put rc=");
        assert_eq!(
            ["key", "value", "rc", "stray"].map(|key| line.get(key)),
            [Some("k"), Some("a=b"), Some(""), None]
        );
    }
}
