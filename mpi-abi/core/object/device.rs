//! Tells memory on a GPU from the host's, in a program that has CUDA's driver.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

/// `cuPointerGetAttributes`. It gives zeros for memory that it does not know, and starts no context.
type Query = unsafe extern "C" fn(c_uint, *const c_int, *const *mut c_void, usize) -> c_int;

const MEMORY_TYPE: c_int = 2;
const IS_MANAGED: c_int = 8;
const ON_DEVICE: c_uint = 2;

static QUERY: OnceLock<Query> = OnceLock::new();

/// Whether the program has loaded the driver. If so, it stays loaded.
pub fn find_driver() -> bool {
    // Comparing names opens no file, which `dlopen` would do for a library that is not loaded.
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, path: *mut c_void) -> c_int {
        let name = std::ffi::CStr::from_ptr((*library).dlpi_name);
        let file = name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        *path.cast() = name.as_ptr();
        file.starts_with(b"libcuda.so").into()
    }
    let mut path: *const c_char = std::ptr::null();
    // SAFETY: `visit` stores a library's name in `path`, and the symbol has the type `Query`.
    unsafe {
        if libc::dl_iterate_phdr(Some(visit), (&raw mut path).cast()) != 0
            && let Some(driver) = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()
            && let Some(query) = std::mem::transmute::<*mut c_void, Option<Query>>(libc::dlsym(
                driver,
                c"cuPointerGetAttributes".as_ptr(),
            ))
        {
            QUERY.get_or_init(|| query);
        }
    }
    QUERY.get().is_some()
}

/// Whether only a GPU can touch this address. Pinned and managed memory is the host's too.
pub fn holds(address: usize) -> bool {
    let Some(query) = QUERY.get() else { return false };
    let (mut kind, mut is_managed): (c_uint, c_uint) = (0, 0);
    let answers = [(&raw mut kind).cast(), (&raw mut is_managed).cast()];
    // SAFETY: each attribute has room for its answer, and the driver does not follow the address.
    let status = unsafe { query(2, [MEMORY_TYPE, IS_MANAGED].as_ptr(), answers.as_ptr(), address) };
    status == 0 && kind == ON_DEVICE && is_managed == 0
}
