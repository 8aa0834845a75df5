//! The collectives that combine data.

use rankwire_runtime::{Collective, Combine, Kind};

use super::form::{Form, forms};
use super::role::{Role, check_apart, unless_in_place};
use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::datatype;
use crate::object::op::Reducer;
use crate::object::region::Region;

/// The operand of `given` items, unless it is in place, and the result of `wanted` items.
#[inline(always)]
unsafe fn regions(
    comm: &Communicator,
    (sendbuf, given): (*mut u8, Number),
    (recvbuf, wanted): (*mut u8, Number),
    datatype: MPI_Datatype,
) -> Result<[Option<Region>; 2]> {
    let send = unless_in_place(comm, sendbuf, given, datatype)?;
    let recv = Region::new(recvbuf, if send.is_some() { wanted } else { given }, datatype)?;
    check_apart(send, recv, "sendbuf")?;
    Ok([send, Some(recv)])
}

#[inline(always)]
unsafe fn reducer(op: MPI_Op, datatype: MPI_Datatype, count: Number) -> Result<Option<Reducer>> {
    Reducer::new(op, datatype, count.count()?).map(Some)
}

forms!(reduce "MPI_Reduce", ireduce "MPI_Ireduce", reduce_init(
    sendbuf: *mut u8, recvbuf: *mut u8, count: Number, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
) |comm, form| {
    let role = Role::of(comm, root)?;
    let regions = match role {
        Role { root: true, member: true } => regions(comm, (sendbuf, count), (recvbuf, count), datatype)?,
        Role { root: true, member: false } => [None, Some(Region::new(recvbuf, count, datatype)?)],
        Role { root: false, .. } => [role.share(sendbuf, count, datatype)?, None],
    };
    // A rank outside the group that reduces applies no operation, whichever it names.
    let reducer = match role {
        Role { member: true, .. } => reducer(op, datatype, count)?,
        Role { root: true, .. } => Some(Reducer::idle(datatype, count.count()?)?),
        Role { .. } => None,
    };
    form.between(comm, Collective::rooted(Kind::Reduce, root), regions, reducer)
});

forms!(allreduce "MPI_Allreduce", iallreduce "MPI_Iallreduce", allreduce_init(
    sendbuf: *mut u8, recvbuf: *mut u8, count: Number, datatype: MPI_Datatype, op: MPI_Op,
) |comm, form| {
    let regions = regions(comm, (sendbuf, count), (recvbuf, count), datatype)?;
    form.between(comm, Collective::new(Kind::Allreduce), regions, reducer(op, datatype, count)?)
});

forms!(scan "MPI_Scan", iscan "MPI_Iscan", scan_init(
    sendbuf: *mut u8, recvbuf: *mut u8, count: Number, datatype: MPI_Datatype, op: MPI_Op,
) |comm, form| {
    let regions = regions(comm.intra()?, (sendbuf, count), (recvbuf, count), datatype)?;
    form.between(comm, Collective::new(Kind::Scan), regions, reducer(op, datatype, count)?)
});

forms!(exscan "MPI_Exscan", iexscan "MPI_Iexscan", exscan_init(
    sendbuf: *mut u8, recvbuf: *mut u8, count: Number, datatype: MPI_Datatype, op: MPI_Op,
) |comm, form| {
    let regions = match comm.intra()?.rank() {
        0 if sendbuf != MPI_IN_PLACE && sendbuf != recvbuf => [Some(Region::new(sendbuf, count, datatype)?), None],
        _ => regions(comm, (sendbuf, count), (recvbuf, count), datatype)?,
    };
    form.between(comm, Collective::new(Kind::Exscan), regions, reducer(op, datatype, count)?)
});

forms!(reduce_scatter_block "MPI_Reduce_scatter_block", ireduce_scatter_block "MPI_Ireduce_scatter_block",
    reduce_scatter_block_init(
    sendbuf: *mut u8, recvbuf: *mut u8, count: Number, datatype: MPI_Datatype, op: MPI_Op,
) |comm, form| {
    let total = Number { value: (count.count()? as i64).saturating_mul(comm.size().into()), ..count };
    let regions = regions(comm, (sendbuf, total), (recvbuf, count), datatype)?;
    form.between(comm, Collective::new(Kind::ReduceScatterBlock), regions, reducer(op, datatype, total)?)
});

forms!(reduce_scatter "MPI_Reduce_scatter", ireduce_scatter "MPI_Ireduce_scatter", reduce_scatter_init(
    sendbuf: *mut u8, recvbuf: *mut u8, counts: Pointer<impl Integer>, datatype: MPI_Datatype,
    op: MPI_Op,
) |comm, form| {
    let counts = counts.numbers(comm.size() as usize)?;
    let own = counts[comm.rank() as usize];
    let total = Number { value: counts.iter().fold(0, |total, count| count.value.saturating_add(total)), ..own };
    let size = datatype::for_count(datatype, total.value as usize)?.size();
    let lens = &counts.iter().map(|count| Ok(count.count()?.saturating_mul(size))).collect::<Result<Vec<_>>>()?;
    let regions = regions(comm, (sendbuf, total), (recvbuf, own), datatype)?;
    let collective = Collective { lens, ..Collective::new(Kind::ReduceScatter) };
    form.between(comm, collective, regions, reducer(op, datatype, total)?)
});

pub unsafe fn reduce_local(
    input: *mut u8,
    inout: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
) -> Result {
    let (from, to) = (Region::new(input, count, datatype)?, Region::new(inout, count, datatype)?);
    if from.begins_as(to) {
        bail!(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same");
    }
    let reducer = Reducer::new(op, datatype, count.count()?)?;
    if let (Some(from), Some(to)) = (from.contiguous(), to.contiguous()) {
        reducer.combine(&*from, &mut *to);
    } else {
        let mut result = to.to_vec()?;
        reducer.combine(&from.to_vec()?, &mut result);
        to.unpack_from(&result);
    }
    Ok(())
}
