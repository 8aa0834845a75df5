//! Attributes that programs cache on communicators and datatypes, and their keys.

use std::mem::transmute;
use std::sync::{Arc, Mutex};

use crate::abi::*;
use crate::lock;

/// An attribute's value. One that Fortran set is an integer, of which C is given the address.
#[derive(Clone)]
pub enum Value {
    Address(usize),
    Integer(Arc<isize>),
    /// From the calls of MPI 1.
    Narrow(Arc<c_int>),
}

impl Value {
    /// As C sees it.
    fn address(&self) -> usize {
        match self {
            Self::Address(address) => *address,
            Self::Integer(integer) => Arc::as_ptr(integer) as usize,
            Self::Narrow(integer) => Arc::as_ptr(integer) as usize,
        }
    }

    /// As Fortran sees it.
    pub fn integer(&self) -> isize {
        match self {
            Self::Address(address) => *address as isize,
            Self::Integer(integer) => **integer,
            Self::Narrow(integer) => **integer as isize,
        }
    }
}

impl From<*mut u8> for Value {
    fn from(pointer: *mut u8) -> Self {
        Self::Address(pointer as usize)
    }
}

impl From<isize> for Value {
    fn from(integer: isize) -> Self {
        Self::Integer(integer.into())
    }
}

impl From<c_int> for Value {
    fn from(integer: c_int) -> Self {
        Self::Narrow(integer.into())
    }
}

/// A key's callbacks, in the language that made it. Each gives an error code. `owner` is the bits of a handle.
pub trait Callbacks: Send + Sync + 'static {
    /// Also gives the value for a duplicate, if that is to have one.
    unsafe fn copy(&self, owner: usize, key: c_int, value: &Value) -> (c_int, Option<Value>);
    unsafe fn delete(&self, owner: usize, key: c_int, value: &Value) -> c_int;
}

/// Addresses stand for the program's `void *` values, which the library never follows.
type Copy = unsafe extern "C" fn(usize, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type Delete = unsafe extern "C" fn(usize, c_int, usize, usize) -> c_int;

enum OnDuplicate {
    Drop,
    Keep,
    Call(Copy),
}

/// The callbacks of a key from C.
struct Functions {
    on_duplicate: OnDuplicate,
    delete: Option<Delete>,
    state: usize,
}

impl Callbacks for Functions {
    unsafe fn copy(&self, owner: usize, key: c_int, value: &Value) -> (c_int, Option<Value>) {
        let (mut copy, mut keep) = (value.address(), 0);
        let code = match self.on_duplicate {
            OnDuplicate::Drop => return (MPI_SUCCESS, None),
            OnDuplicate::Keep => return (MPI_SUCCESS, Some(value.clone())),
            OnDuplicate::Call(call) => call(owner, key, self.state, value.address(), &mut copy, &mut keep),
        };
        // The address of Fortran's integer must not outlive it.
        let copy = if copy == value.address() { value.clone() } else { Value::Address(copy) };
        (code, (keep != 0).then_some(copy))
    }

    unsafe fn delete(&self, owner: usize, key: c_int, value: &Value) -> c_int {
        self.delete.map_or(MPI_SUCCESS, |delete| delete(owner, key, value.address(), self.state))
    }
}

struct Key {
    /// The kind of handle that the key is for.
    kind: usize,
    callbacks: Box<dyn Callbacks>,
}

/// The keys of the attributes that every communicator has.
pub const PREDEFINED_KEYS: [c_int; 7] =
    [MPI_TAG_UB, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_LASTUSEDCODE, MPI_APPNUM, MPI_UNIVERSE_SIZE];

static KEYS: Table<Key, Keyval> = Table::new();

#[derive(Clone)]
struct Attribute {
    number: c_int,
    key: Arc<Key>,
    value: Value,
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

    pub unsafe fn value<H: Handle>(&self, number: c_int) -> Result<Option<Value>> {
        Ok(self.find::<H>(number)?.map(|found| found.value))
    }

    /// The value for C.
    pub unsafe fn get<H: Handle>(&self, number: c_int) -> Result<Option<*mut u8>> {
        Ok(self.value::<H>(number)?.map(|value| value.address() as *mut u8))
    }

    pub unsafe fn set<H: Handle>(&self, owner: H, number: c_int, value: impl Into<Value>) -> Result {
        let key = key::<H>(number)?;
        self.delete(owner, number)?;
        lock(&self.0).push(Attribute { number, key, value: value.into() });
        Ok(())
    }

    pub unsafe fn delete<H: Handle>(&self, owner: H, number: c_int) -> Result {
        let Some(Attribute { key, value, .. }) = self.find::<H>(number)? else { return Ok(()) };
        callback_result(key.callbacks.delete(owner.bits(), number, &value), "delete", number)?;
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
            let (code, copy) = key.callbacks.copy(owner.bits(), number, &value);
            callback_result(code, "copy", number)?;
            lock(&duplicate.0).extend(copy.map(|value| Attribute { number, key, value }));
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
    insert_key(kind, Functions { on_duplicate, delete, state: state as usize }, number)
}

pub fn insert_key(kind: usize, callbacks: impl Callbacks, number: Pointer<c_int>) -> Result {
    number.check()?.set(KEYS.insert(Key { kind, callbacks: Box::new(callbacks) })?.to_int())
}

pub unsafe fn free_key<H: Handle>(number: Pointer<c_int>) -> Result {
    key::<H>(number.get()?)?;
    KEYS.remove(Keyval::from_int(number.get()?))?;
    number.set(MPI_KEYVAL_INVALID)
}
