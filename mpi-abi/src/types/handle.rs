//! The handle types of `mpi.h`.

/// A C handle. `KIND` is the value of its null handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle<const KIND: usize>(pub usize);

#[allow(non_camel_case_types, reason = "the names of mpi.h")]
pub mod kinds {
    use super::Handle;

    pub type MPI_Op = Handle<0x20>;
    pub type MPI_Comm = Handle<0x100>;
    pub type MPI_Group = Handle<0x108>;
    pub type MPI_Win = Handle<0x110>;
    pub type MPI_File = Handle<0x118>;
    pub type MPI_Session = Handle<0x120>;
    pub type MPI_Message = Handle<0x128>;
    pub type MPI_Info = Handle<0x130>;
    pub type MPI_Errhandler = Handle<0x140>;
    pub type MPI_Request = Handle<0x180>;
    pub type MPI_Datatype = Handle<0x200>;
}

impl<const KIND: usize> Handle<KIND> {
    pub const NULL: Self = Self(KIND);

    pub const fn new(value: usize) -> Self {
        Self(value)
    }
}
