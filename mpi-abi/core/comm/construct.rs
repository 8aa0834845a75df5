//! Communicators made from others.

use super::comm_free;
use crate::abi::*;
use crate::object::comm::communicating;
use crate::object::{group, info, request};

pub unsafe fn comm_dup(handle: MPI_Comm, new: Pointer<MPI_Comm>) -> Result {
    let (comm, new) = (communicating(handle)?, new.check()?);
    comm.adopt(Some(comm.dup(call!("MPI_Comm_dup"))?), new)?;
    comm.attributes
        .copy_to(handle, &communicating(new.get()?)?.attributes)
        .inspect_err(|_| drop(comm_free(new)))
}

pub unsafe fn comm_dup_with_info(comm: MPI_Comm, info: MPI_Info, new: Pointer<MPI_Comm>) -> Result {
    info::hints(info)?;
    comm_dup(comm, new)
}

pub unsafe fn comm_idup(handle: MPI_Comm, new: Pointer<MPI_Comm>, request: Pointer<MPI_Request>) -> Result {
    let (comm, new, request) = (communicating(handle)?, new.check()?, request.check()?);
    let offspring = comm.offspring()?;
    new.set(offspring.handle)?;
    let copied = comm.attributes.copy_to(handle, &offspring.attributes);
    let started = copied.map(|()| comm.idup(|made| offspring.complete(made)));
    request.set(request::plain(started.inspect_err(|_| drop(comm_free(new)))?, handle))
}

pub unsafe fn comm_idup_with_info(
    comm: MPI_Comm,
    info: MPI_Info,
    new: Pointer<MPI_Comm>,
    request: Pointer<MPI_Request>,
) -> Result {
    info::hints(info)?;
    comm_idup(comm, new, request)
}

pub unsafe fn comm_split(comm: MPI_Comm, color: c_int, key: c_int, new: Pointer<MPI_Comm>) -> Result {
    let comm = communicating(comm)?;
    // A rank with a bad color still takes part, so that the others do not wait for it.
    comm.adopt(comm.split((color >= 0).then_some(color), key, call!("MPI_Comm_split"))?, new)?;
    if color < 0 && color != MPI_UNDEFINED {
        bail!(MPI_ERR_ARG, "color is {color}, but must be MPI_UNDEFINED or not negative");
    }
    Ok(())
}

pub unsafe fn comm_create(comm: MPI_Comm, group: MPI_Group, new: Pointer<MPI_Comm>) -> Result {
    let comm = communicating(comm)?;
    let made = comm.create(group::get(group)?, call!("MPI_Comm_create"));
    comm.adopt(made.map_err(|error| Error::from(error).refined(MPI_ERR_GROUP))?, new)
}

pub unsafe fn comm_create_group(
    comm: MPI_Comm,
    group: MPI_Group,
    tag: c_int,
    new: Pointer<MPI_Comm>,
) -> Result {
    let comm = communicating(comm)?.intra()?;
    comm.check_dest(MPI_PROC_NULL, tag, "tag")?;
    let made = comm.create_group(group::get(group)?, tag, call!("MPI_Comm_create_group"));
    comm.adopt(made.map_err(|error| Error::from(error).refined(MPI_ERR_GROUP))?, new)
}

pub unsafe fn intercomm_create(
    comm: MPI_Comm,
    leader: c_int,
    bridge: MPI_Comm,
    remote_leader: c_int,
    tag: c_int,
    new: Pointer<MPI_Comm>,
) -> Result {
    let comm = communicating(comm)?.intra()?;
    comm.check_rank(MPI_ERR_RANK, "local_leader", leader)?;
    let bridge = if comm.rank() == leader { Some((&**communicating(bridge)?, remote_leader)) } else { None };
    comm.adopt(Some(comm.create_inter(leader, bridge, tag, call!("MPI_Intercomm_create"))?), new)
}

pub unsafe fn intercomm_merge(comm: MPI_Comm, high: c_int, new: Pointer<MPI_Comm>) -> Result {
    let comm = communicating(comm)?.inter()?;
    comm.adopt(Some(comm.merge(high != 0, call!("MPI_Intercomm_merge"))?), new)
}
