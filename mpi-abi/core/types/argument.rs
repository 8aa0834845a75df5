//! Pointers and counts from C, which know their parameter's name and check themselves.

use std::ffi::{CStr, c_char, c_int};

use super::constants::*;
use super::error::{Error, Result, bail};

/// One of the integer types in which a function and its large-count form differ.
pub trait Integer: Copy + TryFrom<i64> {
    /// Whether it is `MPI_Count`.
    const LARGE: bool;

    fn widen(self) -> i64;
}

macro_rules! integers {
    ($($T:ty => $large:literal),*) => {$(
        impl Integer for $T {
            const LARGE: bool = $large;

            #[inline(always)]
            fn widen(self) -> i64 {
                self as i64
            }
        }
    )*};
}
integers!(c_int => false, isize => false, i64 => true);

/// An integer argument.
#[derive(Clone, Copy)]
pub struct Number {
    pub value: i64,
    /// Whether it was passed as an `MPI_Count`.
    pub large: bool,
    pub name: &'static str,
}

impl Number {
    #[inline(always)]
    pub fn new<N: Integer>(value: N, name: &'static str) -> Self {
        Self { value: value.widen(), large: N::LARGE, name }
    }

    /// The value as a number of things.
    #[inline(always)]
    pub fn count(self) -> Result<usize> {
        usize::try_from(self.value).map_err(|_| negative(MPI_ERR_COUNT, self.name, self.value))
    }

    /// The value as any other quantity that cannot be negative.
    pub fn size(self) -> Result<usize> {
        usize::try_from(self.value).map_err(|_| negative(MPI_ERR_ARG, self.name, self.value))
    }
}

#[cold]
#[inline(never)]
fn negative(class: c_int, name: &str, value: i64) -> Error {
    Error::new(class, format_args!("{name} is {value}, but cannot be negative"))
}

#[cold]
#[inline(never)]
fn null(name: &str) -> Error {
    Error::new(MPI_ERR_ARG, format_args!("{name} is a null pointer"))
}

/// A pointer argument: null, or valid for one value, or for an array if the standard says so.
#[derive(Clone, Copy)]
pub struct Pointer<T> {
    pub raw: *mut T,
    pub name: &'static str,
}

impl<T: Copy> Pointer<T> {
    #[inline(always)]
    pub unsafe fn new(raw: *mut T, name: &'static str) -> Self {
        Self { raw, name }
    }

    /// Fails if the pointer is null, for use before a step that cannot be undone.
    #[inline(always)]
    pub fn check(self) -> Result<Self> {
        if self.raw.is_null() { Err(null(self.name)) } else { Ok(self) }
    }

    #[inline(always)]
    pub fn get(self) -> Result<T> {
        // SAFETY: `new` was promised that a pointer that is not null is valid.
        Ok(unsafe { self.check()?.raw.read() })
    }

    #[inline(always)]
    pub fn set(self, value: T) -> Result {
        // SAFETY: as in `get`.
        unsafe { self.check()?.raw.write(value) };
        Ok(())
    }

    /// Writes a result that the program need not ask for.
    pub fn set_if_given(self, value: T) {
        if !self.raw.is_null() {
            // SAFETY: as in `get`.
            unsafe { self.raw.write(value) };
        }
    }

    /// An array to read.
    pub unsafe fn slice<'a>(self, len: usize) -> Result<&'a [T]> {
        Ok(if len == 0 { &[] } else { std::slice::from_raw_parts(self.check()?.raw, len) })
    }

    /// An array to read and change.
    #[inline(always)]
    pub unsafe fn slice_mut<'a>(self, len: usize) -> Result<&'a mut [T]> {
        Ok(if len == 0 { &mut [] } else { std::slice::from_raw_parts_mut(self.check()?.raw, len) })
    }

    /// Writes an array.
    pub unsafe fn fill(self, values: impl IntoIterator<Item = T>) -> Result {
        for (index, value) in values.into_iter().enumerate() {
            self.check()?.raw.add(index).write(value);
        }
        Ok(())
    }
}

impl<T: Integer> Pointer<T> {
    pub fn number(self) -> Result<Number> {
        Ok(Number::new(self.get()?, self.name))
    }

    pub unsafe fn numbers(self, len: usize) -> Result<Vec<Number>> {
        Ok(self.slice(len)?.iter().map(|value| Number::new(*value, self.name)).collect())
    }

    /// Writes a count, or `MPI_UNDEFINED` if there is none or it does not fit.
    pub fn set_or_undefined(self, count: Option<usize>) -> Result {
        match count.and_then(narrow) {
            Some(count) => self.set(count),
            None => self.set_exactly(MPI_UNDEFINED),
        }
    }

    /// Writes a value that must fit.
    pub fn set_exactly(self, value: impl TryInto<i64> + Copy + std::fmt::Display) -> Result {
        let Some(narrowed) = narrow(value) else {
            bail!(MPI_ERR_VALUE_TOO_LARGE, "{} cannot hold {value}; use this function's _c form", self.name);
        };
        self.set(narrowed)
    }
}

fn narrow<T: Integer>(value: impl TryInto<i64>) -> Option<T> {
    T::try_from(value.try_into().ok()?).ok()
}

impl Pointer<c_char> {
    /// A string's bytes, in whatever encoding.
    pub unsafe fn text<'a>(self) -> Result<&'a [u8]> {
        Ok(CStr::from_ptr(self.check()?.raw).to_bytes())
    }

    /// Writes as much of `text` as fits in `capacity` bytes with its terminator, and returns that length.
    pub unsafe fn set_text(self, text: &[u8], capacity: c_int) -> Result<c_int> {
        let len = text.len().min(capacity as usize - 1);
        self.fill(text[..len].iter().chain(&[0]).map(|byte| *byte as c_char))?;
        Ok(len as c_int)
    }
}

/// A `void *` parameter through which the call returns a pointer.
pub unsafe fn pointer_result(raw: *mut u8, name: &'static str) -> Result<Pointer<*mut u8>> {
    Pointer::new(raw.cast(), name).check()
}
