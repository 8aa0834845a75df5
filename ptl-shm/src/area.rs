//! Shared memory: its files, and checked access to their mappings.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
// The loom models put their own fence here, with their own areas.
pub use std::sync::atomic::fence;

use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::resource::{Resource, getrlimit};

/// A file of `len` zero bytes in memory. It cannot shrink, so no access to a mapping of it faults.
pub fn create(len: usize) -> io::Result<File> {
    let file = File::from(memfd_create(c"rankwire", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
    // Past this limit the kernel would end the process with SIGXFSZ.
    if len as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(io::Error::other("the limit on file size is too low; raise it with `ulimit -f`"));
    }
    file.set_len(len as u64)?;
    Ok(file)
}

/// Takes the pages for a file's first `len` bytes now, and so from the caller's NUMA node. Otherwise each comes
/// from the node of the peer that writes it first.
pub fn place_here(file: &File, len: usize) -> io::Result<()> {
    Ok(fallocate(file, FallocateFlags::empty(), 0, len as libc::off_t)?)
}

struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, and this type only unmaps it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the last `Area` over this mapping is gone.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// A part of a mapping. The queues built on it give each plain byte one user at a time.
#[derive(Clone)]
pub struct Area {
    start: NonNull<u8>,
    len: usize,
    mapping: Arc<Mapping>,
}

/// A part of an area. Where its length is a constant, accesses at constant offsets cost no check.
#[derive(Clone, Copy)]
pub struct View<'a> {
    start: NonNull<u8>,
    len: usize,
    area: PhantomData<&'a Area>,
}

// SAFETY: the memory is shared by design, and `mapping` keeps it in place.
unsafe impl Send for Area {}

impl Area {
    /// Maps the start of a file from `create`, which may be a peer's.
    pub fn map(file: &File, len: usize, populate: bool) -> io::Result<Self> {
        let sealed = fcntl(file, FcntlArg::F_GET_SEALS)? & libc::F_SEAL_SHRINK != 0;
        let fits = len as u64 <= file.metadata()?.len();
        let Some(size) = NonZeroUsize::new(len).filter(|_| sealed && fits) else {
            return Err(io::Error::other("the shared memory is not as described"));
        };
        let flags = MapFlags::MAP_SHARED | if populate { MapFlags::MAP_POPULATE } else { MapFlags::empty() };
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks the address, so the mapping replaces nothing.
        let start = unsafe { mmap(None, size, access, flags, file, 0) }?.cast();
        Ok(Self { start, len, mapping: Arc::new(Mapping { start, len }) })
    }

    /// The `len` bytes at `offset`, which is a multiple of 8.
    pub fn part(&self, offset: usize, len: usize) -> Self {
        assert!(offset.is_multiple_of(8));
        Self { start: self.at(offset, len), len, mapping: self.mapping.clone() }
    }

    /// The `len` bytes at `offset`, rounded down to a word.
    #[inline(always)]
    pub fn view(&self, offset: usize, len: usize) -> View<'_> {
        View { start: self.start, len: self.len, area: PhantomData }.view(offset, len)
    }

    /// The address of `len` bytes at `offset`.
    #[inline(always)]
    fn at(&self, offset: usize, len: usize) -> NonNull<u8> {
        View { start: self.start, len: self.len, area: PhantomData }.at(offset, len)
    }

    /// The word that holds the byte at `offset`.
    #[inline(always)]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        self.view(offset, 8).word(0)
    }

    /// Starts to fetch the line at `offset`, for a write that is about to come.
    #[inline(always)]
    pub fn prefetch_to_write(&self, offset: usize) {
        let _line = self.start.as_ptr().wrapping_add(offset);
        // SAFETY: a prefetch touches nothing, whatever the address.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetchw [{}]", in(reg) _line.addr(), options(nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _line.addr(), options(nostack, preserves_flags));
        }
    }
}

impl<'a> View<'a> {
    #[inline(always)]
    fn at(self, offset: usize, len: usize) -> NonNull<u8> {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.len));
        // SAFETY: the offset is within the mapping.
        unsafe { self.start.add(offset) }
    }

    /// The `len` bytes at `offset`, rounded down to a word.
    #[inline(always)]
    pub fn view(self, offset: usize, len: usize) -> Self {
        Self { start: self.at(offset & !7, len), len, ..self }
    }

    /// The word that holds the byte at `offset`.
    #[inline(always)]
    pub fn word(self, offset: usize) -> &'a AtomicU64 {
        // SAFETY: the word is aligned as the view is, and mapped for as long as the area lives.
        unsafe { self.at(offset & !7, 8).cast().as_ref() }
    }

    /// Fills bytes that the caller's queue has not yet published.
    #[inline(always)]
    pub fn write(self, offset: usize, bytes: &[u8]) {
        let to = self.at(offset, bytes.len()).as_ptr();
        // SAFETY: the range is mapped, and nobody reads it until the caller publishes it.
        unsafe { rankwire_ptl::copy_payload(bytes, to) }
    }

    /// As `write`, for `len` bytes that `fill` makes.
    #[inline(always)]
    pub fn fill(self, offset: usize, len: usize, fill: &dyn Fn(&mut [u8])) {
        // SAFETY: as in `write`.
        fill(unsafe { std::slice::from_raw_parts_mut(self.at(offset, len).as_ptr(), len) });
    }

    /// Bytes that the caller's queue has published and not yet released.
    #[inline(always)]
    pub fn bytes(self, offset: usize, len: usize) -> &'a [u8] {
        // SAFETY: the range is mapped, and nobody writes it until the caller releases it.
        unsafe { std::slice::from_raw_parts(self.at(offset, len).as_ptr(), len) }
    }
}
