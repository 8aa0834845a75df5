//! A queue from all senders to one receiver.
//!
//! One word holds the tail and the ticket of the sender that is writing behind it. A single store
//! publishes the record and unlocks, so a sender that dies leaves nothing but its ticket, which the
//! receiver then removes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::{HEADER_LEN, Header};

use crate::area::Area;
use crate::barrier::fence;
use crate::record::{self, LINE, MAX_PAYLOAD, SLACK};

const TAIL: usize = 0;
/// The position up to which the receiver has released records.
const HEAD: usize = 2 * LINE;
/// A bit for each sender that wants to be woken by a release. Tickets share bits.
const WAITING: usize = 3 * LINE;
const DATA: usize = 4 * LINE;

const POSITION_BITS: u32 = 40;
const POSITION: u64 = (1 << POSITION_BITS) - 1;
/// In place of a length: the sender's later frames are in its ring.
const SWITCH: u32 = u32::MAX;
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

/// What a sender would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Free,
    Full,
    /// Another sender is writing. Nobody is woken when it has finished.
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
    pub fn push(&self, header: &Header, payload: &[u8]) -> bool {
        self.append(payload.len() as u32, header, payload)
    }

    /// Publishes the marker after which this sender uses its ring.
    pub fn push_switch(&self) -> bool {
        self.append(SWITCH, &[0; HEADER_LEN], &[])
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
        let room = if distance(head, record::next(tail, len, self.size)) > self.size as u64 {
            Room::Full
        } else if tail > POSITION {
            Room::Locked
        } else {
            Room::Free
        };
        (room, tail)
    }

    fn append(&self, label: u32, header: &Header, payload: &[u8]) -> bool {
        let word = self.area.word(TAIL);
        for _ in 0..ATTEMPTS {
            match self.look(payload.len()) {
                (Room::Full, _) => break,
                (Room::Free, tail)
                    if word.compare_exchange(tail, tail | self.ticket.lock(), Acquire, Relaxed).is_ok() =>
                {
                    let at = DATA + record::offset(tail, self.size);
                    record::write(self.area.view(at, record::span(payload.len())), header, payload);
                    self.area.word(at).store(u64::from(self.ticket.0) << 32 | u64::from(label), Relaxed);
                    word.store(record::next(tail, payload.len(), self.size) & POSITION, Release);
                    return true;
                }
                _ => std::hint::spin_loop(),
            }
        }
        false
    }
}

/// The next thing in an inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A frame with this many bytes of payload.
    Frame(Ticket, usize),
    /// The sender has moved to its ring.
    Switch(Ticket),
    /// Something overwrote the inbox. All that it held has been skipped.
    Corrupt,
}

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
    released: u64,
}

impl Reader {
    pub fn new(area: Area, size: usize) -> Self {
        Self { area, size, head: 0, tail: 0, released: 0 }
    }

    /// Takes note of what has been published, and says whether any of it is unread.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        self.tail = self.area.word(TAIL).load(Acquire) & POSITION;
        self.tail != self.head
    }

    /// The first unread entry that `refresh` noted.
    pub fn peek(&mut self) -> Option<Entry> {
        let unread = distance(self.head, self.tail);
        if unread == 0 {
            return None;
        }
        let word = self.area.word(DATA + record::offset(self.head, self.size)).load(Relaxed);
        let (ticket, label) = (Ticket((word >> 32) as u32), word as u32);
        let len = if label == SWITCH { 0 } else { label as usize };
        if len > MAX_PAYLOAD
            || unread > self.size as u64
            || distance(self.head, record::next(self.head, len, self.size)) > unread
        {
            self.head = self.tail;
            return Some(Entry::Corrupt);
        }
        Some(if label == SWITCH { Entry::Switch(ticket) } else { Entry::Frame(ticket, len) })
    }

    /// Consumes the entry that `peek` found. A switch has no payload.
    pub fn pop<T>(&mut self, len: usize, take: impl FnOnce(&Header, &[u8]) -> T) -> T {
        let result = record::read(
            self.area.view(DATA + record::offset(self.head, self.size), record::span(len)),
            len,
            take,
        );
        self.head = record::next(self.head, len, self.size) & POSITION;
        result
    }

    /// Gives room back, a quarter of the inbox at a time, and returns the senders to wake.
    pub fn release(&mut self) -> Option<Waiters> {
        if distance(self.released, self.head) < self.size as u64 / 4 {
            return None;
        }
        self.released = self.head;
        self.area.word(HEAD).store(self.head, Release);
        fence(SeqCst);
        let waiters = std::array::from_fn(|index| {
            let word = self.area.word(WAITING + 8 * index);
            if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) }
        });
        waiters.iter().any(|&word| word != 0).then_some(Waiters(waiters))
    }

    /// Removes the lock of a sender that will never write again, if it holds it.
    pub fn evict(&self, ticket: Ticket) {
        let unlock = |tail: u64| (tail & !POSITION == ticket.lock()).then_some(tail & POSITION);
        let _ = self.area.word(TAIL).fetch_update(Relaxed, Relaxed, unlock);
    }
}
