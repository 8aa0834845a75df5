//! What the lock is made of. Its model check puts loom's parts in their place.

use std::sync::OnceLock;
pub use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::sync::atomic::{Ordering, compiler_fence};
pub use std::sync::{Mutex, MutexGuard};
pub use std::thread::yield_now;

/// One for each value of a byte, which saves a bounds check.
pub const SEATS: usize = 256;
/// How often a thread tries to enter while nobody else is, before it insists.
pub const STAND_BACKS: u32 = 16;

pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// A number that no other running thread has.
#[inline(always)]
pub fn thread_id() -> usize {
    let id: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the thread pointer at `fs:0`.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, readonly, pure, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: `pthread_self` has no preconditions.
    unsafe {
        id = libc::pthread_self() as usize;
    }
    id
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call touches no memory of ours.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Whether [`heavy_fence`] works here. The first call is slow if the process already has threads.
pub fn has_heavy_fence() -> bool {
    static REGISTERED: OnceLock<bool> = OnceLock::new();
    *REGISTERED.get_or_init(|| membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
}

/// Acts as a full fence towards a thread that calls [`heavy_fence`], and costs nothing.
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// Makes every running thread of the process pass a full fence.
pub fn heavy_fence() {
    // The kernel fails this only for want of memory, or under a filter installed since we registered.
    for _ in 0..1000 {
        if membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
            return;
        }
        yield_now();
    }
    eprintln!("rankwire: membarrier stopped working: {}", std::io::Error::last_os_error());
    std::process::abort();
}
