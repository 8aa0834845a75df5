//! Work that only the program's own threads may do, such as calling its reduction operations.
//!
//! A thread of the library's that would wake such work leaves the waker here, while it holds the engine. That
//! ends any bias and rings a sleeper, so the program takes the waker along when it next leaves the engine.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::{self, Thread};

/// The name of every thread that the library starts begins with `rankwire-`.
pub fn is_library_thread() -> bool {
    thread::current().name().is_some_and(|name| name.starts_with("rankwire-"))
}

#[derive(Default)]
pub struct Deferred {
    /// Whether there are wakers. Written and read under the engine's lock.
    is_pending: AtomicBool,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    wakers: Vec<Waker>,
    parked: Vec<Thread>,
}

impl Deferred {
    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.is_pending.load(Relaxed)
    }

    /// The caller holds the engine.
    pub fn push(&self, waker: Waker) {
        let mut lists = self.lists();
        lists.wakers.push(waker);
        self.is_pending.store(true, Relaxed);
        lists.parked.iter().for_each(Thread::unpark);
    }

    /// Adds the wakers to `taken`, if this thread is the program's. The caller holds the engine.
    #[inline]
    pub fn take(&self, taken: &mut Vec<Waker>) {
        if self.is_pending() && !is_library_thread() {
            taken.append(&mut self.lists().wakers);
            self.is_pending.store(false, Relaxed);
        }
    }

    /// Runs `park`, which passes through the engine and then parks. Work that comes meanwhile unparks it.
    pub fn attend(&self, park: impl FnOnce()) {
        let this = thread::current();
        self.lists().parked.push(this.clone());
        park();
        self.lists().parked.retain(|thread| thread.id() != this.id());
    }
}
