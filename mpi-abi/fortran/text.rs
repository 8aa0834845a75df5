//! Strings, which Fortran pads with blanks and C ends with a zero.

use std::ptr::null_mut;

use super::argument::Argument;
use super::sentinel::Sentinel::{ArgvNull, ArgvsNull};
use crate::abi::*;

/// A C string, or room for one.
pub struct Text(Vec<u8>);

impl Text {
    /// A string without the blanks at either end.
    pub unsafe fn new(string: Argument, length: usize) -> Self {
        let mut text = Self::indented(string, length);
        text.0.drain(..text.0.iter().take_while(|byte| **byte == b' ').count());
        text
    }

    /// A string without its padding.
    pub unsafe fn indented(string: Argument, length: usize) -> Self {
        let padded = if length == 0 { &[] } else { std::slice::from_raw_parts(string.0, length) };
        let end = padded.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
        Self([&padded[..end], &[0]].concat())
    }

    /// Room for the longest string that a call returns. It has no terminator until one is written.
    pub fn room() -> Self {
        Self(vec![b' '; MPI_MAX_LIBRARY_VERSION_STRING as usize])
    }

    pub fn pointer(&mut self) -> *mut c_char {
        self.0.as_mut_ptr().cast()
    }

    /// Gives the program as much as fits of what the call wrote, if it wrote anything.
    pub unsafe fn store(&self, string: Argument, length: usize) {
        if let Some(end) = self.0.iter().position(|byte| *byte == 0) {
            string.0.write_bytes(b' ', length);
            string.0.copy_from_nonoverlapping(self.0.as_ptr(), end.min(length));
        }
    }

    fn is_empty(&self) -> bool {
        self.0 == [0]
    }
}

/// A list of C strings that ends with a null pointer, or else a null list.
#[derive(Default)]
pub struct Words {
    _texts: Vec<Text>,
    pointers: Vec<*mut c_char>,
}

/// The strings of an array, from the one at `first` on and `step` apart.
unsafe fn row(array: Argument, length: usize, first: usize, step: usize) -> impl Iterator<Item = Text> {
    (first..).step_by(step).map(move |index| Text::new(Argument(array.0.add(index * length)), length))
}

impl Words {
    fn new(texts: impl Iterator<Item = Text>) -> Self {
        let mut texts: Vec<Text> = texts.collect();
        Self { pointers: texts.iter_mut().map(Text::pointer).chain([null_mut()]).collect(), _texts: texts }
    }

    fn until_blank(texts: impl Iterator<Item = Text>) -> Self {
        Self::new(texts.take_while(|text| !text.is_empty()))
    }

    pub unsafe fn arguments(argv: Argument, length: usize, at_root: bool) -> Self {
        if at_root && !ArgvNull.is_at(argv.0) {
            Self::until_blank(row(argv, length, 0, 1))
        } else {
            Self::default()
        }
    }

    pub unsafe fn commands(commands: Argument, length: usize, count: c_int, at_root: bool) -> Self {
        if at_root {
            Self::new(row(commands, length, 0, 1).take(count.max(0) as usize))
        } else {
            Self::default()
        }
    }

    pub fn pointer(&mut self) -> *mut *mut c_char {
        or_null(&mut self.pointers)
    }
}

/// The arguments of several commands.
pub struct WordTable {
    _rows: Vec<Words>,
    pointers: Vec<*mut *mut c_char>,
}

impl WordTable {
    /// The array has a row for each of `count` commands, and is stored by columns.
    pub unsafe fn new(array: Argument, length: usize, count: c_int, at_root: bool) -> Self {
        let count = if at_root && !ArgvsNull.is_at(array.0) { count.max(0) as usize } else { 0 };
        let mut rows: Vec<_> =
            (0..count).map(|index| Words::until_blank(row(array, length, index, count))).collect();
        Self { pointers: rows.iter_mut().map(Words::pointer).collect(), _rows: rows }
    }

    pub fn pointer(&mut self) -> *mut *mut *mut c_char {
        or_null(&mut self.pointers)
    }
}

fn or_null<T>(list: &mut [T]) -> *mut T {
    if list.is_empty() { null_mut() } else { list.as_mut_ptr() }
}
