//! The handle types of `mpi.h`.
//!
//! A valid handle has 32 bits, whatever type C keeps it in, and so is also its own Fortran integer.
//!
//! | top bits | the rest | what it names |
//! | --- | --- | --- |
//! | `11` | generation, slot | a request of the runtime |
//! | `101` | kind, generation, slot | an object in a table |
//! | others | | a face's predefined handles |

#![allow(non_camel_case_types, reason = "the names of mpi.h")]

use std::ffi::c_int;

use super::constants::*;
use crate::face::RawHandle;

/// The bits below the kind, in the handle of an object in a table.
pub const KIND_SHIFT: u32 = 25;

/// One kind of handle.
pub trait Handle: Copy + Eq {
    const NULL: Self;
    /// The top bits of the handles of the objects that programs make.
    const KIND: usize;
    /// For errors: their class, what the object is called, and the name of the null handle.
    const CLASS: c_int;
    const NOUN: &str;
    const NULL_NAME: &str;

    fn bits(self) -> usize;
    fn from_bits(bits: usize) -> Self;

    fn to_int(self) -> c_int {
        self.bits() as c_int
    }

    fn from_int(value: c_int) -> Self {
        Self::from_bits(value as u32 as usize)
    }

    /// Whether it has the form of a handle that a table gave out.
    #[inline(always)]
    fn is_made(self) -> bool {
        self.bits() >> KIND_SHIFT == Self::KIND >> KIND_SHIFT
    }
}

macro_rules! handles {
    ($($kind:literal $Name:ident($Raw:ty) $null:ident $class:ident $noun:literal,)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $Name(pub $Raw);

        impl Handle for $Name {
            const NULL: Self = $null;
            const KIND: usize = 0b101 << 29 | $kind << KIND_SHIFT;
            const CLASS: c_int = $class;
            const NOUN: &str = $noun;
            const NULL_NAME: &str = stringify!($null);

            #[inline(always)]
            fn bits(self) -> usize {
                self.0 as _
            }

            #[inline(always)]
            fn from_bits(bits: usize) -> Self {
                Self(bits as _)
            }
        }
    )*};
}
handles! {
    0 MPI_Comm(RawHandle) MPI_COMM_NULL MPI_ERR_COMM "communicator",
    1 MPI_Datatype(RawHandle) MPI_DATATYPE_NULL MPI_ERR_TYPE "datatype",
    2 MPI_Errhandler(RawHandle) MPI_ERRHANDLER_NULL MPI_ERR_ERRHANDLER "error handler",
    3 MPI_File(usize) MPI_FILE_NULL MPI_ERR_FILE "file",
    4 MPI_Group(RawHandle) MPI_GROUP_NULL MPI_ERR_GROUP "group",
    5 MPI_Info(RawHandle) MPI_INFO_NULL MPI_ERR_INFO "info",
    6 MPI_Message(RawHandle) MPI_MESSAGE_NULL MPI_ERR_REQUEST "message",
    7 MPI_Op(RawHandle) MPI_OP_NULL MPI_ERR_OP "operation",
    8 MPI_Request(RawHandle) MPI_REQUEST_NULL MPI_ERR_REQUEST "request",
    9 MPI_Session(RawHandle) MPI_SESSION_NULL MPI_ERR_SESSION "session",
    10 MPI_Win(RawHandle) MPI_WIN_NULL MPI_ERR_WIN "window",
    11 Keyval(u32) MPI_KEYVAL_INVALID MPI_ERR_KEYVAL "keyval",
}

/// C has keyvals as plain integers.
const MPI_KEYVAL_INVALID: Keyval = Keyval(super::constants::MPI_KEYVAL_INVALID as u32);

/// The handle of an object that has an error handler: a communicator, a window, a file or a session.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(pub u32);

macro_rules! owners {
    ($($Name:ident)*) => {$(
        impl From<$Name> for Owner {
            #[inline(always)]
            fn from(handle: $Name) -> Self {
                Self(handle.0 as _)
            }
        }
    )*};
}
owners!(MPI_Comm MPI_Win MPI_File MPI_Session);
