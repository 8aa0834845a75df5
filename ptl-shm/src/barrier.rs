//! Fences, among them a pair that puts the whole cost on one side.

use std::sync::atomic::{Ordering, compiler_fence};

pub use std::sync::atomic::fence;

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Makes other processes' `heavy` reach this one, if the kernel can. It is slow once there are threads.
pub fn register() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED)
}

/// In a registered process, acts as a full fence towards `heavy`.
#[inline]
pub fn light() {
    compiler_fence(Ordering::SeqCst);
}

/// Runs a full fence on every registered process, or returns `false`.
pub fn heavy() -> bool {
    membarrier(libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED)
}
