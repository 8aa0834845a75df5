//! Notes, with which ranks compare their calls: before long data, and under `--strict` before any.
//!
//! A note has two calls. They are the sender's own twice, or the first two that it has found to differ.

use std::fmt;

use rankwire_p2p::counted;
use serde::{Deserialize, Serialize};

use crate::schedule::{NOTE, Terms};

const MARK: &[u8] = b"a note:";

/// One rank's call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub place: u32,
    name: String,
    operation: String,
    terms: Terms,
}

impl Signature {
    /// The names are cut so that a note holds two signatures.
    pub fn new(place: u32, name: &str, operation: &str, terms: Terms) -> Self {
        let cut = |text: &str, len| text.chars().filter(char::is_ascii).take(len).collect();
        Self { place, name: cut(name, 31), operation: cut(operation, 16), terms }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.terms == other.terms && self.operation == other.operation
    }

    pub fn differs_only_in_length(&self, other: &Self) -> bool {
        self.terms == Terms { len: self.terms.len, ..other.terms } && self.operation == other.operation
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = [
            (self.terms.len != 0).then(|| counted(self.terms.len, "byte")),
            (!self.operation.is_empty()).then(|| self.operation.clone()),
            self.terms.root.map(|root| format!("root {root}")),
        ];
        let details: Vec<_> = details.into_iter().flatten().collect();
        if details.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{} ({})", self.name, details.join(", "))
        }
    }
}

pub fn write(calls: &[Signature; 2], note: &mut [u8]) {
    note[..MARK.len()].copy_from_slice(MARK);
    postcard::to_slice(calls, &mut note[MARK.len()..NOTE]).expect("a note holds any two signatures");
}

pub fn read(note: &[u8]) -> Option<[Signature; 2]> {
    postcard::from_bytes(note.strip_prefix(MARK)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_signatures_fit() {
        let terms = Terms { kind: u8::MAX, is_blocking: true, root: Some(u32::MAX), len: u64::MAX };
        let (longest, mut note) =
            (Signature::new(i32::MAX as u32, &"n".repeat(99), &"o".repeat(99), terms), [0; NOTE]);
        write(&[longest.clone(), longest.clone()], &mut note);
        assert!(read(&note).unwrap().iter().all(|it| it.agrees_with(&longest)));
    }
}
