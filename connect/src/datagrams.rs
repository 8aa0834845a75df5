//! Datagrams under a connection's keys. Each starts with its number, as they may be lost or overtaken.

use std::sync::Arc;

use crate::noise::{KEY_LIFE, Keys, TAG_LEN};
use crate::records::Records;

const NUMBER_LEN: usize = 8;
/// Sets the nonces of datagrams apart from those of the connection's records.
const NONCES: u64 = 1 << 63;
/// A datagram that this many later ones have overtaken counts as lost.
const WINDOW: u64 = 1024;

/// One end's count of the datagrams beside a connection.
pub struct Datagrams {
    keys: Arc<Keys>,
    sent: u64,
    bytes_sent: u64,
    /// One more than the highest number that has arrived.
    top: u64,
    /// A bit for each of the numbers below that, at the number's remainder by [`WINDOW`].
    seen: [u64; WINDOW as usize / 64],
}

impl Datagrams {
    /// What is added to a datagram's content.
    pub const OVERHEAD: usize = NUMBER_LEN + TAG_LEN;

    /// Takes the keys of a connection, if it has any. Do so once, or numbers are used twice.
    pub(crate) fn beside(records: &Records) -> Option<Self> {
        Some(Self { keys: records.keys()?.clone(), sent: 0, bytes_sent: 0, top: 0, seen: Default::default() })
    }

    /// Whether it is time for new keys.
    pub fn is_worn(&self) -> bool {
        self.bytes_sent > KEY_LIFE
    }

    /// Writes the next datagram to `out`, which is [`Self::OVERHEAD`] longer than the content.
    pub fn seal(&mut self, content: &[u8], out: &mut [u8]) {
        let (number, sealed) = out.split_at_mut(NUMBER_LEN);
        number.copy_from_slice(&self.sent.to_le_bytes());
        self.keys.seal(NONCES | self.sent, content, sealed);
        self.sent += 1;
        self.bytes_sent += out.len() as u64;
    }

    /// The content of a datagram that is the peer's, and new. `out` is no shorter than the datagram.
    pub fn open<'a>(&mut self, datagram: &[u8], out: &'a mut [u8]) -> Option<&'a [u8]> {
        let (number, sealed) = datagram.split_first_chunk()?;
        let number = Some(u64::from_le_bytes(*number)).filter(|&number| number < NONCES)?;
        let place = |number: u64| ((number % WINDOW / 64) as usize, 1 << (number % 64));
        let (word, bit) = place(number);
        if number < self.top && (self.top - number > WINDOW || self.seen[word] & bit != 0) {
            return None;
        }
        let len = self.keys.open(NONCES | number, sealed, out).ok()?;
        for (word, bit) in (self.top..number).take(WINDOW as usize).map(place) {
            self.seen[word] &= !bit;
        }
        self.seen[word] |= bit;
        self.top = self.top.max(number + 1);
        Some(&out[..len])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::noise::pair;

    fn ends() -> [Datagrams; 2] {
        pair().unwrap().map(|keys| Datagrams::beside(&Records::new(keys)).unwrap())
    }

    fn seal(end: &mut Datagrams, number: u64) -> Vec<u8> {
        let mut datagram = vec![0; 8 + Datagrams::OVERHEAD];
        end.seal(&number.to_le_bytes(), &mut datagram);
        datagram
    }

    #[test]
    fn each_datagram_is_taken_once_in_any_order_within_the_window() {
        let [mut sender, mut receiver] = ends();
        let all: Vec<_> = (0..4 * WINDOW).map(|number| seal(&mut sender, number)).collect();
        let mut takes = |number: u64| {
            let content = receiver.open(&all[number as usize], &mut [0; 64]).map(<[u8]>::to_vec);
            content.inspect(|content| assert_eq!(content[..], number.to_le_bytes())).is_some()
        };
        for number in [5, 0, 3, WINDOW + 3, WINDOW, 4, 3 * WINDOW + 7, 3 * WINDOW + 3, 2 * WINDOW + 8] {
            assert!(takes(number) && !takes(number), "{number}");
        }
        assert!(![1, 5, WINDOW + 3, 2 * WINDOW + 7].into_iter().any(takes));
    }

    #[test]
    fn a_changed_or_reflected_datagram_is_dropped_and_changes_nothing() {
        let [mut sender, mut receiver] = ends();
        let (datagram, mut out) = (seal(&mut sender, 0), [0; 64]);
        for bit in 0..8 * datagram.len() {
            let mut changed = datagram.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(receiver.open(&changed, &mut out), None, "bit {bit}");
            assert_eq!(receiver.open(&datagram[..bit / 8], &mut out), None);
        }
        assert_eq!(sender.open(&datagram, &mut out), None);
        assert!(receiver.open(&datagram, &mut out).is_some());
    }
}
