//! The memory that a host's ranks share for a window: an entry for each rank of the window, and then their parts.
//!
//! Only the entries of the host's own ranks are filled, and only pages that are touched cost memory.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rankwire_runtime::{Call, Comm, Error, ErrorKind, Segment};

use crate::lock::LockWord;

/// How often a waiter tries a lock before it goes to sleep or joins a queue. That takes about as long as either does.
pub const SPINS: u32 = 256;

/// All zeros for a rank that is elsewhere.
#[repr(C)]
pub struct Entry {
    /// Where its part starts in the table, one more than its length if it is there at all, and its unit.
    start: AtomicUsize,
    limit: AtomicUsize,
    unit: AtomicUsize,
    is_here: AtomicBool,
    pub locks: Locks,
}

/// What is written often, on a cache line of its own.
#[repr(C, align(64))]
pub struct Locks {
    pub word: LockWord,
    /// Held for each accumulate, whatever its way. It is robust: the kernel frees it when its holder dies.
    updates: UnsafeCell<libc::pthread_mutex_t>,
}

impl Entry {
    #[inline(always)]
    pub fn is_here(&self) -> bool {
        self.is_here.load(Relaxed)
    }

    #[inline(always)]
    pub fn is_mapped(&self) -> bool {
        self.limit.load(Relaxed) != 0
    }

    /// Runs `update` while no other does on this rank's part.
    #[inline(always)]
    pub fn atomically(&self, update: impl FnOnce()) {
        #[cold]
        unsafe fn contend(mutex: *mut libc::pthread_mutex_t, mut outcome: i32) {
            // SAFETY: as below.
            unsafe {
                for spin in 0.. {
                    match outcome {
                        libc::EBUSY if spin < SPINS => {
                            std::hint::spin_loop();
                            outcome = libc::pthread_mutex_trylock(mutex);
                        }
                        libc::EBUSY => outcome = libc::pthread_mutex_lock(mutex),
                        libc::EOWNERDEAD => outcome = libc::pthread_mutex_consistent(mutex),
                        _ => return assert_eq!(outcome, 0, "a window's table was overwritten"),
                    }
                }
            }
        }
        let mutex = self.locks.updates.get();
        // SAFETY: only the entries of ranks that are here are used, and `Table::enter` has set their mutexes up.
        unsafe {
            match libc::pthread_mutex_trylock(mutex) {
                0 => {}
                outcome => contend(mutex, outcome),
            }
            update();
            libc::pthread_mutex_unlock(mutex);
        }
    }
}

/// Zeroed memory for a rank that shares with no other.
struct Private(NonNull<c_void>, usize);

impl Drop for Private {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whatever points into it has the table.
        let _ = unsafe { munmap(self.0, self.1) };
    }
}

pub struct Table {
    start: *mut u8,
    ranks: usize,
    _mapping: Result<Segment, Private>,
}

// SAFETY: entries are made for sharing, and the parts are given out only as addresses.
unsafe impl Send for Table {}
// SAFETY: the same.
unsafe impl Sync for Table {}

impl Table {
    /// The bytes of the entries for so many ranks.
    pub fn entries_len(ranks: usize) -> usize {
        ranks * size_of::<Entry>()
    }

    /// One of `len` bytes in all, for a window of so many `ranks`. The members of `host`, if any, call this together.
    pub fn new(host: Option<&Comm>, ranks: usize, len: usize, call: &Call) -> Result<Self, Error> {
        assert!(len >= Self::entries_len(ranks));
        if let Some(host) = host.filter(|host| host.size() > 1) {
            let segment = host.collectives().share_memory(len, call)?;
            return Ok(Self { start: segment.as_ptr(), ranks, _mapping: Ok(segment) });
        }
        let (size, rights) = (
            NonZeroUsize::new(len).expect("a window has a rank"),
            ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
        );
        // SAFETY: a new mapping touches no other.
        let start =
            unsafe { mmap_anonymous(None, size, rights, MapFlags::MAP_PRIVATE) }.map_err(|cause| {
                Error::new(
                    ErrorKind::OutOfMemory,
                    format!("cannot allocate {len} bytes for a window: {cause}"),
                )
            })?;
        Ok(Self { start: start.as_ptr().cast(), ranks, _mapping: Err(Private(start, len)) })
    }

    /// Fills our own entry, before anyone uses it. `part` is the start and the length of our part, if it is in here.
    pub fn enter(&self, rank: i32, part: Option<(usize, usize)>, unit: usize) {
        let (entry, mut attributes) = (self.entry(rank), MaybeUninit::uninit());
        // SAFETY: the attributes are set up before they are used, and nobody else has the mutex yet.
        unsafe {
            libc::pthread_mutexattr_init(attributes.as_mut_ptr());
            libc::pthread_mutexattr_setpshared(attributes.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(entry.locks.updates.get(), attributes.as_ptr());
            libc::pthread_mutexattr_destroy(attributes.as_mut_ptr());
        }
        if let Some((start, len)) = part {
            entry.start.store(start, Relaxed);
            entry.limit.store(len + 1, Relaxed);
        }
        entry.unit.store(unit, Relaxed);
        entry.is_here.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn entry(&self, rank: i32) -> &Entry {
        // SAFETY: the table starts with so many entries, for which zeros are valid, and which change only inside cells.
        let entries = unsafe { std::slice::from_raw_parts(self.start.cast::<Entry>(), self.ranks) };
        &entries[rank as u32 as usize]
    }

    /// The address, the length and the unit of a rank's part, if it is in here.
    pub fn part(&self, rank: i32) -> Option<(*mut u8, usize, usize)> {
        let entry = self.entry(rank);
        let len = entry.limit.load(Relaxed).checked_sub(1)?;
        Some((self.start.wrapping_add(entry.start.load(Relaxed)), len, entry.unit.load(Relaxed)))
    }

    /// The address of `len` bytes at a displacement, if they lie within a part that is in here.
    #[inline(always)]
    pub fn locate(&self, entry: &Entry, displacement: isize, len: usize) -> Option<*mut u8> {
        let offset = (displacement as usize).checked_mul(entry.unit.load(Relaxed))?;
        (offset.checked_add(len)? < entry.limit.load(Relaxed))
            .then(|| self.start.wrapping_add(entry.start.load(Relaxed) + offset))
    }
}
