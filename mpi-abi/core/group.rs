//! The calls on groups.

use rankwire_runtime::ptl::PeerId;

use crate::abi::*;
use crate::library;
use crate::object::comm::COMMS;
use crate::object::group::{GROUPS, create_in, get, session_buffer, similarity};

unsafe fn list<'a, T: Copy>(n: c_int, items: Pointer<T>) -> Result<&'a [T]> {
    items.slice(Number::new(n, "n").size()?)
}

pub unsafe fn comm_group(comm: MPI_Comm, group: Pointer<MPI_Group>) -> Result {
    let comm = COMMS.get(comm)?;
    create_in(comm.buffer.session.clone(), comm.group(), group)
}

pub unsafe fn comm_remote_group(comm: MPI_Comm, group: Pointer<MPI_Group>) -> Result {
    let comm = COMMS.get(comm)?.inter()?;
    create_in(comm.buffer.session.clone(), comm.remote_group().unwrap_or_default(), group)
}

pub unsafe fn group_size(group: MPI_Group, size: Pointer<c_int>) -> Result {
    size.set(get(group)?.size())
}

pub unsafe fn group_rank(group: MPI_Group, rank: Pointer<c_int>) -> Result {
    let me = PeerId(library::inherited()?.facts().rank);
    rank.set(get(group)?.rank_of(me).unwrap_or(MPI_UNDEFINED))
}

pub unsafe fn group_translate_ranks(
    from: MPI_Group,
    n: c_int,
    ranks: Pointer<c_int>,
    to: MPI_Group,
    translated: Pointer<c_int>,
) -> Result {
    let given: Vec<c_int> = list(n, ranks)?.iter().map(|rank| rank_in(*rank)).collect();
    let found =
        get(from)?.translate(&given, get(to)?).map_err(|error| Error::from(error).about(ranks.name))?;
    translated.fill(found.into_iter().map(|rank| rank.map_or(MPI_UNDEFINED, rank_out)))
}

pub unsafe fn group_compare(a: MPI_Group, b: MPI_Group, result: Pointer<c_int>) -> Result {
    result.set(similarity(get(a)?.compare(get(b)?)))
}

macro_rules! set_operations {
    ($($name:ident $method:ident,)*) => {$(
        pub unsafe fn $name(a: MPI_Group, b: MPI_Group, new: Pointer<MPI_Group>) -> Result {
            create_in(session_buffer(a).or_else(|| session_buffer(b)), get(a)?.$method(get(b)?), new)
        }
    )*};
}
set_operations! {
    group_union union,
    group_intersection intersection,
    group_difference difference,
}

macro_rules! selections {
    ($($name:ident $method:ident $Item:ty,)*) => {$(
        pub unsafe fn $name(group: MPI_Group, n: c_int, items: Pointer<$Item>, new: Pointer<MPI_Group>) -> Result {
            let selected = get(group)?.$method(list(n, items)?);
            create_in(session_buffer(group), selected.map_err(|error| Error::from(error).about(items.name))?, new)
        }
    )*};
}
selections! {
    group_incl include c_int,
    group_excl exclude c_int,
    group_range_incl include_ranges [c_int; 3],
    group_range_excl exclude_ranges [c_int; 3],
}

pub unsafe fn group_free(group: Pointer<MPI_Group>) -> Result {
    if group.get()? != MPI_GROUP_EMPTY {
        GROUPS.remove(group.get()?)?;
    }
    group.set(MPI_GROUP_NULL)
}
