//! What the lock is made of. Its model check puts loom's parts in their place.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
pub use std::sync::atomic::AtomicBool;
use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence};
pub use std::sync::{Mutex, MutexGuard};
pub use std::thread::yield_now;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// A word that is 0 in a child of `fork`. A second one tells that it is so for that reason.
pub struct ProcessWord(NonNull<[AtomicUsize; 2]>);

// SAFETY: it owns its page, and gives out only atomics.
unsafe impl Send for ProcessWord {}
// SAFETY: as above.
unsafe impl Sync for ProcessWord {}

impl ProcessWord {
    const LEN: NonZeroUsize = NonZeroUsize::new(size_of::<[AtomicUsize; 2]>()).unwrap();

    pub fn new() -> io::Result<Self> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks the address, so the mapping replaces nothing, and the advice is for it alone.
        let word = unsafe {
            let page = mmap_anonymous(None, Self::LEN, access, MapFlags::MAP_PRIVATE)?;
            libc::madvise(page.as_ptr(), Self::LEN.get(), libc::MADV_WIPEONFORK);
            Self(page.cast())
        };
        word.both()[1].store(1, Ordering::Relaxed);
        Ok(word)
    }

    #[inline(always)]
    fn both(&self) -> &[AtomicUsize; 2] {
        // SAFETY: the page is mapped for as long as we live, and any bytes are valid.
        unsafe { self.0.as_ref() }
    }

    pub fn is_wiped(&self) -> bool {
        self.both()[1].load(Ordering::Relaxed) == 0
    }
}

impl std::ops::Deref for ProcessWord {
    type Target = AtomicUsize;

    #[inline(always)]
    fn deref(&self) -> &AtomicUsize {
        &self.both()[0]
    }
}

impl Drop for ProcessWord {
    fn drop(&mut self) {
        // SAFETY: no reference to the page outlives us.
        let _ = unsafe { munmap(self.0.cast(), Self::LEN.get()) };
    }
}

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
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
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
    eprintln!("rankwire: membarrier stopped working: {}", io::Error::last_os_error());
    std::process::abort();
}
