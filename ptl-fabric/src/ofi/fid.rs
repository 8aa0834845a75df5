//! libfabric's objects and return codes.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use rankwire_ptl::Error;

use super::{library, sys};

/// Turns a negative return code into an error that names the function.
pub fn check(function: &str, code: i32) -> Result<(), Error> {
    if code < 0 { Err(Error::during(function, library::explain(-code))) } else { Ok(()) }
}

/// Closes an object when it is dropped.
pub struct Closer(*mut sys::fid);

// SAFETY: it is used only when dropped, by whichever thread holds the last reference.
unsafe impl Send for Closer {}
// SAFETY: a shared reference can do nothing.
unsafe impl Sync for Closer {}

/// An open object, closed when dropped. Its owner drops it before the object that it came from.
pub struct Fid<T>(NonNull<T>, pub Arc<Closer>);

// SAFETY: domains are opened with `FI_THREAD_DOMAIN`, which allows any thread, one at a time.
unsafe impl<T> Send for Fid<T> {}

impl<T> Fid<T> {
    /// Runs a function that opens an object, which starts with a `fid` as all of libfabric's do.
    pub fn open(function: &str, open: impl FnOnce(*mut *mut T) -> i32) -> Result<Self, Error> {
        let mut object = null_mut();
        check(function, open(&mut object))?;
        let object = NonNull::new(object).ok_or_else(|| Error::during(function, "no object came back"))?;
        Ok(Self(object, Arc::new(Closer(object.as_ptr().cast()))))
    }

    pub fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn fid(&self) -> *mut sys::fid {
        self.raw().cast()
    }

    pub fn bind<U>(&self, other: &Fid<U>, flags: u32) -> Result<(), Error> {
        // SAFETY: both objects are open.
        check("fi_bind", unsafe { call!(self.fid(), ops.bind(other.fid(), flags.into())) })
    }

    /// # Safety
    /// `argument` is what `command` takes.
    pub unsafe fn control(&self, command: u32, argument: *mut c_void) -> i32 {
        // SAFETY: the object is open, and the caller vouches for the argument.
        unsafe { call!(self.fid(), ops.control(command as i32, argument)) }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        // SAFETY: the object is open, and is not used again.
        unsafe { call!(self.0, ops.close()) };
    }
}
