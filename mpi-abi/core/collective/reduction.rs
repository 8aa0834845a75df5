//! The collectives that combine data.

use rankwire_runtime::{Call, Reduction, Threads};

use super::{Packed, Role, between, check_apart, unless_in_place};
use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::op::{self, Reducer};
use crate::object::region::Region;
use crate::object::{datatype, request};

#[inline(always)]
#[allow(clippy::type_complexity, reason = "a closure's type cannot have an alias")]
unsafe fn reduction(
    op: MPI_Op,
    datatype: MPI_Datatype,
    count: Number,
) -> Result<Reduction<impl Fn(&[u8], &mut [u8]) + Send + use<>>> {
    let reducer = Reducer::new(op, datatype, count.count()?)?;
    let (element, commutative) = (reducer.unit, reducer.commutative);
    Ok(Reduction {
        element,
        commutative,
        combine: move |input: &[u8], inout: &mut [u8]| reducer.apply(input, inout),
    })
}

/// The operand, unless it is in place, and the result.
#[inline(always)]
unsafe fn regions(
    comm: &Communicator,
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
) -> Result<(Option<Region>, Region)> {
    let (send, recv) =
        (unless_in_place(comm, sendbuf, count, datatype)?, Region::new(recvbuf, count, datatype)?);
    check_apart(send, recv, "sendbuf")?;
    Ok((send, recv))
}

pub unsafe fn reduce(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    root: c_int,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let role = Role::of(comm, root)?;
    let (send, recv) = match role {
        Role { root: true, member: true } => regions(comm, sendbuf, recvbuf, count, datatype)?,
        Role { root: true, member: false } => (Some(Region::EMPTY), Region::new(recvbuf, count, datatype)?),
        Role { root: false, .. } => (role.share(sendbuf, count, datatype)?, Region::EMPTY),
    };
    // A rank outside the group that reduces still takes its turn, whatever its other arguments are.
    let reduction = if role.member {
        reduction(op, datatype, count)?
    } else {
        reduction(MPI_BOR, MPI_BYTE, Number::new(0, ""))?
    };
    between(send, recv, |send, recv| {
        comm.collectives().reduce(send, recv, &reduction, root, call!("MPI_Reduce"))
    })
}

pub unsafe fn allreduce(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let ((send, recv), reduction) =
        (regions(comm, sendbuf, recvbuf, count, datatype)?, reduction(op, datatype, count)?);
    between(send, recv, |send, recv| {
        comm.collectives().allreduce(send, recv, &reduction, call!("MPI_Allreduce"))
    })
}

pub unsafe fn iallreduce(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
    request: Pointer<MPI_Request>,
) -> Result {
    let (comm, request) = (communicating(comm)?, request.check()?);
    let (send, recv) = regions(comm, sendbuf, recvbuf, count, datatype)?;
    let (operand, result) = (Packed::new(send.unwrap_or(recv), true)?, recv.buffer());
    let threads = if op::is_predefined(op) { Threads::Any } else { Threads::Program };
    let started = comm.collectives().iallreduce(
        operand.bytes(),
        threads,
        reduction(op, datatype, count)?,
        move |packed| result.write(0, packed),
    )?;
    request.set(request::plain(started, comm.handle))
}

pub unsafe fn scan(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?.intra()?;
    let ((send, recv), reduction) =
        (regions(comm, sendbuf, recvbuf, count, datatype)?, reduction(op, datatype, count)?);
    between(send, recv, |send, recv| comm.collectives().scan(send, recv, &reduction, call!("MPI_Scan")))
}

pub unsafe fn exscan(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?.intra()?;
    let (send, recv) = match comm.rank() {
        0 if sendbuf != MPI_IN_PLACE && sendbuf != recvbuf => {
            (Some(Region::new(sendbuf, count, datatype)?), Region::EMPTY)
        }
        _ => regions(comm, sendbuf, recvbuf, count, datatype)?,
    };
    let reduction = reduction(op, datatype, count)?;
    between(send, recv, |send, recv| comm.collectives().exscan(send, recv, &reduction, call!("MPI_Exscan")))
}

unsafe fn reduce_and_scatter(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    counts: &[Number],
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: &Communicator,
    call: &Call,
) -> Result {
    let own = counts[comm.rank() as usize];
    let total =
        Number { value: counts.iter().fold(0, |total, count| count.value.saturating_add(total)), ..own };
    let size = datatype::for_count(datatype, total.value as usize)?.size();
    let lens =
        counts.iter().map(|count| Ok(count.count()?.saturating_mul(size))).collect::<Result<Vec<_>>>()?;
    let send = unless_in_place(comm, sendbuf, total, datatype)?;
    let (recv, reduction) =
        (Region::new(recvbuf, send.map_or(total, |_| own), datatype)?, reduction(op, datatype, total)?);
    check_apart(send, recv, "sendbuf")?;
    between(send, recv, |send, recv| comm.collectives().reduce_scatter(send, recv, &lens, &reduction, call))
}

pub unsafe fn reduce_scatter(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    counts: Pointer<impl Integer>,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let counts = counts.numbers(comm.size() as usize)?;
    reduce_and_scatter(sendbuf, recvbuf, &counts, datatype, op, comm, call!("MPI_Reduce_scatter"))
}

pub unsafe fn reduce_scatter_block(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let counts = vec![count; comm.size() as usize];
    reduce_and_scatter(sendbuf, recvbuf, &counts, datatype, op, comm, call!("MPI_Reduce_scatter_block"))
}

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
    let (from, mut to) = (Packed::new(from, true)?, Packed::new(to, true)?);
    Reducer::new(op, datatype, count.count()?)?.apply(from.bytes(), to.bytes_mut());
    to.store()
}
