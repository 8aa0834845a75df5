//! The collectives that move data without combining it.

use rankwire_runtime::{Collective, Kind};

use super::blocks::{self, Types, partners};
use super::form::{Form, forms};
use super::role::{Role, check_apart, unless_in_place};
use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::region::Region;

forms!(barrier "MPI_Barrier", ibarrier "MPI_Ibarrier", barrier_init() |comm, form| {
    form.run(comm, &Collective::new(Kind::Barrier), None)
});

forms!(bcast "MPI_Bcast", ibcast "MPI_Ibcast", bcast_init(
    buf: *mut u8, count: Number, datatype: MPI_Datatype, root: c_int,
) |comm, form| {
    let role = Role::of(comm, root)?;
    let data = (role.root || role.member).then(|| Region::new(buf, count, datatype)).transpose()?;
    form.between(comm, Collective::rooted(Kind::Broadcast, root), [None, data], None)
});

forms!(gather "MPI_Gather", igather "MPI_Igather", gather_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number,
    recvtype: MPI_Datatype, root: c_int,
) |comm, form| {
    let role = Role::of(comm, root)?;
    let (send, all) = (role.share(sendbuf, sendcount, sendtype)?, (recvbuf, recvcount, recvtype));
    let recv = role.root.then(|| blocks::equal_beside(send, "sendbuf", comm, all)).transpose()?;
    form.between(comm, Collective::rooted(Kind::Gather, root), [send, recv], None)
});

forms!(scatter "MPI_Scatter", iscatter "MPI_Iscatter", scatter_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number,
    recvtype: MPI_Datatype, root: c_int,
) |comm, form| {
    let role = Role::of(comm, root)?;
    let (recv, all) = (role.share(recvbuf, recvcount, recvtype)?, (sendbuf, sendcount, sendtype));
    let send = role.root.then(|| blocks::equal_beside(recv, "recvbuf", comm, all)).transpose()?;
    form.between(comm, Collective::rooted(Kind::Scatter, root), [send, recv], None)
});

forms!(allgather "MPI_Allgather", iallgather "MPI_Iallgather", allgather_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number,
    recvtype: MPI_Datatype,
) |comm, form| {
    let send = unless_in_place(comm, sendbuf, sendcount, sendtype)?;
    let recv = blocks::equal_beside(send, "sendbuf", comm, (recvbuf, recvcount, recvtype))?;
    form.between(comm, Collective::new(Kind::Allgather), [send, Some(recv)], None)
});

forms!(alltoall "MPI_Alltoall", ialltoall "MPI_Ialltoall", alltoall_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number,
    recvtype: MPI_Datatype,
) |comm, form| {
    let send = sends(comm, sendbuf).then(|| blocks::equal(partners(comm), sendbuf, sendcount, sendtype));
    let (send, recv) = (send.transpose()?, blocks::equal(partners(comm), recvbuf, recvcount, recvtype)?);
    check_apart(send, recv, "sendbuf")?;
    form.between(comm, Collective::new(Kind::Alltoall), [send, Some(recv)], None)
});

forms!(gatherv "MPI_Gatherv", igatherv "MPI_Igatherv", gatherv_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8,
    recvcounts: Pointer<impl Integer>, displs: Pointer<impl Integer>, recvtype: MPI_Datatype,
    root: c_int,
) |comm, form| {
    let role = Role::of(comm, root)?;
    let (own, all) = (role.share(sendbuf, sendcount, sendtype)?, (recvbuf, recvcounts, displs, Types::One(recvtype)));
    let (send, recv) = (own.map(Region::buffer), blocks::uneven(if role.root { partners(comm) } else { 0 }, all)?);
    let (send, recv) = (send.as_slice(), &blocks::buffers_beside(own, "sendbuf", &recv)?);
    form.run(comm, &Collective { send, recv, ..Collective::rooted(Kind::Gatherv, root) }, None)
});

forms!(scatterv "MPI_Scatterv", iscatterv "MPI_Iscatterv", scatterv_init(
    sendbuf: *mut u8, sendcounts: Pointer<impl Integer>, displs: Pointer<impl Integer>,
    sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number, recvtype: MPI_Datatype, root: c_int,
) |comm, form| {
    let role = Role::of(comm, root)?;
    let (own, all) = (role.share(recvbuf, recvcount, recvtype)?, (sendbuf, sendcounts, displs, Types::One(sendtype)));
    let (recv, send) = (own.map(Region::buffer), blocks::uneven(if role.root { partners(comm) } else { 0 }, all)?);
    let (recv, send) = (recv.as_slice(), &blocks::buffers_beside(own, "recvbuf", &send)?);
    form.run(comm, &Collective { send, recv, ..Collective::rooted(Kind::Scatterv, root) }, None)
});

forms!(allgatherv "MPI_Allgatherv", iallgatherv "MPI_Iallgatherv", allgatherv_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8,
    recvcounts: Pointer<impl Integer>, displs: Pointer<impl Integer>, recvtype: MPI_Datatype,
) |comm, form| {
    let own = unless_in_place(comm, sendbuf, sendcount, sendtype)?;
    let recv = blocks::uneven(partners(comm), (recvbuf, recvcounts, displs, Types::One(recvtype)))?;
    let (send, recv) = (own.map(Region::buffer), &blocks::buffers_beside(own, "sendbuf", &recv)?);
    form.run(comm, &Collective { send: send.as_slice(), recv, ..Collective::new(Kind::Allgatherv) }, None)
});

forms!(alltoallv "MPI_Alltoallv", ialltoallv "MPI_Ialltoallv", alltoallv_init(
    sendbuf: *mut u8, sendcounts: Pointer<impl Integer>, sdispls: Pointer<impl Integer>,
    sendtype: MPI_Datatype, recvbuf: *mut u8, recvcounts: Pointer<impl Integer>,
    rdispls: Pointer<impl Integer>, recvtype: MPI_Datatype,
) |comm, form| {
    let send = (sendbuf, sendcounts, sdispls, Types::One(sendtype));
    exchange(comm, form, send, (recvbuf, recvcounts, rdispls, Types::One(recvtype)))
});

forms!(alltoallw "MPI_Alltoallw", ialltoallw "MPI_Ialltoallw", alltoallw_init(
    sendbuf: *mut u8, sendcounts: Pointer<impl Integer>, sdispls: Pointer<impl Integer>,
    sendtypes: Pointer<MPI_Datatype>, recvbuf: *mut u8, recvcounts: Pointer<impl Integer>,
    rdispls: Pointer<impl Integer>, recvtypes: Pointer<MPI_Datatype>,
) |comm, form| {
    let send = (sendbuf, sendcounts, sdispls, Types::Each(sendtypes));
    exchange(comm, form, send, (recvbuf, recvcounts, rdispls, Types::Each(recvtypes)))
});

/// Whether the send arguments count.
#[inline(always)]
fn sends(comm: &Communicator, sendbuf: *mut u8) -> bool {
    sendbuf != MPI_IN_PLACE || comm.is_inter()
}

unsafe fn exchange(
    comm: &Communicator,
    form: Form,
    send: (*mut u8, Pointer<impl Integer>, Pointer<impl Integer>, Types),
    recv: (*mut u8, Pointer<impl Integer>, Pointer<impl Integer>, Types),
) -> Result {
    let send = blocks::uneven(if sends(comm, send.0) { partners(comm) } else { 0 }, send)?;
    let recv = blocks::uneven(partners(comm), recv)?;
    send.iter().zip(&recv).try_for_each(|(send, recv)| check_apart(Some(*send), *recv, "sendbuf"))?;
    let (send, recv) = (&blocks::buffers(&send), &blocks::buffers(&recv));
    form.run(comm, &Collective { send, recv, ..Collective::new(Kind::Alltoallv) }, None)
}
