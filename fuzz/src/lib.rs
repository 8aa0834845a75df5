//! What the fuzz targets share. Each program in `bin/` holds the targets for one part of rankwire.

mod counterpart;
mod heap;
mod input;
mod sink;

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

pub use counterpart::{Counterpart, Pair};
pub use input::Input;
pub use sink::{CheckingSink, Guarded};

/// A parser under test.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// The most heap that one input may take.
    pub heap_kib: usize,
    pub run: fn(Input),
}

static CHOSEN: OnceLock<Target> = OnceLock::new();

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        argc: *mut c_int,
        argv: *mut *mut *const c_char,
        run: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

unsafe extern "C" fn run_one(bytes: *const u8, len: usize) -> c_int {
    let target = CHOSEN.get().expect("a target was chosen");
    // SAFETY: libFuzzer passes `len` bytes, and a valid pointer even for none.
    let bytes = unsafe { std::slice::from_raw_parts(bytes, len) };
    heap::allow(target.heap_kib << 10);
    (target.run)(Input(bytes));
    0
}

/// Fuzzes the target that the first argument names, with the rest for libFuzzer, or else lists them.
pub fn main(targets: &[Target]) {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.len() < 2 {
        return targets.iter().for_each(|target| println!("{}", target.name));
    }
    // A backtrace takes more memory than any target may.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        heap::allow(1 << 30);
        report(panic);
    }));
    let name = arguments.remove(1);
    CHOSEN.get_or_init(|| *targets.iter().find(|target| name == target.name).expect("no such target"));
    let arguments: Vec<_> = arguments.into_iter().flat_map(|text| CString::new(text.into_vec())).collect();
    let mut pointers: Vec<_> = arguments.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
    let (mut argc, mut argv) = (arguments.len() as c_int, pointers.as_mut_ptr());
    // SAFETY: these are arguments as C's `main` gets them, and they outlive the call.
    std::process::exit(unsafe { LLVMFuzzerRunDriver(&raw mut argc, &raw mut argv, run_one) });
}
