//! A lock that costs the thread that made it two plain stores.
//!
//! While that thread has the *bias*, it enters by announcing itself and then checking that the bias still
//! holds. Any other thread takes a mutex, revokes the bias, and waits until the owner is out. The
//! fence that this needs between each side's store and load is paid for by the revoker alone.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{self, AtomicBool, Mutex, MutexGuard, ProcessWord, UnsafeCell};

pub struct BiasedLock<T> {
    /// The owner's id while it has the bias, and otherwise 0. Written under the mutex.
    bias: ProcessWord,
    /// Whether the owner is inside by the bias. Only it writes this.
    is_inside: AtomicBool,
    owner: usize,
    may_bias: bool,
    mutex: Mutex<()>,
    /// The mutex's guard, while a [`Guard`] holds it. That then fits two registers.
    held: UnsafeCell<ManuallyDrop<Option<MutexGuard<'static, ()>>>>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}
// SAFETY: only a `Guard` touches `held`, and it stays on its thread.
unsafe impl<T: Send> Send for BiasedLock<T> {}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    is_biased: bool,
    on_thread: PhantomData<MutexGuard<'a, ()>>,
}

/// Keeps the code of a branch out of the owner's straight path.
#[cold]
fn unbiased<T>() -> Option<T> {
    None
}

impl<T> BiasedLock<T> {
    /// A lock that is biased towards the calling thread, where the kernel allows.
    pub fn new(value: T) -> std::io::Result<Self> {
        let (owner, may_bias, bias) = (sync::thread_id(), sync::has_heavy_fence(), ProcessWord::new()?);
        bias.store(if may_bias { owner } else { 0 }, Relaxed);
        let (is_inside, mutex, value) = (AtomicBool::new(false), Mutex::new(()), UnsafeCell::new(value));
        Ok(Self {
            bias,
            is_inside,
            owner,
            may_bias,
            mutex,
            held: UnsafeCell::new(ManuallyDrop::new(None)),
            value,
        })
    }

    /// The id of the thread that made the lock.
    pub fn owner(&self) -> usize {
        self.owner
    }

    /// Whether this process is a child of the one that made the lock. Nobody there has the bias.
    pub fn is_forked(&self) -> bool {
        self.bias.is_wiped()
    }

    /// Enters, if this thread has the bias.
    #[inline(always)]
    pub fn try_biased(&self) -> Option<Guard<'_, T>> {
        let (bias, thread) = (&*self.bias, sync::thread_id());
        if bias.load(Relaxed) != thread || self.is_inside.load(Relaxed) {
            return unbiased();
        }
        self.is_inside.store(true, Release);
        sync::light_fence();
        let guard = Guard { lock: self, is_biased: true, on_thread: PhantomData };
        if bias.load(Acquire) == thread { Some(guard) } else { unbiased() }
    }

    /// Enters by the mutex, which ends any bias.
    pub fn lock(&self) -> Guard<'_, T> {
        let is_owner = self.owner == sync::thread_id();
        assert!(!is_owner || !self.is_inside.load(Relaxed), "the engine was entered from inside itself");
        let held = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: we hold the mutex. Its guard is taken out again by ours, which borrows the lock, or else never.
        self.held.with_mut(|place| unsafe {
            *place = ManuallyDrop::new(Some(
                std::mem::transmute::<MutexGuard<'_, ()>, MutexGuard<'static, ()>>(held),
            ))
        });
        if self.bias.load(Relaxed) != 0 {
            self.bias.store(0, Relaxed);
            if !is_owner {
                sync::heavy_fence();
                while self.is_inside.load(Acquire) {
                    sync::yield_now();
                }
            }
        }
        Guard { lock: self, is_biased: false, on_thread: PhantomData }
    }

    #[inline(never)]
    fn unlock(&self) {
        // SAFETY: the caller's guard holds the mutex until this one is dropped.
        drop(self.held.with_mut(|place| unsafe { (*place).take() }));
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
        self.is_biased
    }

    /// Leaves. If this thread is the owner, it enters by the bias from now on.
    pub fn take_bias(self) {
        if !self.is_biased() && self.lock.may_bias && self.lock.owner == sync::thread_id() {
            self.lock.bias.store(self.lock.owner, Relaxed);
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_biased() {
            self.lock.is_inside.store(false, Release);
        } else {
            self.lock.unlock();
        }
    }
}
