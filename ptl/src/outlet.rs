//! A way for the shortest frames that takes no call to their module.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, compiler_fence};

use crate::{HEADER_LEN, Header, Stamp, copy_between_cores};

pub(crate) const LINE: usize = 64;
/// How far ahead of a frame a line is asked for.
const AHEAD: usize = 8 * LINE;
static ALWAYS: AtomicU64 = AtomicU64::new(1);

/// The writing end of a ring of cache lines, which a module shares with its owner.
///
/// A line has a flag of 8 bytes, the header and the payload. The two sides never use an outlet at once,
/// as only who has the module to itself may. The fields are atomic just so that both can hold it.
///
/// Beside the ring there may be two *shuttles*, numbered 1 and 2. Each takes one frame, and then belongs
/// to the other end until that sends a frame in it. An end's number 1 is the one that it starts with.
pub struct Outlet {
    tail: AtomicU64,
    /// The next frame's.
    stamp: AtomicU64,
    /// The position up to which lines are free to be written. It is 0 unless there is a ring.
    clear_until: AtomicU64,
    ring: AtomicPtr<u8>,
    mask: AtomicU64,
    /// A word that is 0 while the reader will see new frames unasked.
    attention: AtomicPtr<AtomicU64>,
    shuttles: [AtomicPtr<u8>; 2],
    /// The sum of the numbers of the shuttles that are here.
    hand: AtomicU64,
    /// One of those, for the next short frame, or 0.
    next: AtomicU64,
    /// Whether a frame has turned a shuttle down since the last one left.
    declined: AtomicBool,
    frames: AtomicU64,
    bytes: AtomicU64,
}

impl Default for Outlet {
    fn default() -> Self {
        let (zero, attention) = (AtomicU64::default, AtomicPtr::new((&raw const ALWAYS).cast_mut()));
        let ring = AtomicPtr::new(null_mut());
        Self {
            tail: zero(),
            stamp: zero(),
            clear_until: zero(),
            ring,
            mask: zero(),
            attention,
            shuttles: Default::default(),
            hand: zero(),
            next: zero(),
            declined: AtomicBool::new(false),
            frames: zero(),
            bytes: zero(),
        }
    }
}

impl Outlet {
    /// The longest payload.
    pub const LONGEST: usize = LINE - 8 - HEADER_LEN;

    /// Gives it a ring of `size` bytes, a power of two.
    ///
    /// # Safety
    /// The ring is aligned to a word, and stays writable until [`Outlet::close`].
    pub unsafe fn open(&self, ring: NonNull<u8>, size: usize) {
        assert!(size.is_power_of_two() && size >= LINE);
        self.ring.store(ring.as_ptr(), Relaxed);
        self.mask.store((size - LINE) as u64, Relaxed);
    }

    /// Lets frames leave in shuttles, which start with these lines.
    ///
    /// # Safety
    /// As for [`Outlet::open`].
    pub unsafe fn open_shuttles(&self, lines: [NonNull<u8>; 2]) {
        self.shuttles.iter().zip(lines).for_each(|(shuttle, line)| shuttle.store(line.as_ptr(), Relaxed));
        self.hand.store(1, Relaxed);
        self.next.store(1, Relaxed);
    }

    /// Names the word for [`Outlet::needs_attention`], which is otherwise always so.
    ///
    /// # Safety
    /// The word stays readable until [`Outlet::close`].
    pub unsafe fn heed(&self, word: &AtomicU64) {
        self.attention.store(std::ptr::from_ref(word).cast_mut(), Relaxed);
    }

    /// Takes the ring, the shuttles and the word away.
    pub fn close(&self) {
        self.next.store(0, Relaxed);
        self.clear_until.store(0, Relaxed);
        self.attention.store((&raw const ALWAYS).cast_mut(), Relaxed);
    }

    /// The position of the next frame.
    #[inline(always)]
    pub fn tail(&self) -> u64 {
        self.tail.load(Relaxed)
    }

    /// The stamp of the next frame.
    #[inline(always)]
    pub fn stamp(&self) -> Stamp {
        Stamp(self.stamp.load(Relaxed))
    }

    /// The shuttle that the next short frame takes, or 0.
    #[inline(always)]
    pub fn next_shuttle(&self) -> u64 {
        self.next.load(Relaxed)
    }

    /// Whether a shuttle is at this end.
    #[inline(always)]
    pub fn holds(&self, shuttle: u64) -> bool {
        self.hand.load(Relaxed) & shuttle != 0
    }

    /// Takes a shuttle whose frame has been read. With `is_next`, the next short frame goes in it.
    ///
    /// # Safety
    /// The caller is the module, the shuttles are open, and this one is 1 or 2.
    #[inline(always)]
    pub unsafe fn keep(&self, shuttle: u64, is_next: bool) {
        self.hand.store(self.hand.load(Relaxed) | shuttle, Relaxed);
        if is_next {
            self.next.store(shuttle, Relaxed);
        }
    }

    /// Gives up a shuttle in which the module wrote a frame.
    ///
    /// # Safety
    /// The caller is the module, and the shuttles are open.
    #[inline(always)]
    pub unsafe fn pass(&self, shuttle: u64) {
        let left = self.hand.load(Relaxed) & !shuttle;
        self.hand.store(left, Relaxed);
        self.next.store(left, Relaxed);
        self.declined.store(false, Relaxed);
        self.stamp.store(self.stamp().after_trip().0, Relaxed);
    }

    /// Notes that a frame takes the ring although a shuttle is here. The next is likely to do the same.
    #[inline(always)]
    pub fn decline(&self) {
        self.declined.store(true, Relaxed);
    }

    /// A frame has come, and an answer is likely. Its line can travel while the wait returns.
    #[inline(always)]
    pub fn expect_push(&self) {
        crate::prefetch_to_write(self.line(if self.declined.load(Relaxed) {
            0
        } else {
            self.next_shuttle()
        }));
    }

    #[inline(always)]
    fn line(&self, shuttle: u64) -> *mut u8 {
        match shuttle {
            0 => self.ring.load(Relaxed).wrapping_add((self.tail() & self.mask.load(Relaxed)) as usize),
            _ => self.shuttles[shuttle as usize / 2 % 2].load(Relaxed),
        }
    }

    /// Moves past a frame that took `bytes` of the ring.
    ///
    /// # Safety
    /// The caller is the module.
    #[inline(always)]
    pub unsafe fn advance(&self, bytes: u64) {
        self.tail.store(self.tail().wrapping_add(bytes), Relaxed);
        self.stamp.store(self.stamp().after(bytes).0, Relaxed);
    }

    /// Frees the lines before `position`.
    ///
    /// # Safety
    /// The caller is the module, and has opened it.
    #[inline(always)]
    pub unsafe fn clear_until(&self, position: u64) {
        self.clear_until.store(position, Relaxed);
    }

    /// Whether the line at `tail` is free.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.tail.load(Relaxed) < self.clear_until.load(Relaxed)
    }

    /// Whether a frame that was just pushed has to be followed by `Module::attend`.
    ///
    /// # Safety
    /// The caller has the module to itself.
    #[inline(always)]
    pub unsafe fn needs_attention(&self) -> bool {
        compiler_fence(SeqCst);
        // SAFETY: the word is readable until `close`, which only the module calls.
        unsafe { &*self.attention.load(Relaxed) }.load(Relaxed) != 0
    }

    /// Publishes a frame.
    ///
    /// # Safety
    /// The caller has the module to itself, there is room, and the payload is not too long.
    #[inline(always)]
    pub unsafe fn push(&self, header: &Header, payload: &[u8]) {
        let shuttle = self.next_shuttle();
        // SAFETY: with room there is a ring, and the mask leaves a line of it; a shuttle is named only while
        // it is open and here. Nobody reads the line before its flag.
        unsafe {
            let (line, stamp);
            if shuttle == 0 {
                (line, stamp) = (self.line(0), self.stamp());
                crate::prefetch_to_write(line.wrapping_add(AHEAD));
                self.advance(LINE as u64);
            } else {
                (line, stamp) = (self.line(shuttle), self.stamp().in_shuttle(shuttle));
                self.pass(shuttle);
            }
            copy_between_cores(payload, line.add(8 + HEADER_LEN));
            line.add(8).cast::<Header>().write(*header);
            AtomicU64::from_ptr(line.cast()).store(stamp.0 + payload.len() as u64 + 1, Release);
        }
        self.frames.store(self.frames.load(Relaxed) + 1, Relaxed);
        self.bytes.store(self.bytes.load(Relaxed) + payload.len() as u64, Relaxed);
    }

    /// The frames that were pushed, and their payloads' bytes.
    pub fn traffic(&self) -> (u64, u64) {
        (self.frames.load(Relaxed), self.bytes.load(Relaxed))
    }
}
