//! Handles as integers. All but plain requests are small enough to be their own.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::abi::*;
use crate::lock;
use crate::object::request;

fn to_int<const KIND: usize>(handle: Handle<KIND>) -> c_int {
    handle.0 as c_int
}

fn from_int<const KIND: usize>(value: c_int) -> Handle<KIND> {
    Handle(value as u32 as usize)
}

macro_rules! unchanged {
    ($($to:ident $from:ident $Handle:ident,)*) => {$(
        pub fn $to(handle: $Handle) -> c_int {
            to_int(handle)
        }

        pub fn $from(value: c_int) -> $Handle {
            from_int(value)
        }
    )*};
}
unchanged! {
    comm_toint comm_fromint MPI_Comm,
    errhandler_toint errhandler_fromint MPI_Errhandler,
    file_toint file_fromint MPI_File,
    group_toint group_fromint MPI_Group,
    info_toint info_fromint MPI_Info,
    message_toint message_fromint MPI_Message,
    op_toint op_fromint MPI_Op,
    session_toint session_fromint MPI_Session,
    type_toint type_fromint MPI_Datatype,
    win_toint win_fromint MPI_Win,
}

/// The plain requests that were asked about, by their integer. That is negative, and made of the slot in the
/// low half of the handle: no two live requests share a slot, and the map grows no larger than the slots.
static PLAIN: Mutex<BTreeMap<c_int, MPI_Request>> = Mutex::new(BTreeMap::new());

pub fn request_toint(handle: MPI_Request) -> c_int {
    if request::as_plain(handle).is_none() {
        return to_int(handle);
    }
    let value = to_int(handle) | c_int::MIN;
    lock(&PLAIN).insert(value, handle);
    value
}

pub fn request_fromint(value: c_int) -> MPI_Request {
    if value >= 0 { from_int(value) } else { lock(&PLAIN).get(&value).copied().unwrap_or(Handle(0)) }
}
