//! Loads libfabric, once, when it is first needed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{transmute_copy, zeroed};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use rankwire_ptl::Error;

use super::environment;
use super::sys::{FI_PROV_ATTR_ONLY, fi_fabric_attr, fi_info, fid_fabric};

/// The version of the interface that we ask for.
pub const API_VERSION: u32 = 1 << 16 | 11;
/// The bounds of the universe: some room for peers of other jobs, and libfabric's own default.
const UNIVERSE: (usize, usize) = (32, 1024);

type Text = *const c_char;

/// The few functions that are not reached through an object's table.
pub struct Library {
    pub getinfo: unsafe extern "C" fn(u32, Text, Text, u64, *const fi_info, *mut *mut fi_info) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> Text,
    /// The number of peers that providers size their queues for.
    pub universe: usize,
}

/// The library, which stays loaded for the life of the process.
pub fn get() -> Result<&'static Library, Error> {
    get_for(usize::MAX)
}

/// As [`get`]. If this call loads it, providers make room for about so many peers.
pub fn get_for(peers: usize) -> Result<&'static Library, Error> {
    static LIBRARY: OnceLock<Result<Library, Error>> = OnceLock::new();
    let universe = peers.clamp(UNIVERSE.0, UNIVERSE.1);
    LIBRARY.get_or_init(|| keeping_signal_handlers(|| load(universe))).as_ref().map_err(Error::clone)
}

/// The words for one of libfabric's error numbers.
pub fn explain(number: c_int) -> String {
    // SAFETY: `fi_strerror` takes any number, and gives a static string.
    get().map_or_else(|_| number.to_string(), |library| unsafe { text((library.strerror)(number)) })
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: Text) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}

fn load(universe: usize) -> Result<Library, Error> {
    environment::prepare();
    // SAFETY: each symbol is taken at the version whose signature `Library` has. The list is null or libfabric's.
    unsafe {
        let handle = libc::dlopen(c"libfabric.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if handle.is_null() {
            let cause = text(libc::dlerror());
            return Err(Error::new(format!(
                "cannot load libfabric: {cause}; install it (libfabric1 on Debian), or set LD_LIBRARY_PATH"
            )));
        }
        let library = Library {
            getinfo: symbol(handle, c"fi_getinfo", c"FABRIC_1.3")?,
            dupinfo: symbol(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
            freeinfo: symbol(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
            fabric: symbol(handle, c"fi_fabric", c"FABRIC_1.1")?,
            strerror: symbol(handle, c"fi_strerror", c"FABRIC_1.0")?,
            universe,
        };
        // libfabric reads the variable in its first call. With its default, `ofi_rxm` pins a completion queue of
        // 262,144 entries for any job.
        let universe = environment::with_default("FI_UNIVERSE_SIZE", universe, || {
            let mut list = null_mut();
            (library.getinfo)(API_VERSION, null(), null(), FI_PROV_ATTR_ONLY, null(), &mut list);
            (library.freeinfo)(list);
        });
        Ok(Library { universe, ..library })
    }
}

/// # Safety
/// `handle` is from `dlopen`, and `F` is the type of a pointer to the function.
unsafe fn symbol<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, Error> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        if address.is_null() {
            return Err(Error::new(format!("libfabric has no {name:?} at {version:?}; use 1.11 or later")));
        }
        Ok(transmute_copy(&address))
    }
}

/// The PSM libraries, which libfabric may link, catch signals as they load and turn them into exit
/// code 1. The program's own handlers are put back.
fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGINT, libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV, libc::SIGTERM];
    // SAFETY: all zeros is a valid `sigaction`, and this only reads the handlers.
    let saved = signals.map(|signal| unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action
    });
    let result = work();
    for (signal, action) in signals.into_iter().zip(&saved) {
        // SAFETY: the action was in force a moment ago.
        unsafe { libc::sigaction(signal, action, null_mut()) };
    }
    result
}
