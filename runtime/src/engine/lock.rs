//! A lock that costs its owner two plain stores.
//!
//! The thread that makes the lock enters by announcing itself and then checking that its bias still
//! holds. Any other thread takes a mutex, revokes the bias, and waits until the owner is out. The
//! fence that this needs between each side's store and load is paid for by the revoker alone.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{self, AtomicBool, AtomicU64, Mutex, MutexGuard, UnsafeCell};

pub struct BiasedLock<T> {
    owner: usize,
    /// Odd while the owner is inside by its bias. Only the owner writes it.
    passages: AtomicU64,
    /// Written under the mutex, and cleared only by the owner.
    revoked: AtomicBool,
    may_bias: bool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    mutex: Option<MutexGuard<'a, ()>>,
}

impl<T> BiasedLock<T> {
    /// A lock that is biased towards the calling thread, where the kernel allows.
    pub fn new(value: T) -> Self {
        let may_bias = sync::has_heavy_fence();
        Self {
            owner: sync::thread_id(),
            passages: AtomicU64::new(0),
            revoked: AtomicBool::new(!may_bias),
            may_bias,
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn is_owner(&self) -> bool {
        self.owner == sync::thread_id()
    }

    /// Changes whenever the owner enters or leaves by its bias, and is odd in between.
    pub fn passages(&self) -> u64 {
        self.passages.load(Relaxed)
    }

    /// Enters, if this thread has the bias.
    #[inline(always)]
    pub fn try_biased(&self) -> Option<Guard<'_, T>> {
        let passages = self.passages.load(Relaxed);
        if !self.is_owner() || passages & 1 != 0 {
            return None;
        }
        self.passages.store(passages + 1, Release);
        sync::light_fence();
        let guard = Guard { lock: self, mutex: None };
        if self.revoked.load(Acquire) { None } else { Some(guard) }
    }

    /// Enters by the mutex. The bias stays revoked until [`Guard::restore_bias`].
    pub fn lock(&self) -> Guard<'_, T> {
        assert!(!self.is_owner() || self.passages() & 1 == 0, "the engine was entered from inside itself");
        let mutex = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.revoked.load(Relaxed) {
            self.revoked.store(true, Relaxed);
            if !self.is_owner() {
                sync::heavy_fence();
                while self.passages.load(Acquire) & 1 != 0 {
                    sync::yield_now();
                }
            }
        }
        Guard { lock: self, mutex: Some(mutex) }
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
        self.mutex.is_none()
    }

    /// Leaves, and if this thread is the owner, lets it enter by its bias again.
    pub fn restore_bias(self) {
        if !self.is_biased() && self.lock.may_bias && self.lock.is_owner() {
            self.lock.revoked.store(false, Relaxed);
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_biased() {
            self.lock.passages.store(self.lock.passages() + 1, Release);
        }
    }
}
