//! The collectives that move data without combining it.

use rankwire_runtime::{Call, Input, Output};

use super::{Packed, Role, between, check_apart, times, unless_in_place};
use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::region::Region;
use crate::object::{datatype, request};

pub unsafe fn barrier(comm: MPI_Comm) -> Result {
    Ok(communicating(comm)?.collectives().barrier(call!("MPI_Barrier"))?)
}

pub unsafe fn ibarrier(comm: MPI_Comm, request: Pointer<MPI_Request>) -> Result {
    request.check()?.set(request::plain(communicating(comm)?.collectives().ibarrier()?, comm))
}

unsafe fn broadcast_region(
    role: &Role,
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
) -> Result<Region> {
    if role.root || role.member { Region::new(buf, count, datatype) } else { Ok(Region::EMPTY) }
}

pub unsafe fn bcast(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    root: c_int,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let role = Role::of(comm, root)?;
    let mut data = Packed::new(broadcast_region(&role, buf, count, datatype)?, role.root)?;
    comm.collectives().broadcast(data.bytes_mut(), root, call!("MPI_Bcast"))?;
    if role.root { Ok(()) } else { data.store() }
}

pub unsafe fn ibcast(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    root: c_int,
    comm: MPI_Comm,
    request: Pointer<MPI_Request>,
) -> Result {
    let (comm, request) = (communicating(comm)?, request.check()?);
    let region = broadcast_region(&Role::of(comm, root)?, buf, count, datatype)?;
    let buffer = region.buffer();
    let started = comm.collectives().ibroadcast(
        region.len,
        root,
        |packed| region.pack_into(packed),
        move |packed| buffer.write(0, packed),
    )?;
    request.set(request::plain(started, comm.handle))
}

/// A block of `count` items for each rank that we can address.
unsafe fn all_blocks(
    comm: &Communicator,
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
) -> Result<Region> {
    Region::new(buf, times(count, comm.partners().size() as usize)?, datatype)
}

/// As [`all_blocks`], and checks that our `share` is not the first of them, nor the one that is ours.
unsafe fn all_blocks_beside(
    share: Option<Region>,
    in_place: &str,
    comm: &Communicator,
    (buf, count, datatype): (*mut u8, Number, MPI_Datatype),
) -> Result<Region> {
    let all = all_blocks(comm, buf, count, datatype)?;
    check_apart(share, all, in_place)?;
    if share.is_some() && !comm.is_inter() {
        check_apart(share, all.block(comm.rank() as usize, comm.size() as usize), in_place)?;
    }
    Ok(all)
}

pub unsafe fn gather(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    root: c_int,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let role = Role::of(comm, root)?;
    let (send, all) = (role.share(sendbuf, sendcount, sendtype)?, (recvbuf, recvcount, recvtype));
    let recv = if role.root { all_blocks_beside(send, "sendbuf", comm, all)? } else { Region::EMPTY };
    between(send, recv, |send, recv| comm.collectives().gather(send, recv, root, call!("MPI_Gather")))
}

pub unsafe fn scatter(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    root: c_int,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let role = Role::of(comm, root)?;
    let (share, all) = (role.share(recvbuf, recvcount, recvtype)?, (sendbuf, sendcount, sendtype));
    let send = if role.root { all_blocks_beside(share, "recvbuf", comm, all)? } else { Region::EMPTY };
    between(Some(send), share.unwrap_or(Region::EMPTY), |send, recv| {
        comm.collectives().scatter(send.unwrap_or_default(), share.map(|_| recv), root, call!("MPI_Scatter"))
    })
}

pub unsafe fn allgather(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let send = unless_in_place(comm, sendbuf, sendcount, sendtype)?;
    let recv = all_blocks_beside(send, "sendbuf", comm, (recvbuf, recvcount, recvtype))?;
    between(send, recv, |send, recv| comm.collectives().allgather(send, recv, call!("MPI_Allgather")))
}

pub unsafe fn alltoall(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let send = sends(comm, sendbuf).then(|| all_blocks(comm, sendbuf, sendcount, sendtype)).transpose()?;
    let recv = all_blocks(comm, recvbuf, recvcount, recvtype)?;
    check_apart(send, recv, "sendbuf")?;
    between(send, recv, |send, recv| comm.collectives().alltoall(send, recv, call!("MPI_Alltoall")))
}

/// Whether the send arguments count.
fn sends(comm: &Communicator, sendbuf: *mut u8) -> bool {
    sendbuf != MPI_IN_PLACE || comm.is_inter()
}

/// The datatypes of a list of blocks, which decide the unit of their displacements.
#[derive(Clone, Copy)]
enum Types {
    /// Displacements are in its extent.
    One(MPI_Datatype),
    /// Displacements are in bytes.
    Each(Pointer<MPI_Datatype>),
}

/// The block of each rank that we can address.
unsafe fn blocks(
    comm: &Communicator,
    (buf, counts, displacements, types): (*mut u8, Pointer<impl Integer>, Pointer<impl Integer>, Types),
) -> Result<Vec<Region>> {
    let ranks = comm.partners().size() as usize;
    let block = |(rank, (count, displacement)): (usize, (Number, Number))| {
        let at = displacement.value as isize;
        let (datatype, offset) = match types {
            Types::One(datatype) => (datatype, datatype::for_count(datatype, count.count()?)?.distance(at)?),
            // Programs leave the types of empty blocks null.
            Types::Each(_) if count.value == 0 => return Ok(Region::EMPTY),
            Types::Each(types) => (types.slice(ranks)?[rank], at),
        };
        let buf = if buf == MPI_IN_PLACE { buf } else { buf.wrapping_offset(offset) };
        Region::new(buf, count, datatype)
    };
    counts.numbers(ranks)?.into_iter().zip(displacements.numbers(ranks)?).enumerate().map(block).collect()
}

unsafe fn input(region: Region) -> Input<'static> {
    Input::from_buffer(region.buffer())
}

unsafe fn output(region: Region) -> Output<'static> {
    Output::from_buffer(region.buffer())
}

/// The blocks, lent to the runtime by `lend`, if none of them is our `share`.
unsafe fn lend_beside<T>(
    share: Option<Region>,
    in_place: &str,
    blocks: Vec<Region>,
    lend: unsafe fn(Region) -> T,
) -> Result<Vec<T>> {
    blocks.iter().try_for_each(|block| check_apart(share, *block, in_place))?;
    Ok(blocks.into_iter().map(|block| lend(block)).collect())
}

unsafe fn exchange_blocks(
    comm: &Communicator,
    send: Option<Vec<Region>>,
    recv: Vec<Region>,
    call: &Call,
) -> Result {
    send.iter()
        .flatten()
        .zip(&recv)
        .try_for_each(|(send, recv)| check_apart(Some(*send), *recv, "sendbuf"))?;
    let send: Option<Vec<_>> = send.map(|send| send.into_iter().map(|block| input(block)).collect());
    let mut recv: Vec<_> = recv.into_iter().map(|block| output(block)).collect();
    Ok(comm.collectives().alltoallv(send.as_deref(), &mut recv, call)?)
}

pub unsafe fn gatherv(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcounts: Pointer<impl Integer>,
    displs: Pointer<impl Integer>,
    recvtype: MPI_Datatype,
    root: c_int,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let role = Role::of(comm, root)?;
    let send = role.share(sendbuf, sendcount, sendtype)?;
    let mut recv = if role.root {
        lend_beside(
            send,
            "sendbuf",
            blocks(comm, (recvbuf, recvcounts, displs, Types::One(recvtype)))?,
            output,
        )?
    } else {
        Vec::new()
    };
    Ok(comm.collectives().gatherv(send.map(|share| input(share)), &mut recv, root, call!("MPI_Gatherv"))?)
}

pub unsafe fn scatterv(
    sendbuf: *mut u8,
    sendcounts: Pointer<impl Integer>,
    displs: Pointer<impl Integer>,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    root: c_int,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let role = Role::of(comm, root)?;
    let recv = role.share(recvbuf, recvcount, recvtype)?;
    let send = if role.root {
        lend_beside(
            recv,
            "recvbuf",
            blocks(comm, (sendbuf, sendcounts, displs, Types::One(sendtype)))?,
            input,
        )?
    } else {
        Vec::new()
    };
    Ok(comm.collectives().scatterv(&send, recv.map(|share| output(share)), root, call!("MPI_Scatterv"))?)
}

pub unsafe fn allgatherv(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcounts: Pointer<impl Integer>,
    displs: Pointer<impl Integer>,
    recvtype: MPI_Datatype,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let send = unless_in_place(comm, sendbuf, sendcount, sendtype)?;
    let mut recv = lend_beside(
        send,
        "sendbuf",
        blocks(comm, (recvbuf, recvcounts, displs, Types::One(recvtype)))?,
        output,
    )?;
    Ok(comm.collectives().allgatherv(send.map(|share| input(share)), &mut recv, call!("MPI_Allgatherv"))?)
}

pub unsafe fn alltoallv<N: Integer, D: Integer>(
    sendbuf: *mut u8,
    sendcounts: Pointer<N>,
    sdispls: Pointer<D>,
    sendtype: MPI_Datatype,
    recvbuf: *mut u8,
    recvcounts: Pointer<N>,
    rdispls: Pointer<D>,
    recvtype: MPI_Datatype,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let send =
        sends(comm, sendbuf).then(|| blocks(comm, (sendbuf, sendcounts, sdispls, Types::One(sendtype))));
    let recv = blocks(comm, (recvbuf, recvcounts, rdispls, Types::One(recvtype)))?;
    exchange_blocks(comm, send.transpose()?, recv, call!("MPI_Alltoallv"))
}

pub unsafe fn alltoallw<N: Integer, D: Integer>(
    sendbuf: *mut u8,
    sendcounts: Pointer<N>,
    sdispls: Pointer<D>,
    sendtypes: Pointer<MPI_Datatype>,
    recvbuf: *mut u8,
    recvcounts: Pointer<N>,
    rdispls: Pointer<D>,
    recvtypes: Pointer<MPI_Datatype>,
    comm: MPI_Comm,
) -> Result {
    let comm = communicating(comm)?;
    let send =
        sends(comm, sendbuf).then(|| blocks(comm, (sendbuf, sendcounts, sdispls, Types::Each(sendtypes))));
    let recv = blocks(comm, (recvbuf, recvcounts, rdispls, Types::Each(recvtypes)))?;
    exchange_blocks(comm, send.transpose()?, recv, call!("MPI_Alltoallw"))
}
