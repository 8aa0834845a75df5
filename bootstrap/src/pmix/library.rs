//! Finds `libpmix.so.2`, and declares the little of it that we call. Releases 2 to 6 share these types.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

const SONAME: &str = "libpmix.so.2";
const PATH_VARIABLE: &str = "RANKWIRE_PMIX_LIBRARY";

/// `PMIX_RANK_WILDCARD`: the job as a whole.
pub(super) const WHOLE_JOB: u32 = u32::MAX - 1;
/// `PMIX_GLOBAL`: a value for the ranks of all hosts.
pub(super) const GLOBAL: u8 = 3;

pub(super) const BOOL: u16 = 1;
pub(super) const UINT32: u16 = 14;
pub(super) const BYTE_OBJECT: u16 = 27;

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Proc {
    pub(super) namespace: [u8; 256],
    pub(super) rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
pub(super) struct Value {
    pub(super) kind: u16,
    pub(super) data: Data,
}

#[repr(C)]
pub(super) union Data {
    pub(super) flag: bool,
    pub(super) uint32: u32,
    pub(super) bytes: Bytes,
    largest: [usize; 3],
}

/// `pmix_byte_object_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Bytes {
    pub(super) start: *mut u8,
    pub(super) len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
pub(super) struct Info {
    key: [u8; 512],
    directives: u32,
    value: Value,
}

impl Info {
    pub(super) fn flag(name: &str, flag: bool) -> Self {
        let mut key = [0; 512];
        key[..name.len()].copy_from_slice(name.as_bytes());
        Self { key, directives: 0, value: Value { kind: BOOL, data: Data { flag } } }
    }
}

/// The library is never unloaded.
#[derive(Debug)]
pub(super) struct Library {
    pub(super) init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    pub(super) put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    pub(super) commit: unsafe extern "C" fn() -> c_int,
    pub(super) fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    pub(super) get:
        unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    pub(super) abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    pub(super) finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    pub(super) error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// Loads the file that the user names, or else the launcher's own, or else the system's.
    pub(super) fn load() -> Result<Self, String> {
        match env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Self::open(path.into_vec()),
            // From inside a container, the launcher's is out of reach.
            None => launchers_copy()
                .and_then(|path| Self::open(path.into()).ok())
                .map_or_else(|| Self::open(SONAME.into()), Ok),
        }
        .map_err(|cause| format!("{cause}; give the path of the site's {SONAME} in {PATH_VARIABLE}"))
    }

    fn open(path: Vec<u8>) -> Result<Self, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string, and each field has the type that the PMIx standard gives its function.
        unsafe {
            // The plug-ins of older releases count on finding the library's symbols.
            let handle = loaded(libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL))?;
            Ok(Self {
                init: function(handle, c"PMIx_Init")?,
                put: function(handle, c"PMIx_Put")?,
                commit: function(handle, c"PMIx_Commit")?,
                fence: function(handle, c"PMIx_Fence")?,
                get: function(handle, c"PMIx_Get")?,
                abort: function(handle, c"PMIx_Abort")?,
                finalize: function(handle, c"PMIx_Finalize")?,
                error_string: function(handle, c"PMIx_Error_string")?,
            })
        }
    }
}

/// # Safety
///
/// `handle` must come from `dlopen`, and `F` must be the type of a pointer to that function.
unsafe fn function<F>(handle: *mut c_void, name: &CStr) -> Result<F, String> {
    // SAFETY: the caller's promise.
    unsafe { Ok(std::mem::transmute_copy(&loaded(libc::dlsym(handle, name.as_ptr()))?)) }
}

/// What the loader has just returned, or its complaint.
fn loaded(pointer: *mut c_void) -> Result<*mut c_void, String> {
    if !pointer.is_null() {
        return Ok(pointer);
    }
    // SAFETY: the result is null, or a C string that lasts until this thread's next call of the loader.
    let cause = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
    Err(cause.unwrap_or_default().into_owned())
}

/// The library that the nearest ancestor has loaded. Open MPI brings its own, and tells its ranks no path.
fn launchers_copy() -> Option<String> {
    let parent = |pid: &u32| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).find_map(|pid| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        files
            .find(|path| path.rsplit('/').next().is_some_and(|name| name.starts_with(SONAME)))
            .map(Into::into)
    })
}
