//! Lanes: the context and the buffer of one operation each.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::{NonNull, null_mut};

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};
use rankwire_ptl::{Error, PeerId};

use super::port::Port;
use super::window::Prefix;
use crate::constants::{MAX_MESSAGE, PREFIX_LEN};
use crate::ofi::{Buffer, Domain, Registration, sys};

const _: () = assert!(Prefix::LEN == PREFIX_LEN);

/// What a lane is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Free,
    /// Receives on one link's endpoint, or on the shared one.
    Receive(Option<PeerId>),
    /// Holds a message, posted or in its link's backlog.
    Send(PeerId),
    /// Moves part of a transfer.
    Piece {
        peer: PeerId,
        transfer: usize,
        offset: usize,
        len: usize,
    },
    /// Its link has ended, and the provider has it until a completion that may never come.
    Orphan,
    /// Its endpoint is closed, and the queue may still hold a completion for it.
    Retired,
}

/// The provider writes to this while we hold no reference to it. Its pages hold nothing else, as a child of `fork`
/// does not get them.
#[repr(C)]
struct Memory {
    context: sys::fi_context2,
    lane: usize,
    bytes: [u8; MAX_MESSAGE],
}

const MEMORY_LEN: NonZeroUsize = NonZeroUsize::new(size_of::<Memory>()).unwrap();

struct Lane {
    memory: NonNull<Memory>,
    registration: Option<Registration>,
    duty: Duty,
}

// SAFETY: the lane owns its memory.
unsafe impl Send for Lane {}

impl Drop for Lane {
    fn drop(&mut self) {
        self.registration = None;
        // SAFETY: it was mapped with this length, and no endpoint gets another turn.
        unsafe {
            // A peer on the `shm` provider may still copy from here. With no tag, it drops what it gets.
            (&raw mut (*self.memory.as_ptr()).bytes)
                .cast::<[u8; Prefix::LEN]>()
                .write_volatile([0; Prefix::LEN]);
            let _ = munmap(self.memory.cast(), MEMORY_LEN.get());
        }
    }
}

/// All lanes, by number. They are made on demand and kept.
#[derive(Default)]
pub struct Lanes {
    all: Vec<Lane>,
    free: Vec<usize>,
    retired: Vec<usize>,
}

impl Lanes {
    #[inline]
    pub fn take(&mut self, domain: &Domain, port: &Port, duty: Duty) -> Result<usize, Error> {
        let lane = self.free.pop().map_or_else(|| self.grow(domain, port), Ok)?;
        self.all[lane].duty = duty;
        Ok(lane)
    }

    #[inline]
    pub fn duty(&self, lane: usize) -> Duty {
        self.all[lane].duty
    }

    #[inline]
    pub fn assign(&mut self, lane: usize, duty: Duty) {
        self.all[lane].duty = duty;
        match duty {
            Duty::Free => self.free.push(lane),
            Duty::Retired => self.retired.push(lane),
            _ => {}
        }
    }

    /// Frees the retired lanes. The completion queue has been seen empty since they retired.
    #[inline]
    pub fn reclaim(&mut self) {
        while let Some(lane) = self.retired.pop() {
            self.assign(lane, Duty::Free);
        }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The first `len` bytes of a lane's buffer, with its context.
    #[inline]
    pub fn buffer(&self, lane: usize, len: usize) -> Buffer {
        let Lane { memory, registration, .. } = &self.all[lane];
        // SAFETY: this only computes the address of a field.
        let start = unsafe { &raw mut (*memory.as_ptr()).bytes }.cast();
        let descriptor = registration.as_ref().map_or(null_mut(), Registration::descriptor);
        Buffer { start, len: len.min(MAX_MESSAGE), descriptor, context: memory.as_ptr().cast() }
    }

    /// # Safety
    /// The provider does not have the lane.
    #[inline]
    pub unsafe fn bytes(&mut self, lane: usize) -> &mut [u8] {
        // SAFETY: the memory is ours and initialised, and by the caller's promise nobody else uses it.
        unsafe { &mut (*self.all[lane].memory.as_ptr()).bytes }
    }

    /// # Safety
    /// `context` is that of a lane.
    #[inline]
    pub unsafe fn of(context: *mut c_void) -> usize {
        // SAFETY: the caller's promise. The provider writes only to the fields around this one.
        unsafe { (*context.cast::<Memory>()).lane }
    }

    /// The lane with this context, if it is one's.
    pub fn find(&self, context: *mut c_void) -> Option<usize> {
        self.all.iter().position(|lane| lane.memory.as_ptr().cast() == context)
    }

    #[cold]
    fn grow(&mut self, domain: &Domain, port: &Port) -> Result<usize, Error> {
        let number = self.all.len();
        // SAFETY: all zeros is a valid `Memory`, and the registration is dropped before the memory.
        unsafe {
            let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
            let failed = |cause| Error::new(format!("cannot map a buffer: {cause}; lower fabric.lanes"));
            let memory =
                mmap_anonymous(None, MEMORY_LEN, protection, MapFlags::MAP_PRIVATE).map_err(failed)?;
            let memory = memory.cast::<Memory>();
            (*memory.as_ptr()).lane = number;
            let mut lane = Lane { memory, registration: None, duty: Duty::Free };
            madvise(memory.cast(), MEMORY_LEN.get(), MmapAdvise::MADV_DONTFORK).map_err(failed)?;
            if domain.info.needs(sys::FI_MR_LOCAL) {
                let access = sys::FI_SEND | sys::FI_RECV | sys::FI_READ | sys::FI_WRITE;
                let start = (&raw mut (*memory.as_ptr()).bytes).cast();
                lane.registration = Some(port.register(domain, (start, MAX_MESSAGE), access)?);
            }
            self.all.push(lane);
        }
        Ok(number)
    }
}
