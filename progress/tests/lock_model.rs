//! The engine's lock under loom, with both halves of its asymmetric fence modelled as full fences.

#[allow(dead_code)]
#[path = "../src/lock.rs"]
mod lock;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicBool, AtomicUsize};
    pub use loom::sync::{Mutex, MutexGuard};
    pub use loom::thread::yield_now;

    pub struct ProcessWord(AtomicUsize);

    impl ProcessWord {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self(AtomicUsize::new(0)))
        }

        pub fn is_wiped(&self) -> bool {
            false
        }
    }

    impl std::ops::Deref for ProcessWord {
        type Target = AtomicUsize;

        fn deref(&self) -> &AtomicUsize {
            &self.0
        }
    }

    pub fn thread_id() -> usize {
        loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
        PLACE.with(|place| std::ptr::from_ref::<u8>(place).addr())
    }

    pub fn has_heavy_fence() -> bool {
        true
    }

    pub fn light_fence() {
        loom::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    pub use light_fence as heavy_fence;
}

use loom::sync::Arc;

/// Loom fails the test if two threads reach the count without one access ordered before the other.
fn add_one(lock: &lock::BiasedLock<u32>) {
    let mut guard = lock.try_biased().unwrap_or_else(|| lock.lock());
    guard.with(|count| *count += 1);
    guard.take_bias();
}

fn check(owner_entries: u32, guests: u32, guest_entries: u32) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(if guests == 1 { 3 } else { 2 });
    model.check(move || {
        let lock = Arc::new(lock::BiasedLock::new(0).unwrap());
        let guest = |_| {
            let lock = Arc::clone(&lock);
            loom::thread::spawn(move || (0..guest_entries).for_each(|_| add_one(&lock)))
        };
        let threads: Vec<_> = (0..guests).map(guest).collect();
        (0..owner_entries).for_each(|_| add_one(&lock));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(lock.lock().with(|count| *count), owner_entries + guests * guest_entries);
    });
}

#[test]
fn the_bias_is_revoked_and_taken_again() {
    check(3, 1, 3);
}

#[test]
fn two_guests_exclude_each_other_and_the_owner() {
    check(1, 2, 1);
}
