//! A lock that costs one thread at a time two plain stores.
//!
//! The thread that has the *bias* enters by announcing itself and then checking that the bias still
//! holds. Any other thread takes a mutex, revokes the bias, and waits until its holder is out. The
//! fence that this needs between each side's store and load is paid for by the revoker alone.
//!
//! A thread that has lost the bias may announce itself once more before it notices. So each thread
//! announces itself in a *seat* of its own.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{
    self, AtomicU8, AtomicU64, AtomicUsize, Mutex, MutexGuard, SEATS, STAND_BACKS, UnsafeCell,
};

/// The seat of no thread.
const NOBODY: u8 = 0;
/// The seat of the thread that made the lock.
const MAKER: u8 = 1;
/// How often a thread looks at the holder of the bias, to tell whether that is making calls.
const GLANCES: u32 = 8;

#[derive(Default)]
struct Seat {
    /// Written once, under the mutex.
    thread: AtomicUsize,
    /// Odd while its thread is inside by the bias. Only that thread writes it.
    passages: AtomicU64,
}

pub struct BiasedLock<T> {
    /// The seat with the bias. A thread sets its own, under the mutex.
    holder: AtomicU8,
    /// The seat that has it, or had it last.
    latest: AtomicU8,
    may_bias: bool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
    /// Threads that find none free do without the bias.
    seats: [Seat; SEATS],
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    way: Way<'a>,
}

enum Way<'a> {
    Bias(&'a Seat),
    Mutex(#[expect(dead_code, reason = "it is only dropped")] MutexGuard<'a, ()>),
}

/// Keeps the code of a branch out of the holder's straight path.
#[cold]
fn unbiased<T>() -> Option<T> {
    None
}

impl Seat {
    #[inline(always)]
    fn is_ours(&self) -> bool {
        self.thread.load(Relaxed) == sync::thread_id()
    }
}

impl<T> BiasedLock<T> {
    /// A lock that is biased towards the calling thread, where that is `wanted` and the kernel allows.
    pub fn new(value: T, wanted: bool) -> Self {
        let may_bias = wanted && sync::has_heavy_fence();
        let lock = Self {
            holder: AtomicU8::new(if may_bias { MAKER } else { NOBODY }),
            latest: AtomicU8::new(MAKER),
            may_bias,
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
            seats: std::array::from_fn(|_| Seat::default()),
        };
        lock.seat(MAKER).thread.store(sync::thread_id(), Relaxed);
        lock
    }

    #[inline(always)]
    fn seat(&self, number: u8) -> &Seat {
        &self.seats[usize::from(number)]
    }

    /// Whether this thread made the lock.
    pub fn is_maker(&self) -> bool {
        self.seat(MAKER).is_ours()
    }

    /// Changes whenever a thread enters or leaves by the bias, and is odd in between.
    pub fn passages(&self) -> u64 {
        self.seat(self.latest.load(Relaxed)).passages.load(Relaxed)
    }

    /// Enters, if this thread has the bias.
    #[inline(always)]
    pub fn try_biased(&self) -> Option<Guard<'_, T>> {
        let holder = self.holder.load(Relaxed);
        let seat = self.seat(holder);
        let passages = seat.passages.load(Relaxed);
        if !seat.is_ours() || passages & 1 != 0 {
            return unbiased();
        }
        seat.passages.store(passages + 1, Release);
        sync::light_fence();
        if self.holder.load(Acquire) != holder {
            seat.passages.store(passages + 2, Release);
            return unbiased();
        }
        Some(Guard { lock: self, way: Way::Bias(seat) })
    }

    /// Enters by the mutex, which ends any bias. Also says whether it was another thread's.
    ///
    /// A `patient` thread first stands back while another is making calls. That one then goes on with the
    /// value in its cache, where two that took turns would pass every line of it back and forth.
    #[inline(always)]
    pub fn lock(&self, patient: bool) -> (Guard<'_, T>, bool) {
        let latest = self.seat(self.latest.load(Relaxed));
        assert!(
            !latest.is_ours() || latest.passages.load(Relaxed) & 1 == 0,
            "the engine was entered from inside itself"
        );
        let attempt = |attempts| {
            if attempts != 0 {
                sync::yield_now();
            }
            if self.is_in_use_by_bias() { None } else { self.mutex.try_lock().ok() }
        };
        let mutex = (0..if patient { STAND_BACKS } else { 0 }).find_map(attempt);
        let mutex = mutex.unwrap_or_else(|| self.mutex.lock().unwrap_or_else(PoisonError::into_inner));
        let holder = self.holder.load(Acquire);
        (Guard { lock: self, way: Way::Mutex(mutex) }, holder != NOBODY && self.revoke(self.seat(holder)))
    }

    #[inline]
    fn is_in_use_by_bias(&self) -> bool {
        let holder = self.holder.load(Relaxed);
        let passages = self.seat(holder).passages.load(Relaxed);
        let has_moved = |_| {
            std::hint::spin_loop();
            self.seat(holder).passages.load(Relaxed) != passages & !1
        };
        holder != NOBODY && !self.seat(holder).is_ours() && (0..GLANCES).any(has_moved)
    }

    #[cold]
    fn revoke(&self, seat: &Seat) -> bool {
        if self.holder.swap(NOBODY, Acquire) == NOBODY || seat.is_ours() {
            return false;
        }
        sync::heavy_fence();
        while seat.passages.load(Acquire) & 1 != 0 {
            sync::yield_now();
        }
        true
    }

    /// Gives the bias up if this thread has it, which spares the next one the fence.
    pub fn give_way(&self) {
        let holder = self.holder.load(Relaxed);
        let seat = self.seat(holder);
        if seat.is_ours() && seat.passages.load(Relaxed) & 1 == 0 {
            let _ = self.holder.compare_exchange(holder, NOBODY, Release, Relaxed);
        }
    }
}

impl<T> Guard<'_, T> {
    #[inline(always)]
    pub fn with<R>(&mut self, access: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: there is one guard at a time, and it is borrowed for as long as the reference lives.
        self.lock.value.with_mut(|value| access(unsafe { &mut *value }))
    }

    #[inline(always)]
    pub fn is_biased(&self) -> bool {
        matches!(self.way, Way::Bias(_))
    }

    /// Leaves, and lets this thread enter by the bias from now on.
    pub fn take_bias(self) {
        let lock = self.lock;
        if self.is_biased() || !lock.may_bias {
            return;
        }
        let is_open = |seat: &Seat| seat.is_ours() || seat.thread.load(Relaxed) == 0;
        let Some((number, seat)) = (0..=u8::MAX).zip(&lock.seats).skip(1).find(|(_, seat)| is_open(seat))
        else {
            return;
        };
        seat.thread.store(sync::thread_id(), Relaxed);
        seat.passages.store(lock.passages() & !1, Release);
        lock.latest.store(number, Relaxed);
        lock.holder.store(number, Relaxed);
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Way::Bias(seat) = self.way {
            seat.passages.store(seat.passages.load(Relaxed) + 1, Release);
        }
    }
}
