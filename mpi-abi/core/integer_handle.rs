//! Handles as integers, which every handle is small enough to be.

use crate::abi::*;

macro_rules! unchanged {
    ($($to:ident $from:ident $Handle:ident,)*) => {$(
        pub fn $to(handle: $Handle) -> c_int {
            handle.to_int()
        }

        pub fn $from(value: c_int) -> $Handle {
            $Handle::from_int(value)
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
    request_toint request_fromint MPI_Request,
    session_toint session_fromint MPI_Session,
    type_toint type_fromint MPI_Datatype,
    win_toint win_fromint MPI_Win,
}
