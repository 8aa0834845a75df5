//! A window's attributes.

use crate::abi::*;
use crate::object::attribute::{create_key, free_key};
use crate::object::window::WINDOWS;
use crate::types::argument::pointer_result;

pub unsafe fn win_create_keyval(
    copy: *const (),
    delete: *const (),
    number: Pointer<c_int>,
    state: *mut u8,
) -> Result {
    create_key(MPI_Win::KIND, copy, delete, number, state)
}

pub unsafe fn win_free_keyval(number: Pointer<c_int>) -> Result {
    free_key::<MPI_Win>(number)
}

pub unsafe fn win_set_attr(win: MPI_Win, number: c_int, value: *mut u8) -> Result {
    WINDOWS.get(win)?.attributes.set(win, number, value)
}

pub unsafe fn win_get_attr(win: MPI_Win, number: c_int, value: *mut u8, flag: Pointer<c_int>) -> Result {
    static MODEL: c_int = MPI_WIN_UNIFIED;
    let win = WINDOWS.get(win)?;
    let found = match number {
        MPI_WIN_BASE => Some(win.window.own().base),
        MPI_WIN_SIZE => Some((&raw const win.size) as *mut u8),
        MPI_WIN_DISP_UNIT => Some((&raw const win.unit) as *mut u8),
        MPI_WIN_CREATE_FLAVOR => Some((&raw const win.flavor) as *mut u8),
        MPI_WIN_MODEL => Some((&raw const MODEL) as *mut u8),
        _ => win.attributes.get::<MPI_Win>(number)?,
    };
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |found| pointer_result(value, "attribute_val")?.set(found))
}

pub unsafe fn win_delete_attr(win: MPI_Win, number: c_int) -> Result {
    WINDOWS.get(win)?.attributes.delete(win, number)
}
