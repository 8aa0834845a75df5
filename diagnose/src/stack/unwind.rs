//! Walks the calling thread's stack, with the unwinder that Rust's panics use.

use std::ffi::{c_int, c_void};

/// How many frames are looked at.
pub const MOST_FRAMES: usize = 64;

type Visitor<'a> = &'a mut dyn FnMut(usize, bool) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void)
    -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: *mut c_int) -> usize;
}

/// Gives `visit` an address in each frame's current instruction, and whether a signal interrupted that frame.
/// It starts with the innermost, and goes on while `visit` says so.
pub fn walk(mut visit: Visitor) {
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const END_OF_STACK: c_int = 5;
        let mut interrupted = 0;
        // SAFETY: the unwinder passes its own context, and the pointer that `walk` gave it.
        let (address, visit) =
            unsafe { (_Unwind_GetIPInfo(context, &mut interrupted), &mut *visit.cast::<Visitor>()) };
        // A return address lies after its call, and may belong to the next line.
        let within = if interrupted == 0 { address.checked_sub(1) } else { Some(address) };
        if within.is_some_and(|address| visit(address, interrupted != 0)) { GO_ON } else { END_OF_STACK }
    }
    // SAFETY: `step` has the signature that the unwinder expects, and `visit` outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
