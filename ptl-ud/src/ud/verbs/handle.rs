//! Ownership of what libibverbs makes.

use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;

/// A verbs object, which is destroyed on drop. Whatever holds several lists them so that each is
/// dropped before those that it was made from.
pub(super) struct Handle<T> {
    object: NonNull<T>,
    destroy: unsafe fn(*mut T) -> c_int,
}

// SAFETY: libibverbs is thread-safe, and ties no object to the thread that made it.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes the result of a call that gives null and sets `errno` when it fails.
    ///
    /// # Safety
    /// `object` is null, or a new object that `destroy` destroys.
    pub unsafe fn new(object: *mut T, destroy: unsafe fn(*mut T) -> c_int) -> io::Result<Self> {
        NonNull::new(object).map(|object| Self { object, destroy }).ok_or_else(io::Error::last_os_error)
    }

    pub fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was given an object for this function, and nothing else destroys it.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}

/// The result of a call that gives zero, an error number, or -1 with `errno` set.
pub(super) fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(status.abs())),
    }
}
