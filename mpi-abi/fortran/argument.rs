//! An argument from Fortran, and its ways to C and back.

use super::sentinel::Sentinel::{self, *};
use crate::abi::*;

/// The address of an argument. It is null for an optional one that the program left out.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Argument(pub *mut u8);

impl Argument {
    #[inline(always)]
    pub unsafe fn value<T>(self) -> T {
        self.pointer::<T>().read()
    }

    #[inline(always)]
    pub unsafe fn set<T>(self, value: T) {
        self.pointer::<T>().write(value);
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> *mut T {
        self.0.cast()
    }

    pub fn procedure(self) -> *const () {
        self.pointer()
    }

    #[inline(always)]
    pub unsafe fn handle<H: Handle>(self) -> H {
        H::from_int(self.value())
    }

    #[inline(always)]
    pub unsafe fn set_handle(self, handle: impl Handle) {
        self.set(handle.to_int());
    }

    /// Sets `ierror`.
    #[inline(always)]
    pub unsafe fn report(self, code: c_int) {
        if !self.0.is_null() {
            self.set(code);
        }
    }

    /// The pointer, or C's form of the sentinel that it is.
    #[inline(always)]
    fn or_sentinel<T, const N: usize>(self, meanings: [(Sentinel, *mut T); N]) -> *mut T {
        let mut pointer = self.pointer();
        for (sentinel, meaning) in meanings {
            if sentinel.is_at(self.0) {
                pointer = meaning;
            }
        }
        pointer
    }

    #[inline(always)]
    pub fn buffer(self) -> *mut u8 {
        // This keeps the tests branches, which the load of the message need not wait for.
        #[cold]
        fn rarely() {}
        if Bottom.is_at(self.0) {
            rarely();
            MPI_BOTTOM
        } else if InPlace.is_at(self.0) {
            rarely();
            MPI_IN_PLACE
        } else {
            self.0
        }
    }

    pub fn attached(self) -> *mut u8 {
        self.or_sentinel([(BufferAutomatic, MPI_BUFFER_AUTOMATIC)])
    }

    pub unsafe fn set_detached(self, buffer: *mut u8) {
        self.set(if buffer == MPI_BUFFER_AUTOMATIC { BufferAutomatic.f08_address() } else { buffer });
    }

    /// One status or many. Programs mix up the two sentinels, which `mpif.h` cannot notice.
    #[inline(always)]
    pub fn status(self) -> *mut Status {
        self.or_sentinel([(StatusIgnore, MPI_STATUS_IGNORE), (StatusesIgnore, MPI_STATUSES_IGNORE)])
    }

    pub fn errcodes(self) -> *mut c_int {
        self.or_sentinel([(ErrcodesIgnore, MPI_ERRCODES_IGNORE)])
    }

    pub fn weights(self) -> *mut c_int {
        self.or_sentinel([(Unweighted, MPI_UNWEIGHTED), (WeightsEmpty, MPI_WEIGHTS_EMPTY)])
    }

    /// Sets the index of a request, which Fortran counts from one.
    pub unsafe fn set_index(self, index: c_int) {
        self.set(if index == MPI_UNDEFINED { index } else { index + 1 });
    }

    /// The same for the indices that a call has written, if it came so far.
    pub unsafe fn count_from_one(self, count: Self, code: c_int) {
        if code == MPI_SUCCESS || code == MPI_ERR_IN_STATUS {
            (0..count.value::<c_int>()).for_each(|n| *self.pointer::<c_int>().add(n as usize) += 1);
        }
    }

    /// The length of a string with its terminator, which Fortran does not count. Zero only asks for the length.
    pub unsafe fn capacity(self) -> c_int {
        let length: c_int = self.value();
        length.saturating_add((length > 0).into())
    }

    pub unsafe fn set_capacity(self, capacity: c_int) {
        self.set(capacity - c_int::from(capacity > 0));
    }
}
