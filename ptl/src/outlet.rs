//! A way for the shortest frames that takes no call to their module.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, compiler_fence};

use crate::{HEADER_LEN, Header, copy_between_cores};

const LINE: usize = 64;
/// How far ahead of a frame a line is asked for.
const AHEAD: usize = 8 * LINE;
static ALWAYS: AtomicU64 = AtomicU64::new(1);

/// The writing end of a ring of cache lines, which a module shares with its owner.
///
/// A line has a flag of 8 bytes, the header and the payload. The two sides never use an outlet at once,
/// as only who has the module to itself may. The fields are atomic just so that both can hold it.
pub struct Outlet {
    tail: AtomicU64,
    /// The position up to which lines are free to be written. It is 0 unless there is a ring.
    clear_until: AtomicU64,
    ring: AtomicPtr<u8>,
    mask: AtomicU64,
    /// A word that is 0 while the reader will see new frames unasked.
    attention: AtomicPtr<AtomicU64>,
    frames: AtomicU64,
    bytes: AtomicU64,
}

impl Default for Outlet {
    fn default() -> Self {
        let (zero, attention) = (AtomicU64::default, AtomicPtr::new((&raw const ALWAYS).cast_mut()));
        let ring = AtomicPtr::new(null_mut());
        Self {
            tail: zero(),
            clear_until: zero(),
            ring,
            mask: zero(),
            attention,
            frames: zero(),
            bytes: zero(),
        }
    }
}

impl Outlet {
    /// The longest payload.
    pub const LONGEST: usize = LINE - 8 - HEADER_LEN;

    /// What a flag has for a `position`. That is a multiple of a line, so 20 bits are left.
    #[inline(always)]
    pub fn stamp(position: u64) -> u64 {
        position << 14
    }

    /// Gives it a ring of `size` bytes, a power of two.
    ///
    /// # Safety
    /// The ring is aligned to a word, and stays writable until [`Outlet::close`].
    pub unsafe fn open(&self, ring: NonNull<u8>, size: usize) {
        assert!(size.is_power_of_two() && size >= LINE);
        self.ring.store(ring.as_ptr(), Relaxed);
        self.mask.store((size - LINE) as u64, Relaxed);
    }

    /// Names the word for [`Outlet::needs_attention`], which is otherwise always so.
    ///
    /// # Safety
    /// The word stays readable until [`Outlet::close`].
    pub unsafe fn heed(&self, word: &AtomicU64) {
        self.attention.store(std::ptr::from_ref(word).cast_mut(), Relaxed);
    }

    /// Takes the ring and the word away.
    pub fn close(&self) {
        self.clear_until.store(0, Relaxed);
        self.attention.store((&raw const ALWAYS).cast_mut(), Relaxed);
    }

    /// The position of the next frame.
    #[inline(always)]
    pub fn tail(&self) -> u64 {
        self.tail.load(Relaxed)
    }

    /// Moves on to `position`, past a frame that the module wrote.
    ///
    /// # Safety
    /// The caller is the module.
    #[inline(always)]
    pub unsafe fn advance(&self, position: u64) {
        self.tail.store(position, Relaxed);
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
        let tail = self.tail.load(Relaxed);
        // SAFETY: with room there is a ring, and the mask leaves a line of it. Nobody reads that line
        // before its flag.
        unsafe {
            let line = self.ring.load(Relaxed).add((tail & self.mask.load(Relaxed)) as usize);
            crate::prefetch_to_write(line.wrapping_add(AHEAD));
            copy_between_cores(payload, line.add(8 + HEADER_LEN));
            line.add(8).cast::<Header>().write(*header);
            AtomicU64::from_ptr(line.cast()).store(Self::stamp(tail) + payload.len() as u64 + 1, Release);
        }
        self.tail.store(tail.wrapping_add(LINE as u64), Relaxed);
        self.frames.store(self.frames.load(Relaxed) + 1, Relaxed);
        self.bytes.store(self.bytes.load(Relaxed) + payload.len() as u64, Relaxed);
    }

    /// The frames that were pushed, and their payloads' bytes.
    pub fn traffic(&self) -> (u64, u64) {
        (self.frames.load(Relaxed), self.bytes.load(Relaxed))
    }
}
