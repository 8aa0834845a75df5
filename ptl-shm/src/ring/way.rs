//! The ways in which a record is written.

use std::sync::atomic::Ordering::Release;

use rankwire_ptl::{Header, Stamp, string_copies_are_fast};

use super::UNFINISHED;
use crate::area::View;
use crate::record::{self, LINE};

/// A long payload is written in this many pieces, unless they would be shorter than the next. Short
/// pieces keep the loom model small.
const PIECES: usize = 8;
const SHORTEST_PIECE: usize = if cfg!(test) { 5 * LINE } else { 2 << 10 };

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Ring,
    /// The ring, past the caches.
    Memory,
    Shuttle,
}

impl Way {
    #[inline(always)]
    pub fn payload_at(self, len: usize) -> usize {
        // A shuttle has room to spare.
        if self == Self::Shuttle && len > record::ONE_LINE { record::APART } else { record::payload_at(len) }
    }

    /// Publishes a frame in `record`. Its first line comes last, as the reader may be spinning on it.
    #[inline(always)]
    pub fn publish(self, record: View, stamp: Stamp, header: &Header, payload: &[u8]) {
        let flag = stamp.0 + payload.len() as u64 + 1;
        if payload.len() > SHORTEST_PIECE {
            self.write_in_pieces(record, flag, header, payload);
        } else {
            record.write(self.payload_at(payload.len()), payload);
            record::write_header(record, header);
        }
        record.word(0).store(flag, Release);
    }

    /// As `publish`, for `len` bytes that `fill` makes. They go through the caches.
    pub fn publish_filled(
        self,
        record: View,
        stamp: Stamp,
        header: &Header,
        len: usize,
        fill: &dyn Fn(&mut [u8]),
    ) {
        record.fill(self.payload_at(len), len, fill);
        record::write_header(record, header);
        record.word(0).store(stamp.0 + len as u64 + 1, Release);
    }

    /// Writes all of a record but its final flag.
    fn write_in_pieces(self, record: View, flag: u64, header: &Header, payload: &[u8]) {
        // A string copy is slow to start, and one past the caches is slow to end.
        let pieces = if string_copies_are_fast() || self == Self::Memory { PIECES / 2 } else { PIECES };
        let shortest = match self {
            Self::Ring => SHORTEST_PIECE,
            Self::Shuttle => 2 * SHORTEST_PIECE,
            Self::Memory => 4 * SHORTEST_PIECE,
        };
        let (step, mut written) = ((payload.len() / pieces).next_multiple_of(LINE).max(shortest), 0);
        for piece in payload.chunks(step) {
            if written != 0 {
                record.word(record::WRITTEN_AT).store(written as u64, Release);
            }
            if written == step {
                record::write_header(record, header);
                record.word(0).store(flag | UNFINISHED as u64, Release);
            }
            let at = self.payload_at(payload.len()) + written;
            match self {
                Self::Ring => record.write(at, piece),
                Self::Memory => record.write_to_memory(at, piece),
                Self::Shuttle => record.overwrite(at, piece),
            }
            written += piece.len();
        }
        if written <= step {
            record::write_header(record, header);
        }
    }
}
