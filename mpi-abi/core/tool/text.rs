//! How the tool interface passes names and descriptions.

use crate::abi::*;

/// Stores as much of `text` as fits, and its length with the terminator. Without a buffer, only the length that
/// all of it needs.
pub unsafe fn give(text: &str, buffer: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    let Ok(capacity) = len.get() else { return Ok(()) };
    if buffer.raw.is_null() || capacity <= 0 {
        return len.set_exactly(text.len() + 1);
    }
    len.set(buffer.set_text(text.as_bytes(), capacity)? + 1)
}

/// The place of `name` among `names`, which are those of a `noun`.
pub unsafe fn find<'a>(
    name: Pointer<c_char>,
    mut names: impl Iterator<Item = Option<&'a str>>,
    noun: &str,
) -> Result<usize> {
    let name = name.text()?;
    names.position(|known| known.map(str::as_bytes) == Some(name)).ok_or_else(|| {
        Error::new(MPI_T_ERR_INVALID_NAME, format_args!("there is no {noun} \"{}\"", name.escape_ascii()))
    })
}

/// The item with this index, which is that of a `noun`.
pub fn item<'a, T>(items: &'a [T], index: c_int, noun: &str) -> Result<&'a T> {
    items.get(index as usize).ok_or_else(|| {
        Error::new(
            MPI_T_ERR_INVALID_INDEX,
            format_args!("there is no {noun} {index}, as there are {}", items.len()),
        )
    })
}
