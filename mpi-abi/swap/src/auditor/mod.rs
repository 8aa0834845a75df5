//! What the loader calls. It does so under its own lock.

#![cfg_attr(not(auditor), allow(dead_code))]

#[cfg(auditor)]
mod builtins;
mod process;
mod system;
mod text;
mod tls;

use core::ffi::{CStr, c_char, c_uint};

use self::text::Text;
use crate::{AUDITOR, Abi, MPICH, REFUSAL, STANDARD};

/// The name as it was asked for, before any folder is tried.
const LA_SER_ORIG: c_uint = 1;
/// The loader has finished adding libraries.
const LA_ACT_CONSISTENT: c_uint = 0;

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    address: usize,
    name: *const c_char,
}

/// The paths of our libraries, noted at the start: a program may overwrite its environment.
static mut STANDARD_PATH: Text = Text::EMPTY;
static mut MPICH_PATH: Text = Text::EMPTY;

/// The first call. It answers with the version of the interface.
#[cfg_attr(auditor, unsafe(no_mangle))]
extern "C" fn la_version(loaders_version: c_uint) -> c_uint {
    // Under any auditor, an older loader looks up a lazily bound function at each call, which takes over 100 ns.
    const BIND_NOW: &[u8] = b"LD_BIND_NOW=";
    if loaders_version < 2 && process::variable(BIND_NOW).is_none() {
        process::restart_with(BIND_NOW, &Text::join(&[BIND_NOW, b"1"]));
    }
    let mut auditors = process::variable(b"LD_AUDIT=").unwrap_or_default().split(|&byte| byte == b':');
    let folder = auditors.find_map(|path| path.strip_suffix(AUDITOR.as_bytes())).unwrap_or_default();
    // SAFETY: the process has one thread, and nothing has read them yet.
    unsafe {
        STANDARD_PATH = Text::join(&[folder, STANDARD.as_bytes()]);
        MPICH_PATH = Text::join(&[folder, MPICH.as_bytes()]);
    }
    1
}

/// Gives the file to load for `name`.
#[cfg_attr(auditor, unsafe(no_mangle))]
unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, step: c_uint) -> *const c_char {
    if step != LA_SER_ORIG {
        return name;
    }
    // SAFETY: the loader passes a C string.
    match Abi::of(unsafe { CStr::from_ptr(name) }.to_bytes()) {
        None => name,
        Some(Abi::Standard) => (&raw const STANDARD_PATH).cast(),
        Some(Abi::Mpich) => (&raw const MPICH_PATH).cast(),
        Some(Abi::OpenMpi) => {
            system::fail(Text::join(&[b"rankwire: ", process::name(), REFUSAL.as_bytes(), b"\n"]).bytes())
        }
    }
}

#[cfg_attr(auditor, unsafe(no_mangle))]
unsafe extern "C" fn la_objopen(library: *const LinkMap, _namespace: isize, _cookie: *mut usize) -> c_uint {
    // SAFETY: the loader passes its record of the library, whose name is a C string.
    tls::make_room_for(unsafe { CStr::from_ptr((*library).name) });
    0
}

#[cfg_attr(auditor, unsafe(no_mangle))]
extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    if activity == LA_ACT_CONSISTENT {
        tls::end_start_up();
    }
}
