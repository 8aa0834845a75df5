//! Attributes that programs cache on communicators and datatypes, and their keys.

use std::mem::transmute;
use std::sync::{Arc, Mutex};

use crate::abi::*;
use crate::lock;

/// Addresses stand for the program's `void *` values, which the library never follows.
type Copy = unsafe extern "C" fn(usize, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type Delete = unsafe extern "C" fn(usize, c_int, usize, usize) -> c_int;

enum OnDuplicate {
    Drop,
    Keep,
    Call(Copy),
}

struct Key {
    /// The kind of handle that the key is for.
    kind: usize,
    on_duplicate: OnDuplicate,
    delete: Option<Delete>,
    state: usize,
}

/// The keys of the attributes that every communicator has.
pub const PREDEFINED_KEYS: [c_int; 7] =
    [MPI_TAG_UB, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_LASTUSEDCODE, MPI_APPNUM, MPI_UNIVERSE_SIZE];

static KEYS: Table<Key, Keyval> = Table::new();

#[derive(Clone)]
struct Attribute {
    number: c_int,
    key: Arc<Key>,
    value: usize,
}

/// One object's attributes, oldest first. Callbacks may call the library, so they run without the lock.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<Attribute>>);

fn callback_result(code: c_int, which: &str, number: c_int) -> Result {
    if code != MPI_SUCCESS {
        bail!(code, "the {which} callback of keyval {number} failed");
    }
    Ok(())
}

unsafe fn key<H: Handle>(number: c_int) -> Result<Arc<Key>> {
    if PREDEFINED_KEYS.contains(&number) {
        bail!(MPI_ERR_KEYVAL, "keyval {number} is predefined, and can only be read from a communicator");
    }
    let key = KEYS.share(Keyval::from_int(number))?;
    if key.kind != H::KIND {
        bail!(MPI_ERR_KEYVAL, "keyval {number} was created for another kind of object");
    }
    Ok(key)
}

impl Attributes {
    /// An attribute outlives the handle of its key, so the key is looked up only if there is none.
    unsafe fn find<H: Handle>(&self, number: c_int) -> Result<Option<Attribute>> {
        let found = lock(&self.0).iter().find(|attribute| attribute.number == number).cloned();
        if found.is_none() {
            key::<H>(number)?;
        }
        Ok(found)
    }

    pub unsafe fn get<H: Handle>(&self, number: c_int) -> Result<Option<*mut u8>> {
        Ok(self.find::<H>(number)?.map(|found| found.value as *mut u8))
    }

    pub unsafe fn set<H: Handle>(&self, owner: H, number: c_int, value: *mut u8) -> Result {
        let key = key::<H>(number)?;
        self.delete(owner, number)?;
        lock(&self.0).push(Attribute { number, key, value: value as usize });
        Ok(())
    }

    pub unsafe fn delete<H: Handle>(&self, owner: H, number: c_int) -> Result {
        let Some(Attribute { key, value, .. }) = self.find::<H>(number)? else { return Ok(()) };
        if let Some(delete) = key.delete {
            callback_result(delete(owner.bits(), number, value, key.state), "delete", number)?;
        }
        lock(&self.0).retain(|attribute| attribute.number != number);
        Ok(())
    }

    /// Deletes all, newest first.
    pub unsafe fn clear<H: Handle>(&self, owner: H) -> Result {
        let newest = || lock(&self.0).last().map(|attribute| attribute.number);
        while let Some(number) = newest() {
            self.delete(owner, number)?;
        }
        Ok(())
    }

    /// Gives `duplicate` the attributes whose keys ask for it.
    pub unsafe fn copy_to<H: Handle>(&self, owner: H, duplicate: &Self) -> Result {
        let attributes = lock(&self.0).clone();
        for Attribute { number, key, value } in attributes {
            let (mut copy, mut keep) = (value, 0);
            match key.on_duplicate {
                OnDuplicate::Drop => {}
                OnDuplicate::Keep => keep = 1,
                OnDuplicate::Call(callback) => {
                    callback_result(
                        callback(owner.bits(), number, key.state, value, &mut copy, &mut keep),
                        "copy",
                        number,
                    )?;
                }
            }
            if keep != 0 {
                lock(&duplicate.0).push(Attribute { number, key, value: copy });
            }
        }
        Ok(())
    }
}

pub unsafe fn create_key(
    kind: usize,
    copy: *const (),
    delete: *const (),
    number: Pointer<c_int>,
    state: *mut u8,
) -> Result {
    let on_duplicate = match copy.addr() {
        0 => OnDuplicate::Drop,
        1 => OnDuplicate::Keep,
        _ => OnDuplicate::Call(transmute::<*const (), Copy>(copy)),
    };
    let delete = transmute::<*const (), Option<Delete>>(delete);
    number.check()?.set(KEYS.insert(Key { kind, on_duplicate, delete, state: state as usize })?.to_int())
}

pub unsafe fn free_key<H: Handle>(number: Pointer<c_int>) -> Result {
    key::<H>(number.get()?)?;
    KEYS.remove(Keyval::from_int(number.get()?))?;
    number.set(MPI_KEYVAL_INVALID)
}
