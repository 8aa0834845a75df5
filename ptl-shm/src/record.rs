//! How a frame lies in a ring or an inbox.
//!
//! A record starts on a cache line, with one word that belongs to the queue, then the header and the
//! payload. A record never wraps: the last of a lap runs on into slack behind the queue.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use rankwire_ptl::{HEADER_LEN, Header};

use crate::area::View;

pub const LINE: usize = 64;
pub const MAX_PAYLOAD: usize = 64 << 10;
pub const MAX_QUEUE: usize = 64 << 20;
pub const SLACK: usize = MAX_PAYLOAD + APART;
/// Where a payload of over twice this length starts. Any closer, the reader's processor would prefetch its
/// lines while polling the first one, and the writer would have to take them back.
pub const APART: usize = 1 << 10;

const HEADER_AT: usize = 8;
/// In the first line of a long payload, a word that is free to say how much of it has been written.
pub const WRITTEN_AT: usize = HEADER_AT + HEADER_LEN;
/// The longest payload whose record is one line.
pub const ONE_LINE: usize = LINE - HEADER_AT - HEADER_LEN;

/// A short payload shares the header's line. A long one is aligned, which copies faster.
#[inline]
pub fn payload_at(len: usize) -> usize {
    if len <= 4 * LINE {
        HEADER_AT + HEADER_LEN
    } else if len <= 2 * APART {
        LINE
    } else {
        APART
    }
}

/// The bytes that a record with `len` bytes of payload takes.
#[inline]
pub fn span(len: usize) -> usize {
    (payload_at(len) + len).next_multiple_of(LINE)
}

/// Where `position` lies in a queue of `size` bytes, a power of two.
#[inline]
pub fn offset(position: u64, size: usize) -> usize {
    position as usize & (size - 1)
}

/// The position of the record that follows one at `position`.
#[inline]
pub fn next(position: u64, len: usize, size: usize) -> u64 {
    position.wrapping_add(span(len).min(size - offset(position, size)) as u64)
}

/// Writes all but the first word. The first line comes last, as the reader may be spinning on it.
#[inline(always)]
pub fn write(record: View, header: &Header, payload: &[u8]) {
    record.write(payload_at(payload.len()), payload);
    write_header(record, header);
}

#[inline(always)]
pub fn write_header(record: View, header: &Header) {
    // The caller has just stored the header as two words. One wide load of both would wait until every
    // earlier store, the previous frame's too, had reached the cache. The fence keeps the loads apart.
    record.write(HEADER_AT, &header[..8]);
    compiler_fence(SeqCst);
    record.write(HEADER_AT + 8, &header[8..]);
}

/// Shows a published record to `take`.
#[inline(always)]
pub fn read<'a, T>(record: View<'a>, len: usize, take: impl FnOnce(&Header, &'a [u8]) -> T) -> T {
    take(&header(record), record.bytes(payload_at(len), len))
}

#[inline(always)]
pub fn header(record: View) -> Header {
    let mut header = [0; HEADER_LEN];
    header.copy_from_slice(record.bytes(HEADER_AT, HEADER_LEN));
    header
}
