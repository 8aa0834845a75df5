//! The tables that turn handles into objects without a lock.
//!
//! A handle is a slot's index, with a generation and the kind above it. A freed or made-up handle, or one of
//! another kind, is an error and no wild pointer. Predefined objects are in the first slots.

use std::collections::VecDeque;
use std::hint::black_box;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::types::*;

/// The slots that the low bits of a predefined handle can name.
const PREDEFINED: usize = 0x1000;

/// A freed slot waits behind this many others, which stretches the time until its generation wraps.
const QUARANTINE: usize = 64;

/// How many new objects a table sees to have memory for at a time, and a generous size for one.
const BATCH: usize = 1024;
const OBJECT_BYTES: usize = 4096;

/// Marks on a slot's handle. For the first, see [`Table::seal`].
const SEALED: usize = 1 << 63;
const FREED: usize = 1 << 62;

/// The error for using a handle that names no object.
#[cold]
#[inline(never)]
pub fn invalid<H: Handle>(handle: H) -> Error {
    let (noun, bits) = (H::NOUN, handle.bits());
    if H::KIND == MPI_Comm::KIND
        && let Err(not_running) = crate::library::world()
    {
        not_running
    } else if [MPI_COMM_WORLD.bits(), MPI_COMM_SELF.bits()].contains(&bits) && H::KIND == MPI_Comm::KIND {
        Error::new(
            H::CLASS,
            format_args!("the predefined communicators exist only from MPI_Init to MPI_Finalize"),
        )
    } else if handle == H::NULL {
        Error::new(H::CLASS, format_args!("the {noun} is {}", H::NULL_NAME))
    } else {
        Error::new(H::CLASS, format_args!("{noun} {bits:#x} is not valid: it was freed or never created"))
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
pub struct Table<T, H, const SLOTS: usize = 0x1_0000> {
    slots: [Slot<T>; SLOTS],
    /// For each slot, one for its handle and one for each [`Hold`]. The last to go empties it. They lie apart
    /// from the slots, which every send reads.
    users: [AtomicU32; SLOTS],
    /// How many slots past the predefined ones have ever been used. Written under the lock of `freed`.
    used: AtomicUsize,
    /// The next handles of freed slots.
    freed: Mutex<Option<Box<Freed>>>,
    kind: PhantomData<H>,
}

/// Boxed and optional in a table, as even an empty queue is not all zeros.
#[derive(Default)]
struct Freed(VecDeque<usize>);

/// Keeps an object in its slot, even if another thread frees the handle.
pub struct Hold<'a, T: Send + Sync, H: Handle, const SLOTS: usize>(&'a Table<T, H, SLOTS>, usize);

impl<T: Send + Sync, H: Handle, const SLOTS: usize> Drop for Hold<'_, T, H, SLOTS> {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

impl<T: Send + Sync, H: Handle, const SLOTS: usize> Table<T, H, SLOTS> {
    pub const fn new() -> Self {
        let slots = [const { Slot { handle: AtomicUsize::new(0), object: AtomicPtr::new(std::ptr::null_mut()) } };
            SLOTS];
        let users = [const { AtomicU32::new(0) }; SLOTS];
        Self { slots, users, used: AtomicUsize::new(0), freed: Mutex::new(None), kind: PhantomData }
    }

    #[inline(always)]
    fn look_up(&self, handle: H, mask: usize) -> Option<*const T> {
        let slot = &self.slots[handle.bits() % SLOTS];
        let object = slot.object.load(Acquire);
        (!object.is_null() && slot.handle.load(Relaxed) & mask == handle.bits())
            .then_some(object.wrapping_byte_add(Slot::<T>::COUNTS))
    }

    /// The object. A call that may wait has a [`Hold`] on it.
    #[inline(always)]
    pub unsafe fn get(&self, handle: H) -> Result<&T> {
        Ok(&*self.look_up(handle, !SEALED).ok_or_else(|| invalid(handle))?)
    }

    /// As [`Table::get`], with no error to build, and `None` once the table is sealed.
    #[inline(always)]
    pub unsafe fn find(&self, handle: H) -> Option<&T> {
        Some(&*self.look_up(handle, usize::MAX)?)
    }

    /// As [`Table::get`], and an error once the table is sealed.
    #[inline(always)]
    pub unsafe fn get_unsealed(&self, handle: H) -> Result<&T> {
        self.find(handle).ok_or_else(|| invalid(handle))
    }

    /// Makes [`Table::find`] fail for every object. It takes no lock, so it is safe after a `fork`.
    pub fn seal(&self) {
        for slot in &self.slots[..PREDEFINED + self.used.load(Relaxed)] {
            if !slot.object.load(Relaxed).is_null() {
                slot.handle.fetch_or(SEALED, Relaxed);
            }
        }
    }

    /// Holds whatever is in the handle's slot, unless the handle is predefined. Look the object up after this.
    #[inline(always)]
    pub fn hold(&self, handle: H) -> Option<Hold<'_, T, H, SLOTS>> {
        if !handle.is_made() {
            return None;
        }
        let index = handle.bits() % SLOTS;
        self.users[index].fetch_update(Acquire, Relaxed, |users| (users > 0).then_some(users + 1)).ok()?;
        Some(Hold(self, index))
    }

    #[inline(never)]
    fn release(&self, index: usize) {
        if self.users[index].fetch_sub(1, AcqRel) == 1 {
            let slot = &self.slots[index];
            let object = slot.object.swap(std::ptr::null_mut(), Relaxed);
            self.vacate(slot.handle.load(Relaxed));
            // SAFETY: `insert_at` left this reference in the slot, and only its last user comes here.
            drop(unsafe { Arc::from_raw(object.wrapping_byte_add(Slot::<T>::COUNTS)) });
        }
    }

    /// The object, kept alive even if the handle is freed.
    pub unsafe fn share(&self, handle: H) -> Result<Arc<T>> {
        let _held = self.hold(handle);
        let object = self.look_up(handle, !SEALED).ok_or_else(|| invalid(handle))?;
        Arc::increment_strong_count(object);
        Ok(Arc::from_raw(object))
    }

    pub fn insert(&self, object: T) -> Result<H> {
        self.insert_with(|_| Ok(object))
    }

    /// Makes the object only once it is certain of a handle.
    pub fn insert_with(&self, make: impl FnOnce(H) -> Result<T>) -> Result<H> {
        let handle = H::from_bits(self.vacancy()?);
        self.insert_at(handle, make(handle).inspect_err(|_| self.vacate(handle.bits()))?);
        Ok(handle)
    }

    fn vacate(&self, handle: usize) {
        if handle % SLOTS >= PREDEFINED {
            let next = H::KIND | ((handle + SLOTS) % (1 << KIND_SHIFT));
            lock(&self.freed).get_or_insert_default().0.push_back(next);
        }
    }

    fn vacancy(&self) -> Result<usize> {
        let (mut freed, noun) = (lock(&self.freed), H::NOUN);
        let (freed, used) = (&mut freed.get_or_insert_default().0, self.used.load(Relaxed));
        if freed.len() > QUARANTINE || PREDEFINED + used == SLOTS {
            let Some(handle) = freed.pop_front() else {
                bail!(
                    MPI_ERR_NO_MEM,
                    "the limit of {used} {noun} handles is reached; free those no longer needed"
                );
            };
            return Ok(handle);
        }
        // An object's own allocations cannot fail softly, so the table sees that memory is left for the next ones.
        if used % BATCH == BATCH - 1
            && black_box(&mut Vec::<u8>::new()).try_reserve(BATCH * OBJECT_BYTES).is_err()
        {
            bail!(MPI_ERR_NO_MEM, "there is no memory for more than {used} {noun} handles");
        }
        self.used.store(used + 1, Relaxed);
        Ok(H::KIND | (PREDEFINED + used))
    }

    /// Fills a vacant slot, such as that of a predefined handle.
    pub fn insert_at(&self, handle: H, object: T) {
        let (index, object) = (handle.bits() % SLOTS, Arc::into_raw(Arc::new(object)));
        self.slots[index].handle.store(handle.bits(), Relaxed);
        self.slots[index].object.store(object.wrapping_byte_sub(Slot::<T>::COUNTS).cast_mut(), Release);
        self.users[index].store(1, Release);
    }

    /// Frees the handle.
    pub unsafe fn remove(&self, handle: H) -> Result<Arc<T>> {
        let (object, index) = (self.share(handle)?, handle.bits() % SLOTS);
        let free = |current| (current & !SEALED == handle.bits()).then_some(current | FREED);
        self.slots[index].handle.fetch_update(Relaxed, Relaxed, free).map_err(|_| invalid(handle))?;
        self.release(index);
        Ok(object)
    }
}
