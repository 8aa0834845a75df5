//! A queue from all senders to one receiver.
//!
//! A sender reserves a record under a lock, and copies into it after that, beside other senders. The receiver
//! passes over records that are unfinished, and comes back to them. One word holds the tail and the ticket of
//! the lock's holder, and a single store reserves and unlocks. So a sender that dies leaves nothing but its
//! ticket, which the receiver then removes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::Header;

use crate::area::{Area, View, fence};
use crate::record::{self, INLINE, INLINE_AT, LINE, Label, SLACK};

const TAIL: usize = 0;
/// The position up to which the receiver has released records.
const HEAD: usize = 2 * LINE;
/// A bit for each sender that wants to be woken by a release. Tickets share bits.
const WAITING: usize = 3 * LINE;
const DATA: usize = 4 * LINE;

const POSITION_BITS: u32 = 40;
const POSITION: u64 = (1 << POSITION_BITS) - 1;
/// How often a sender looks at a lock before it gives up for now. Few keep the loom models small.
const ATTEMPTS: usize = if cfg!(test) { 2 } else { 64 };

/// The number by which a module knows a connection, and with which the peer signs what it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u32);

impl Ticket {
    fn lock(self) -> u64 {
        (u64::from(self.0) + 1) << POSITION_BITS
    }

    fn waiting_bit(self) -> (usize, u64) {
        (self.0 as usize / 64 % (LINE / 8), 1 << (self.0 % 64))
    }
}

/// The bytes that an inbox of `size` takes.
pub const fn footprint(size: usize) -> usize {
    DATA + size + SLACK
}

fn distance(from: u64, to: u64) -> u64 {
    to.wrapping_sub(from) & POSITION
}

fn payload_at(len: usize) -> usize {
    if len <= INLINE { INLINE_AT } else { LINE }
}

/// The position of the record that follows one at `position` with `len` bytes of payload.
fn next(position: u64, len: usize, size: usize) -> u64 {
    record::next(position, payload_at(len) + len, size) & POSITION
}

fn record_at(area: &Area, size: usize, position: u64, len: usize) -> View<'_> {
    area.view(DATA + record::offset(position, size), payload_at(len) + len)
}

/// What a sender would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Free,
    Full,
    /// Another sender is reserving. Nobody is woken when it has finished.
    Locked,
}

pub struct Writer {
    area: Area,
    size: usize,
    ticket: Ticket,
}

impl Writer {
    pub fn new(area: Area, size: usize, ticket: Ticket) -> Self {
        Self { area, size, ticket }
    }

    /// Publishes a frame, unless the inbox is full or locked.
    pub fn push(&self, label: Label, header: &Header, payload: &[u8]) -> bool {
        let (tail, len) = (self.area.word(TAIL), payload.len());
        let sign = |label: Label| u64::from(self.ticket.0) << 32 | u64::from(label.0);
        for _ in 0..ATTEMPTS {
            match self.look(len) {
                (Room::Full, _) => break,
                (Room::Free, at)
                    if tail.compare_exchange(at, at | self.ticket.lock(), Acquire, Relaxed).is_ok() =>
                {
                    let record = record_at(&self.area, self.size, at, len);
                    record.word(0).store(sign(label.unfinished()), Relaxed);
                    tail.store(next(at, len, self.size), Release);
                    record.write(payload_at(len), payload);
                    record::write_header(record, header);
                    record.word(0).store(sign(label), Release);
                    return true;
                }
                _ => std::hint::spin_loop(),
            }
        }
        false
    }

    /// Asks to be woken by the next release, and says whether there is room for `len` already.
    pub fn await_room(&self, len: usize) -> Room {
        let (word, bit) = self.ticket.waiting_bit();
        self.area.word(WAITING + 8 * word).fetch_or(bit, Release);
        fence(SeqCst);
        self.look(len).0
    }

    fn look(&self, len: usize) -> (Room, u64) {
        // The head comes first, so that it is never ahead of the tail.
        let head = self.area.word(HEAD).load(Acquire);
        let tail = self.area.word(TAIL).load(Relaxed);
        let room = if distance(head, next(tail, len, self.size)) > self.size as u64 {
            Room::Full
        } else if tail > POSITION {
            Room::Locked
        } else {
            Room::Free
        };
        (room, tail)
    }
}

/// A record in an inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub ticket: Ticket,
    pub label: Label,
    position: u64,
}

/// Something overwrote the inbox. All that it held has been skipped.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The senders that asked to be woken.
pub struct Waiters([u64; LINE / 8]);

impl Waiters {
    pub fn contains(&self, ticket: Ticket) -> bool {
        let (word, bit) = ticket.waiting_bit();
        self.0[word] & bit != 0
    }
}

pub struct Reader {
    area: Area,
    size: usize,
    head: u64,
    /// `TAIL`, as of the last `refresh`.
    tail: u64,
    /// The records before `head` that were unfinished, oldest first.
    passed: Vec<Entry>,
    released: u64,
}

impl Reader {
    pub fn new(area: Area, size: usize) -> Self {
        Self { area, size, head: 0, tail: 0, passed: Vec::with_capacity(4), released: 0 }
    }

    /// Takes note of what has been reserved, and says whether `take` has anything to do.
    #[inline(always)]
    pub fn refresh(&mut self) -> bool {
        self.tail = self.area.word(TAIL).load(Acquire) & POSITION;
        self.tail != self.head || (!self.passed.is_empty() && self.first_finished().is_some())
    }

    fn entry(&self, position: u64) -> Entry {
        let word = record_at(&self.area, self.size, position, 0).word(0).load(Acquire);
        Entry { ticket: Ticket((word >> 32) as u32), label: Label(word as u32), position }
    }

    #[cold]
    fn first_finished(&self) -> Option<usize> {
        self.passed.iter().position(|passed| self.entry(passed.position).label.is_finished())
    }

    /// Takes the oldest finished record of those that `refresh` noted. It can be shown until the next release.
    ///
    /// Each sender's records come in order, as it finished one before it reserved the next.
    pub fn take(&mut self) -> Result<Option<Entry>, Corrupt> {
        if let Some(index) = (!self.passed.is_empty()).then(|| self.first_finished()).flatten() {
            let entry = self.passed.remove(index);
            return Ok(Some(Entry { label: entry.label.finished(), ..entry }));
        }
        while self.head != self.tail {
            let (entry, unread) = (self.entry(self.head), distance(self.head, self.tail));
            self.head = next(self.head, entry.label.len(), self.size);
            if distance(self.oldest(entry.position), self.tail) > self.size as u64
                || distance(entry.position, self.head) > unread
            {
                self.head = self.tail;
                self.passed.clear();
                return Err(Corrupt);
            } else if entry.label.is_finished() {
                return Ok(Some(entry));
            }
            self.passed.push(entry);
        }
        Ok(None)
    }

    pub fn show<T>(&self, entry: Entry, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        let len = entry.label.len();
        let record = record_at(&self.area, self.size, entry.position, len);
        take(&record::header(record), record.bytes(payload_at(len), len))
    }

    /// The position of the first record that was passed over, or else `head`.
    fn oldest(&self, head: u64) -> u64 {
        self.passed.first().map_or(head, |entry| entry.position)
    }

    /// Gives room back, a quarter of the inbox at a time, and returns the senders to wake.
    pub fn release(&mut self) -> Option<Waiters> {
        let oldest = self.oldest(self.head);
        if distance(self.released, oldest) < self.size as u64 / 4 {
            return None;
        }
        self.released = oldest;
        self.area.word(HEAD).store(oldest, Release);
        fence(SeqCst);
        let waiters = std::array::from_fn(|index| {
            let word = self.area.word(WAITING + 8 * index);
            if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) }
        });
        waiters.iter().any(|&word| word != 0).then_some(Waiters(waiters))
    }

    /// Removes the lock and the unfinished record of a sender that will never write again, once all that it
    /// finished has been taken.
    pub fn evict(&mut self, ticket: Ticket) {
        let unlock = |tail: u64| (tail & !POSITION == ticket.lock()).then_some(tail & POSITION);
        let _ = self.area.word(TAIL).fetch_update(Relaxed, Relaxed, unlock);
        self.passed.retain(|entry| entry.ticket != ticket);
    }
}
