//! The memory that collectives borrow, and their own.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use rankwire_p2p::{Buffer, Error, ErrorKind};

/// Memory that a collective reads: a slice, or a buffer with any layout.
#[derive(Clone)]
pub struct Input<'a>(Buffer, PhantomData<&'a [u8]>);

/// Memory that a collective writes: a slice, or a buffer with any layout.
pub struct Output<'a>(Buffer, PhantomData<&'a mut [u8]>);

impl Input<'_> {
    /// Lends a buffer.
    ///
    /// # Safety
    /// It stays readable and unchanged for as long as this value lives.
    pub unsafe fn from_buffer(buffer: Buffer) -> Self {
        Self(buffer, PhantomData)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(crate) fn into_buffer(self) -> Buffer {
        self.0
    }

    /// Copies as much as fits.
    pub(crate) fn copy_to(&self, target: Output<'_>) {
        // SAFETY: each type vouches for its buffer, and both hold this many bytes.
        unsafe { self.0.copy_to(&target.0, self.len().min(target.len())) }
    }
}

impl Output<'_> {
    /// Lends a buffer.
    ///
    /// # Safety
    /// It stays readable and writable, and nothing else touches it, for as long as this value lives.
    pub unsafe fn from_buffer(buffer: Buffer) -> Self {
        Self(buffer, PhantomData)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(crate) fn into_buffer(self) -> Buffer {
        self.0
    }

    pub(crate) fn as_input(&self) -> Input<'_> {
        Input(self.0.clone(), PhantomData)
    }

    pub(crate) fn reborrow(&mut self) -> Output<'_> {
        Output(self.0.clone(), PhantomData)
    }
}

impl<'a> From<&'a [u8]> for Input<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Buffer::of(bytes), PhantomData)
    }
}

impl<'a> From<&'a mut [u8]> for Output<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self(Buffer::of_mut(bytes), PhantomData)
    }
}

/// `count` equal blocks of `bytes`, which may be empty.
pub(crate) fn inputs(bytes: &[u8], count: usize) -> Vec<Input<'_>> {
    let len = bytes.len() / count;
    (0..count).map(|index| bytes[index * len..][..len].into()).collect()
}

/// `count` equal blocks of `bytes`, which may be empty.
pub(crate) fn outputs(mut bytes: &mut [u8], count: usize) -> Vec<Output<'_>> {
    let len = bytes.len() / count;
    (0..count).filter_map(|_| bytes.split_off_mut(..len)).map(Output::from).collect()
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Word(#[expect(dead_code, reason = "it is read as bytes")] [u8; 16]);

/// Temporary bytes, aligned to 16. Up to 2 KiB need no allocation.
pub(crate) struct Scratch {
    near: MaybeUninit<[Word; 128]>,
    far: Vec<Word>,
}

impl Scratch {
    #[inline(always)]
    pub fn new() -> Self {
        Self { near: MaybeUninit::uninit(), far: Vec::new() }
    }

    /// `len` bytes of no particular value.
    #[inline(always)]
    pub fn bytes(&mut self, len: usize) -> Result<&mut [u8], Error> {
        let start = if len <= size_of_val(&self.near) {
            let start = self.near.as_mut_ptr().cast::<u8>();
            // SAFETY: `near` holds both lengths. The constant one takes a single store.
            unsafe { if len <= 16 { start.write_bytes(0, 16) } else { start.write_bytes(0, len) } };
            start
        } else {
            self.grow(len)?
        };
        // SAFETY: `len` bytes at `start` are initialized, and belong to `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    #[inline(never)]
    fn grow(&mut self, len: usize) -> Result<*mut u8, Error> {
        let more = len.div_ceil(size_of::<Word>()).saturating_sub(self.far.len());
        self.far.try_reserve_exact(more).map_err(|_| no_memory(len))?;
        self.far.resize(self.far.len() + more, Word([0; 16]));
        Ok(self.far.as_mut_ptr().cast())
    }
}

/// Bytes on the heap, aligned to 16.
pub(crate) struct Owned {
    words: Vec<Word>,
    len: usize,
}

impl Owned {
    pub fn zeroed(len: usize) -> Result<Self, Error> {
        let mut scratch = Scratch::new();
        scratch.grow(len)?;
        Ok(Self { words: scratch.far, len })
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self, Error> {
        let mut copy = Self::zeroed(bytes.len())?;
        copy.bytes().copy_from_slice(bytes);
        Ok(copy)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the words are initialized, have no padding, and hold `len` bytes.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.len) }
    }
}

#[cold]
fn no_memory(len: usize) -> Error {
    Error::new(ErrorKind::System, format!("there is no memory for a collective's {len} temporary bytes"))
}
