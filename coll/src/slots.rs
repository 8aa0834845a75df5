//! Slots in a segment, through which a host's ranks pass the data of one communicator's collectives.
//!
//! Each ordered pair of ranks has a ring of slots. All ranks run their collectives in one order, so the next slot is
//! always the right one, and nothing is matched. A slot holds a few bytes itself, or points into its writer's *pool*,
//! where one copy serves many readers, or says that a message follows.
//!
//! A rank that has waited long sets its bit among the *sleepers* of the rank that it needs, and receives a message from
//! it. So it sleeps, hears of lost peers and appears in deadlock reports as any receiver does.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, fence};

use crate::memory::Part;

/// The most ranks that share a segment.
pub const MOST_MATES: usize = 512;
/// How far a writer may be ahead of a reader.
pub const DEPTH: u32 = 16;
/// A pool holds that many pieces of the usual length.
pub const POOL: usize = 512 << 10;
/// Processors fetch cache lines in pairs, so what different ranks write is this far apart.
const APART: usize = 128;
const HEADER: usize = size_of::<Slot>().next_multiple_of(16);
const INLINE: usize = APART - HEADER;
/// As an offset, says that the bytes are in the slot, or that they follow as a message.
const IN_SLOT: u32 = u32::MAX;
const IN_MESSAGE: u32 = u32::MAX - 1;

/// The header of a slot. The rest of [`APART`] is for its bytes.
#[repr(C)]
struct Slot {
    /// How many slots the pair has had, with this one. It is written last.
    stamp: AtomicU32,
    tag: AtomicI32,
    offset: AtomicU32,
    len: AtomicU64,
    whole: AtomicU64,
}

#[repr(C, align(128))]
struct Apart<T>(T);

#[repr(C)]
struct Ring {
    slots: [Apart<Slot>; DEPTH as usize],
    /// How many the reader is done with.
    read: Apart<AtomicU32>,
}

/// What begins a rank's part of the segment. Its pool follows, and then its rings to each rank.
#[repr(C)]
struct Desk {
    /// A bit for each rank that waits for word from this one.
    sleepers: Apart<[AtomicU64; MOST_MATES / 64]>,
    /// The tag of the message that wakes this rank.
    wake_tag: Apart<AtomicI32>,
}

/// What a writer says of its data.
#[derive(Clone, Copy)]
pub struct Label {
    pub tag: i32,
    /// The length that all ranks of the collective have to agree on.
    pub whole: u64,
}

/// A slot that has been written.
pub struct Arrival {
    pub label: Label,
    pub len: usize,
    /// Valid until [`Slots::release`]. `None` if a message follows.
    pub bytes: Option<*mut u8>,
}

/// What a rank waits for from another.
#[derive(Clone, Copy)]
pub enum Need {
    Data,
    Room,
}

/// Our counts for one other rank.
#[derive(Clone, Copy, Default)]
struct Counts {
    written: u32,
    /// How many of those it was last seen to have read.
    freed: u32,
    read: u32,
}

/// A slot that points into our pool.
struct Loan {
    reader: u32,
    stamp: u32,
    start: u64,
}

/// One rank's end of the slots.
pub struct Slots {
    /// Where the first rank's part begins.
    start: *mut u8,
    me: usize,
    /// The length of each rank's part.
    stride: usize,
    /// The most bytes that go into the pool at once.
    limit: usize,
    counts: Box<[Counts]>,
    /// Oldest first.
    loans: VecDeque<Loan>,
    /// How many bytes of the pool have ever been used, and where the last write's bytes are, if there.
    used: u64,
    last: Option<u64>,
}

// SAFETY: the memory is shared with other processes anyway, and belongs to no thread.
unsafe impl Send for Slots {}

impl Slots {
    pub fn memory_len(mates: usize) -> usize {
        mates * (size_of::<Desk>() + POOL + mates * size_of::<Ring>())
    }

    /// # Safety
    /// `start` is aligned as a slot is, and has [`Slots::memory_len`] bytes that were zeroed and outlive the result.
    pub unsafe fn new(start: *mut u8, me: usize, mates: usize, limit: usize) -> Self {
        assert!(me < mates && mates <= MOST_MATES && limit <= POOL);
        let (stride, counts) = (Self::memory_len(mates) / mates, vec![Counts::default(); mates].into());
        Self { start, me, stride, limit, counts, loans: VecDeque::new(), used: 0, last: None }
    }

    #[inline(always)]
    fn part(&self, rank: usize) -> *mut u8 {
        assert!(rank < self.counts.len());
        self.start.wrapping_add(rank * self.stride)
    }

    #[inline(always)]
    fn desk(&self, rank: usize) -> &Desk {
        // SAFETY: each part begins with one, is aligned for it, and any bytes are valid atomics.
        unsafe { &*self.part(rank).cast() }
    }

    #[inline(always)]
    fn pool(&self, rank: usize) -> *mut u8 {
        self.part(rank).wrapping_add(size_of::<Desk>())
    }

    #[inline(always)]
    fn ring(&self, writer: usize, reader: usize) -> *mut Ring {
        assert!(reader < self.counts.len());
        self.pool(writer).wrapping_add(POOL).cast::<Ring>().wrapping_add(reader)
    }

    /// A pair's slot that has this many before it, and the bytes in it.
    #[inline(always)]
    fn slot(&self, writer: usize, reader: usize, count: u32) -> (&Slot, *mut u8) {
        let slot = self
            .ring(writer, reader)
            .cast::<Apart<Slot>>()
            .wrapping_add((count % DEPTH) as usize)
            .cast::<Slot>();
        // SAFETY: a ring begins with its slots, whose headers are atomics.
        (unsafe { &*slot }, slot.cast::<u8>().wrapping_add(HEADER))
    }

    #[inline(always)]
    fn read_count(&self, writer: usize, reader: usize) -> &AtomicU32 {
        // SAFETY: the ring is within the segment.
        unsafe { &(*self.ring(writer, reader)).read.0 }
    }

    /// Whether `mate` has done what we need.
    #[inline(always)]
    pub fn has(&self, need: Need, mate: usize) -> bool {
        let counts = self.counts[mate];
        match need {
            Need::Data => {
                self.slot(mate, self.me, counts.read).0.stamp.load(Acquire) == counts.read.wrapping_add(1)
            }
            Need::Room => counts.written.wrapping_sub(self.read_count(self.me, mate).load(Acquire)) < DEPTH,
        }
    }

    #[inline(always)]
    fn refresh(&mut self, reader: usize) {
        self.counts[reader].freed = self.read_count(self.me, reader).load(Acquire);
    }

    /// Writes the next slot for `reader`, unless there is no room. Gives whether the bytes went with it. If not, they
    /// have to follow as a message. With `again`, they are those of the last write.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub unsafe fn write(&mut self, reader: usize, label: Label, data: Part<'_>, again: bool) -> Option<bool> {
        let count = self.counts[reader].written;
        if count.wrapping_sub(self.counts[reader].freed) >= DEPTH {
            self.refresh(reader);
            if count.wrapping_sub(self.counts[reader].freed) >= DEPTH {
                return None;
            }
        }
        let stamp = count.wrapping_add(1);
        self.counts[reader].written = stamp;
        // SAFETY: the caller's promise. The reader is done with the slot, which holds this many bytes.
        let offset = unsafe {
            if data.len <= INLINE {
                data.copy_to(Part::contiguous(self.slot(self.me, reader, count).1, data.len));
                IN_SLOT
            } else {
                self.lend(reader, stamp, data, again)
            }
        };
        let (slot, _) = self.slot(self.me, reader, count);
        slot.tag.store(label.tag, Relaxed);
        slot.whole.store(label.whole, Relaxed);
        slot.offset.store(offset, Relaxed);
        slot.len.store(data.len as u64, Relaxed);
        slot.stamp.store(stamp, Release);
        Some(offset != IN_MESSAGE)
    }

    /// Puts readable `data` into the pool if it fits, and gives the offset for its slot.
    unsafe fn lend(&mut self, reader: usize, stamp: u32, data: Part<'_>, again: bool) -> u32 {
        if !again {
            self.last = if data.len <= self.limit { self.allocate(data.len) } else { None };
            if let Some(start) = self.last {
                let target = self.pool(self.me).wrapping_add(start as usize % POOL);
                // SAFETY: these bytes lie in our pool, and no slot points to them.
                unsafe { data.copy_to(Part::contiguous(target, data.len)) };
            }
        }
        let Some(start) = self.last else { return IN_MESSAGE };
        self.loans.push_back(Loan { reader: reader as u32, stamp, start });
        (start % POOL as u64) as u32
    }

    fn allocate(&mut self, len: usize) -> Option<u64> {
        let (len, pool) = (len.next_multiple_of(APART) as u64, POOL as u64);
        let start = if self.used % pool + len > pool { self.used.next_multiple_of(pool) } else { self.used };
        while let Some(&Loan { reader, stamp, start: lent }) = self.loans.front() {
            let is_back = |slots: &Self| slots.counts[reader as usize].freed.wrapping_sub(stamp) as i32 >= 0;
            if !is_back(self) {
                // A look at the reader's count costs a cache miss, so it is left until the room is needed.
                if start + len - lent <= pool {
                    break;
                }
                self.refresh(reader as usize);
                if !is_back(self) {
                    return None;
                }
            }
            self.loans.pop_front();
        }
        self.used = start + len;
        Some(start)
    }

    /// The next slot from `writer`, if it has been written. One that points outside the pool seems empty.
    #[inline(always)]
    pub fn peek(&self, writer: usize) -> Option<Arrival> {
        if !self.has(Need::Data, writer) {
            return None;
        }
        let (slot, inline) = self.slot(writer, self.me, self.counts[writer].read);
        let label = Label { tag: slot.tag.load(Relaxed), whole: slot.whole.load(Relaxed) };
        let (offset, len) = (slot.offset.load(Relaxed), slot.len.load(Relaxed) as usize);
        let (bytes, len) = match offset {
            IN_SLOT if len <= INLINE => (Some(inline), len),
            IN_MESSAGE => (None, len),
            _ if len.saturating_add(offset as usize) <= POOL => {
                (Some(self.pool(writer).wrapping_add(offset as usize)), len)
            }
            _ => (Some(inline), 0),
        };
        Some(Arrival { label, len, bytes })
    }

    /// Gives that slot back.
    #[inline(always)]
    pub fn release(&mut self, writer: usize) {
        let count = self.counts[writer].read.wrapping_add(1);
        self.counts[writer].read = count;
        self.read_count(writer, self.me).store(count, Release);
    }

    /// Asks `mate` for a message with `tag` when it has next written or read. Gives whether one will come. If none
    /// will, `mate` has done what we need.
    pub fn ask_for_word(&self, need: Need, mate: usize, tag: i32) -> bool {
        self.desk(self.me).wake_tag.0.store(tag, Relaxed);
        self.desk(mate).sleepers.0[self.me / 64].fetch_or(1 << (self.me % 64), SeqCst);
        fence(SeqCst);
        !(self.has(need, mate) && self.withdraw(mate))
    }

    /// Takes that back, unless `mate` has seen it.
    pub fn withdraw(&self, mate: usize) -> bool {
        let bit = 1 << (self.me % 64);
        self.desk(mate).sleepers.0[self.me / 64].fetch_and(!bit, SeqCst) & bit != 0
    }

    /// Gives `wake` each rank that has asked for word, and its tag. A rank calls this after it has written or read, and
    /// before it waits or returns.
    #[inline(always)]
    pub fn wake_sleepers(&self, mut wake: impl FnMut(usize, i32)) {
        fence(SeqCst);
        for (index, word) in
            self.desk(self.me).sleepers.0[..self.counts.len().div_ceil(64)].iter().enumerate()
        {
            let mut bits = if word.load(Relaxed) == 0 { 0 } else { word.swap(0, SeqCst) };
            while bits != 0 {
                let mate = index * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                if mate < self.counts.len() {
                    wake(mate, self.desk(mate).wake_tag.0.load(Relaxed));
                }
            }
        }
    }
}
