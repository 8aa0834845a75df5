//! Questions about communicators, and their end.

pub mod cartesian;
pub mod construct;
pub mod graph;

use crate::abi::*;
use crate::object::comm::COMMS;
use crate::object::{group, info};
use crate::{library, lock};

pub unsafe fn comm_rank(comm: MPI_Comm, rank: Pointer<c_int>) -> Result {
    rank.set(COMMS.get(comm)?.rank())
}

pub unsafe fn comm_size(comm: MPI_Comm, size: Pointer<c_int>) -> Result {
    size.set(COMMS.get(comm)?.size())
}

pub unsafe fn comm_remote_size(comm: MPI_Comm, size: Pointer<c_int>) -> Result {
    size.set_exactly(COMMS.get(comm)?.inter()?.partners().size() as usize)
}

pub unsafe fn comm_test_inter(comm: MPI_Comm, flag: Pointer<c_int>) -> Result {
    flag.set(COMMS.get(comm)?.is_inter().into())
}

pub unsafe fn comm_compare(a: MPI_Comm, b: MPI_Comm, result: Pointer<c_int>) -> Result {
    result.set(group::similarity(COMMS.get(a)?.compare(COMMS.get(b)?)))
}

pub unsafe fn comm_set_name(comm: MPI_Comm, name: Pointer<c_char>) -> Result {
    *lock(&COMMS.get(comm)?.name) = name.text()?.to_vec();
    Ok(())
}

pub unsafe fn comm_get_name(comm: MPI_Comm, name: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    let text =
        if comm == MPI_COMM_NULL { "MPI_COMM_NULL".into() } else { lock(&COMMS.get(comm)?.name).clone() };
    len.set(name.set_text(&text, MPI_MAX_OBJECT_NAME)?)
}

/// No hint has an effect, and the standard lets those without one be dropped.
pub unsafe fn comm_set_info(comm: MPI_Comm, info: MPI_Info) -> Result {
    COMMS.get(comm).and(info::hints(info)).map(drop)
}

pub unsafe fn comm_get_info(comm: MPI_Comm, info: Pointer<MPI_Info>) -> Result {
    COMMS.get(comm)?;
    info::create(Vec::new(), info)
}

pub unsafe fn comm_free(pointer: Pointer<MPI_Comm>) -> Result {
    let handle = pointer.get()?;
    let comm = COMMS.get(handle)?;
    if library::Phase::Forked.is_now() {
        return pointer.set(MPI_COMM_NULL);
    }
    let cleared = if matches!(handle, MPI_COMM_WORLD | MPI_COMM_SELF) {
        Err(Error::new(MPI_ERR_COMM, format_args!("a predefined communicator cannot be freed")))
    } else {
        comm.attributes.clear(handle)
    };
    cleared.map_err(|error| error.on(handle))?;
    COMMS.remove(handle)?;
    pointer.set(MPI_COMM_NULL)
}
