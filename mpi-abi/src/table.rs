//! The tables that turn handles into objects without a lock.
//!
//! A handle is a slot's index with a generation above it, and fits in an `int`. Predefined handles are the
//! slots below [`PREDEFINED`] in generation zero. A freed or made-up handle is an error, not a wild pointer.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::types::*;

/// The ABI keeps the values below this for its constants.
pub const PREDEFINED: usize = 0x1000;

/// In a slot's handle, marks it as sealed; see [`Table::seal`].
const SEAL: usize = 1 << 63;

impl<const KIND: usize> Handle<KIND> {
    /// The error class for this kind of handle, its name, and the name of its null.
    fn kind() -> (c_int, &'static str, &'static str) {
        match KIND {
            0x20 => (MPI_ERR_OP, "operation", "MPI_OP_NULL"),
            0x100 => (MPI_ERR_COMM, "communicator", "MPI_COMM_NULL"),
            0x108 => (MPI_ERR_GROUP, "group", "MPI_GROUP_NULL"),
            0x128 => (MPI_ERR_REQUEST, "message", "MPI_MESSAGE_NULL"),
            0x130 => (MPI_ERR_INFO, "info", "MPI_INFO_NULL"),
            0x140 => (MPI_ERR_ERRHANDLER, "error handler", "MPI_ERRHANDLER_NULL"),
            0x180 => (MPI_ERR_REQUEST, "request", "MPI_REQUEST_NULL"),
            0x200 => (MPI_ERR_TYPE, "datatype", "MPI_DATATYPE_NULL"),
            _ => (MPI_ERR_KEYVAL, "keyval", "MPI_KEYVAL_INVALID"),
        }
    }

    /// The error for using this handle when it names no object.
    #[cold]
    #[inline(never)]
    pub fn invalid(self) -> Error {
        let (class, noun, null) = Self::kind();
        if KIND == MPI_COMM_NULL.0
            && let Err(not_running) = crate::library::world()
        {
            not_running
        } else if self.0 == KIND {
            Error::new(class, format_args!("the {noun} is {null}"))
        } else {
            Error::new(
                class,
                format_args!("{noun} {:#x} is not valid: it was freed or never created", self.0),
            )
        }
    }
}

struct Slot<T> {
    handle: AtomicUsize,
    /// [`Slot::COUNTS`] bytes before what `Arc::into_raw` gave, or null.
    object: AtomicPtr<T>,
}

impl<T> Slot<T> {
    /// What lies before the object in its `Arc`. Valgrind takes a block for possibly lost unless some pointer leads
    /// to its start. Nothing else depends on the figure.
    const COUNTS: usize = (2 * size_of::<usize>()).next_multiple_of(align_of::<T>());
}

/// The objects of one kind. An empty table is all zeros, so only the pages in use cost memory.
pub struct Table<T, const KIND: usize, const SLOTS: usize = 0x1_0000> {
    slots: [Slot<T>; SLOTS],
    /// How many slots past the predefined ones have ever been used. Written under the lock of `freed`.
    used: AtomicUsize,
    /// The next handles of freed slots.
    freed: Mutex<Option<Box<Freed>>>,
}

/// Boxed and optional in a table, as even an empty queue is not all zeros.
#[derive(Default)]
struct Freed(VecDeque<usize>);

impl<T: Send + Sync, const KIND: usize, const SLOTS: usize> Table<T, KIND, SLOTS> {
    pub const fn new() -> Self {
        let slots = [const { Slot { handle: AtomicUsize::new(0), object: AtomicPtr::new(std::ptr::null_mut()) } };
            SLOTS];
        Self { slots, used: AtomicUsize::new(0), freed: Mutex::new(None) }
    }

    #[inline(always)]
    fn pointer(&self, handle: Handle<KIND>) -> Result<*const T> {
        self.look_up(handle, !SEAL).ok_or_else(|| handle.invalid())
    }

    #[inline(always)]
    fn look_up(&self, handle: Handle<KIND>, mask: usize) -> Option<*const T> {
        let slot = &self.slots[handle.0 % SLOTS];
        let object = slot.object.load(Acquire);
        (!object.is_null() && slot.handle.load(Relaxed) & mask == handle.0)
            .then_some(object.wrapping_byte_add(Slot::<T>::COUNTS))
    }

    /// As [`Table::get`], with no error to build, and `None` once the table is sealed.
    #[inline(always)]
    pub unsafe fn find(&self, handle: Handle<KIND>) -> Option<&T> {
        Some(&*self.look_up(handle, usize::MAX)?)
    }

    /// Makes [`Table::find`] and [`Table::get_unsealed`] fail for every object. It takes no lock, so it is safe after a `fork`.
    pub fn seal(&self) {
        for slot in &self.slots[..PREDEFINED + self.used.load(Relaxed)] {
            if !slot.object.load(Relaxed).is_null() {
                slot.handle.fetch_or(SEAL, Relaxed);
            }
        }
    }

    /// The object, for the length of a call.
    #[inline(always)]
    pub unsafe fn get(&self, handle: Handle<KIND>) -> Result<&T> {
        Ok(&*self.pointer(handle)?)
    }

    /// As [`Table::get`], and an error once the table is sealed.
    #[inline(always)]
    pub unsafe fn get_unsealed(&self, handle: Handle<KIND>) -> Result<&T> {
        Ok(&*self.look_up(handle, usize::MAX).ok_or_else(|| handle.invalid())?)
    }

    /// The object, kept alive even if the handle is freed.
    pub unsafe fn share(&self, handle: Handle<KIND>) -> Result<Arc<T>> {
        let object = self.pointer(handle)?;
        Arc::increment_strong_count(object);
        Ok(Arc::from_raw(object))
    }

    /// The latest handle of a slot.
    pub fn occupant(&self, slot: usize) -> Handle<KIND> {
        Handle(self.slots[slot % SLOTS].handle.load(Relaxed))
    }

    pub fn insert(&self, object: T) -> Result<Handle<KIND>> {
        self.insert_with(|_| Ok(object))
    }

    /// Makes the object only once it is certain of a handle.
    pub fn insert_with(&self, make: impl FnOnce(Handle<KIND>) -> Result<T>) -> Result<Handle<KIND>> {
        let handle = Handle(self.vacancy()?);
        self.insert_at(handle, make(handle).inspect_err(|_| self.vacate(handle))?);
        Ok(handle)
    }

    fn vacate(&self, handle: Handle<KIND>) {
        let next = (handle.0 + SLOTS) & c_int::MAX as usize;
        lock(&self.freed).get_or_insert_default().0.push_back(next);
    }

    fn vacancy(&self) -> Result<usize> {
        let mut freed = lock(&self.freed);
        if let Some(handle) = freed.get_or_insert_default().0.pop_front() {
            return Ok(handle);
        }
        let used = self.used.load(Relaxed);
        if PREDEFINED + used == SLOTS {
            let noun = Handle::<KIND>::kind().1;
            bail!(
                MPI_ERR_OTHER,
                "the limit of {used} {noun} handles is reached; free those no longer needed"
            );
        }
        self.used.store(used + 1, Relaxed);
        Ok(PREDEFINED + used)
    }

    /// Fills a vacant slot, such as that of a predefined handle.
    pub fn insert_at(&self, handle: Handle<KIND>, object: T) {
        let slot = &self.slots[handle.0 % SLOTS];
        slot.handle.store(handle.0, Relaxed);
        slot.object
            .store(Arc::into_raw(Arc::new(object)).wrapping_byte_sub(Slot::<T>::COUNTS).cast_mut(), Release);
    }

    /// Frees the handle.
    pub unsafe fn remove(&self, handle: Handle<KIND>) -> Result<Arc<T>> {
        let object = self.pointer(handle)?;
        if self.slots[handle.0 % SLOTS].object.swap(std::ptr::null_mut(), Acquire).is_null() {
            return Err(handle.invalid());
        }
        if handle.0 >= PREDEFINED {
            self.vacate(handle);
        }
        Ok(Arc::from_raw(object))
    }
}
