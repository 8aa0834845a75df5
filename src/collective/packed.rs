//! Buffers as the runs of bytes that collectives work on. A view is copied; all else is used in place.

use std::borrow::Cow;

use rankwire_runtime::{self as runtime, Buffer};

use crate::{RecvBuffer, Result, SendBuffer};

#[inline(always)]
pub(super) fn read<B: SendBuffer + ?Sized>(data: &B) -> Cow<'_, [u8]> {
    match B::readable(data) {
        Buffer { len: 0, .. } => Cow::Borrowed(&[]),
        Buffer { ptr, len, layout: None, .. } => {
            // SAFETY: these bytes are readable and unchanged while `data` is borrowed.
            Cow::Borrowed(unsafe { std::slice::from_raw_parts(ptr, len) })
        }
        buffer => {
            let mut bytes = Vec::new();
            // SAFETY: the buffer is readable while `data` is borrowed.
            unsafe { buffer.append_to(0, buffer.len, &mut bytes) };
            Cow::Owned(bytes)
        }
    }
}

#[inline(always)]
pub(super) fn update<B: RecvBuffer + ?Sized>(
    data: &mut B,
    work: impl FnOnce(&mut [u8]) -> Result<(), runtime::Error>,
) -> Result<()> {
    match B::writable(data) {
        Buffer { len: 0, .. } => work(&mut [])?,
        // SAFETY: these bytes take any value, and are ours alone while `data` is borrowed.
        Buffer { ptr, len, layout: None, .. } => work(unsafe { std::slice::from_raw_parts_mut(ptr, len) })?,
        buffer => {
            let mut bytes = read(data).into_owned();
            work(&mut bytes)?;
            // SAFETY: the buffer is writable while `data` is borrowed, and the bytes are as many as it holds.
            unsafe { buffer.write(0, &bytes) };
        }
    }
    Ok(())
}
