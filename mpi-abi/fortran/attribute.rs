//! Attributes, whose values are integers in Fortran. Their type `N` is `c_int` in the calls of MPI 1.

use std::mem::transmute;

use super::argument::Argument;
use crate::abi::*;
use crate::entry_points as c;
use crate::error::enter;
use crate::object::attribute::{Attributes, Callbacks, PREDEFINED_KEYS, Value, insert_key};
use crate::object::comm::COMMS;
use crate::object::datatype;
use crate::object::window::WINDOWS;

/// What MPICH adds to a predefined key in Fortran.
const KEY_OFFSET: c_int = cfg!(face = "mpich") as c_int;

/// An object that has attributes.
pub trait Holder: Handle {
    const PREDEFINED: &[c_int];
    /// C's call, which knows the predefined attributes.
    const GET: unsafe extern "C-unwind" fn(Self, c_int, *mut u8, *mut c_int) -> c_int;

    unsafe fn attributes(self) -> Result<&'static Attributes>;
    fn owner(self) -> Owner;
}

impl Holder for MPI_Comm {
    const PREDEFINED: &[c_int] = &PREDEFINED_KEYS;
    const GET: unsafe extern "C-unwind" fn(Self, c_int, *mut u8, *mut c_int) -> c_int = c::Comm_get_attr;

    unsafe fn attributes(self) -> Result<&'static Attributes> {
        Ok(&COMMS.get(self)?.attributes)
    }

    fn owner(self) -> Owner {
        self.into()
    }
}

impl Holder for MPI_Datatype {
    const PREDEFINED: &[c_int] = &[];
    const GET: unsafe extern "C-unwind" fn(Self, c_int, *mut u8, *mut c_int) -> c_int = c::Type_get_attr;

    unsafe fn attributes(self) -> Result<&'static Attributes> {
        Ok(&datatype::get(self)?.attributes)
    }

    fn owner(self) -> Owner {
        MPI_COMM_NULL.into()
    }
}

impl Holder for MPI_Win {
    const PREDEFINED: &[c_int] =
        &[MPI_WIN_BASE, MPI_WIN_SIZE, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL];
    const GET: unsafe extern "C-unwind" fn(Self, c_int, *mut u8, *mut c_int) -> c_int = c::Win_get_attr;

    unsafe fn attributes(self) -> Result<&'static Attributes> {
        Ok(&WINDOWS.get(self)?.attributes)
    }

    fn owner(self) -> Owner {
        self.into()
    }
}

pub trait Width: Copy + Default + Send + Sync + Into<Value> + 'static {
    fn truncate(value: isize) -> Self;
}

impl Width for isize {
    fn truncate(value: isize) -> Self {
        value
    }
}

impl Width for c_int {
    fn truncate(value: isize) -> Self {
        value as Self
    }
}

pub unsafe fn set<H: Holder, N: Width>(
    call: &'static str,
    holder: Argument,
    key: Argument,
    value: Argument,
) -> c_int {
    let holder: H = holder.handle();
    enter(call, holder.owner(), || holder.attributes()?.set(holder, key.value(), value.value::<N>()))
}

pub unsafe fn get<H: Holder, N: Width>(
    call: &'static str,
    holder: Argument,
    key: Argument,
    value: Argument,
    flag: Argument,
) -> c_int {
    let (holder, key): (H, c_int) = (holder.handle(), key.value());
    if let Some(&key) = H::PREDEFINED.iter().find(|predefined| **predefined + KEY_OFFSET == key) {
        let mut found = Argument(std::ptr::null_mut());
        let code = H::GET(holder, key, (&raw mut found).cast(), flag.pointer());
        if code == MPI_SUCCESS && flag.value::<c_int>() != 0 {
            value.set(N::truncate(match key {
                MPI_WIN_BASE => found.0 as isize,
                MPI_WIN_SIZE => found.value(),
                _ => found.value::<c_int>() as isize,
            }));
        }
        return code;
    }
    enter(call, holder.owner(), || {
        let found = holder.attributes()?.value::<H>(key)?;
        flag.set(c_int::from(found.is_some()));
        found.inspect(|found| value.set(N::truncate(found.integer())));
        Ok(())
    })
}

type Duplicate<N> =
    unsafe extern "C" fn(&mut c_int, &mut c_int, &mut N, &mut N, &mut N, &mut c_int, &mut c_int);
type Delete<N> = unsafe extern "C" fn(&mut c_int, &mut c_int, &mut N, &mut N, &mut c_int);

/// The subroutines of a key.
struct Subroutines<N> {
    copy: Duplicate<N>,
    delete: Delete<N>,
    state: N,
}

impl<N: Width> Callbacks for Subroutines<N> {
    unsafe fn copy(&self, holder: usize, mut key: c_int, value: &Value) -> (c_int, Option<Value>) {
        let (mut holder, mut state, mut value) = (holder as c_int, self.state, N::truncate(value.integer()));
        let (mut copy, mut keep, mut code) = (N::default(), 0, MPI_SUCCESS);
        (self.copy)(&mut holder, &mut key, &mut state, &mut value, &mut copy, &mut keep, &mut code);
        (code, (keep != 0).then(|| copy.into()))
    }

    unsafe fn delete(&self, holder: usize, mut key: c_int, value: &Value) -> c_int {
        let (mut value, mut code) = (N::truncate(value.integer()), MPI_SUCCESS);
        (self.delete)(&mut (holder as c_int), &mut key, &mut value, &mut { self.state }, &mut code);
        code
    }
}

pub unsafe fn create_keyval<H: Holder, N: Width>(
    call: &'static str,
    copy: Argument,
    delete: Argument,
    key: Argument,
    state: Argument,
) -> c_int {
    key.set(MPI_KEYVAL_INVALID);
    enter(call, MPI_COMM_NULL.into(), || {
        let (copy, delete) =
            (transmute::<Argument, Duplicate<N>>(copy), transmute::<Argument, Delete<N>>(delete));
        insert_key(
            H::KIND,
            Subroutines { copy, delete, state: state.value() },
            Pointer::new(key.pointer(), "keyval"),
        )
    })
}
