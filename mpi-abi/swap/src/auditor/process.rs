//! The arguments and the environment that the process started with.

use core::ffi::{CStr, c_char, c_int};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::system;
use super::text::Text;

/// A list of C strings that ends with a null pointer.
type List = *mut *const c_char;

static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(ptr::null_mut());
static ENVIRONMENT: AtomicPtr<*const c_char> = AtomicPtr::new(ptr::null_mut());

/// glibc runs this before it calls anything else here.
#[cfg_attr(auditor, used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn(c_int, List, List) = {
    extern "C" fn note(_count: c_int, arguments: List, environment: List) {
        ARGUMENTS.store(arguments, Relaxed);
        ENVIRONMENT.store(environment, Relaxed);
    }
    note
};

fn entries(list: &AtomicPtr<*const c_char>) -> impl Iterator<Item = &'static CStr> {
    let list = list.load(Relaxed);
    // SAFETY: the kernel made the list, which lasts as long as the process, and this stops at its end.
    let entry = move |index| unsafe {
        Some(*list.add(index)).filter(|entry| !entry.is_null()).map(|entry| CStr::from_ptr(entry))
    };
    (0..).map_while(entry).fuse()
}

pub fn name() -> &'static [u8] {
    entries(&ARGUMENTS).next().unwrap_or(c"this program").to_bytes()
}

/// The value that follows `start`, such as `HOME=`.
pub fn variable(start: &[u8]) -> Option<&'static [u8]> {
    entries(&ENVIRONMENT).find_map(|entry| entry.to_bytes().strip_prefix(start))
}

/// Starts the program again with `entry`, which begins with `start`, in its environment. That goes unnoticed while
/// none of the program's code has run. It returns if it cannot.
pub fn restart_with(start: &[u8], entry: &Text) {
    const MOST_VARIABLES: usize = 8192;
    // Valgrind would be left behind.
    let preloaded = variable(b"LD_PRELOAD=").unwrap_or_default();
    if entry.is_cut_off() || preloaded.windows(9).any(|part| part == b"vgpreload") {
        return;
    }
    let mut others = entries(&ENVIRONMENT).filter(|entry| !entry.to_bytes().starts_with(start));
    let mut environment = [ptr::null(); MOST_VARIABLES];
    environment[0] = ptr::from_ref(entry).cast();
    environment[1..MOST_VARIABLES - 1]
        .iter_mut()
        .zip(&mut others)
        .for_each(|(slot, old)| *slot = old.as_ptr());
    if others.next().is_none() {
        // SAFETY: both are lists of C strings that end with a null pointer.
        unsafe { system::execute_again(ARGUMENTS.load(Relaxed), environment.as_ptr()) }
    }
}
