//! Handles and statuses to and from Fortran's.

use crate::abi::*;
pub use crate::integer_handle::{
    comm_fromint as comm_f2c, comm_toint as comm_c2f, errhandler_fromint as errhandler_f2c,
    errhandler_toint as errhandler_c2f, file_fromint as file_f2c, file_toint as file_c2f,
    group_fromint as group_f2c, group_toint as group_c2f, info_fromint as info_f2c, info_toint as info_c2f,
    message_fromint as message_f2c, message_toint as message_c2f, op_fromint as op_f2c, op_toint as op_c2f,
    request_fromint as request_f2c, request_toint as request_c2f, session_fromint as session_f2c,
    session_toint as session_c2f, type_fromint as type_f2c, type_toint as type_c2f, win_fromint as win_f2c,
    win_toint as win_c2f,
};

/// A status is laid out alike in C and in both of Fortran's forms.
pub unsafe fn status_c2f<From: Copy, To: Copy>(from: Pointer<From>, to: Pointer<To>) -> Result {
    std::ptr::copy(from.check()?.raw.cast::<Status>(), to.check()?.raw.cast(), 1);
    Ok(())
}

pub use {
    status_c2f as status_c2f08, status_c2f as status_f2c, status_c2f as status_f2f08,
    status_c2f as status_f082c, status_c2f as status_f082f,
};
