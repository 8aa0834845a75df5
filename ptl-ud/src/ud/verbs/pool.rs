//! Registered memory, in slots of one datagram each.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use super::sys::*;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

use super::handle::Handle;

pub(super) struct Pool {
    region: Handle<ibv_mr>,
    memory: Mapping,
    slot_len: usize,
}

impl Pool {
    pub fn new(domain: &Handle<ibv_pd>, slots: usize, slot_len: usize) -> io::Result<Self> {
        let len = NonZeroUsize::new(slots * slot_len).ok_or(io::ErrorKind::InvalidInput)?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks the address.
        let start = unsafe { mmap_anonymous(None, len, protection, MapFlags::MAP_PRIVATE) }?;
        let memory = Mapping { start, len: len.get() };
        // SAFETY: the mapping is ours, and a child of `fork` never uses its parent's modules.
        unsafe { madvise(start, memory.len, MmapAdvise::MADV_DONTFORK) }?;
        let access = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE as _;
        // SAFETY: the domain is open, and the mapping outlives the region.
        let region = unsafe {
            Handle::new(ibv_reg_mr(domain.as_ptr(), start.as_ptr(), memory.len, access), ibv_dereg_mr)?
        };
        Ok(Self { region, memory, slot_len })
    }

    /// The start of a slot, which has room for `len` bytes.
    pub fn slot(&self, index: usize, len: usize) -> *mut u8 {
        assert!(len <= self.slot_len && index < self.memory.len / self.slot_len);
        self.memory.start.as_ptr().cast::<u8>().wrapping_add(index * self.slot_len)
    }

    /// The first `len` bytes of a slot, as the device knows them.
    pub fn element(&self, index: usize, len: usize) -> ibv_sge {
        // SAFETY: the region is registered, and its key does not change.
        let lkey = unsafe { (*self.region.as_ptr()).lkey };
        ibv_sge { addr: self.slot(index, len) as u64, length: len as u32, lkey }
    }
}

struct Mapping {
    start: NonNull<std::ffi::c_void>,
    len: usize,
}

// SAFETY: the memory is this value's alone.
unsafe impl Send for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is what `Pool::new` mapped, and the region on it is gone.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}
